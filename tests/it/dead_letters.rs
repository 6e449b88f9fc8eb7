//! A poison record becomes a row in `dead_letters`, and its neighbours are applied.

use serde_json::json;

use crate::orders::{Orders, order};
use crate::support::Record;

const LETTERS: &str = "SELECT record_offset, reason FROM pgratchet.dead_letters ORDER BY record_offset";

/// Each way in which decoding can fail has its own reason, and names the column where there is one.
#[test]
fn records_that_cannot_be_decoded_are_set_aside() {
    let orders = Orders::new();
    orders.topic.send(in_one_partition([
        order(0, 1),
        r#"{"id": 7, "version":"#.into(),
        "[1, 2]".into(),
        json!({ "version": 1 }).into(),
        json!({ "id": 7 }).into(),
        json!({ "id": 7, "version": null }).into(),
        json!({ "id": 7, "version": 1, "quantity": "many" }).into(),
        order(1, 1),
    ]));

    let metrics = orders.world.serve().wait_for_records(8);

    orders.assert_holds(0..2);
    assert_eq!(
        orders.world.db.query(LETTERS),
        [
            "1|invalid_json",
            "2|not_an_object",
            "3|missing_key",
            "4|missing_version",
            "5|missing_version",
            "6|invalid_value"
        ]
    );
    for (offset, column) in [(3, "id"), (4, "version"), (6, "quantity")] {
        assert_detail_names(&orders, offset, column);
    }
    assert_eq!((metrics.records("applied"), metrics.records("dead_lettered")), (2, 6));
    assert_eq!(metrics.sum("pgratchet_dead_letters_total", &[("reason", "missing_version")]), 2.0);
}

/// When Postgres refuses a batch, only the guilty records are set aside: a failed CHECK, and a trigger's exception.
#[test]
fn records_that_postgres_refuses_are_set_aside() {
    let orders = Orders::new();
    orders.world.db.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no fraud, please'; END$$;
         CREATE TRIGGER no_fraud BEFORE INSERT ON orders
             FOR EACH ROW WHEN (NEW.status = 'fraud') EXECUTE FUNCTION refuse()",
    );
    let mut records: Vec<Record> = (0..200).map(|id| order(id, 1)).collect();
    records.insert(50, json!({ "id": 900, "version": 1, "quantity": -1 }).into());
    records.insert(150, json!({ "id": 901, "version": 1, "status": "fraud" }).into());
    orders.topic.send(in_one_partition(records));

    orders.world.catch_up();

    orders.assert_holds(0..200);
    assert_eq!(orders.world.db.query(LETTERS), ["50|rejected", "150|rejected"]);
    assert_detail_names(&orders, 50, "quantity");
    assert_detail_names(&orders, 150, "no fraud, please");
}

/// A refused record does not take with it the older version that it had superseded within its batch.
#[test]
fn a_refused_newer_version_leaves_the_older_one_applied() {
    let orders = Orders::new();
    orders.topic.send(in_one_partition([order(1, 1), json!({ "id": 1, "version": 2, "quantity": 0 }).into()]));

    orders.world.catch_up();

    assert_eq!(orders.world.db.query("SELECT id, version FROM orders"), ["1|1"]);
    assert_eq!(orders.world.db.query(LETTERS), ["1|rejected"]);
}

/// A dead letter holds all that is needed to send the record again, and commits with the offset that passes it.
#[test]
fn a_dead_letter_keeps_the_records_place_and_exact_bytes() {
    let orders = Orders::new();
    orders.topic.send([Record::new(b"\xff\x00{").key(b"\x00\xfe").header("a", b"\x80").header("a", "").partition(2)]);

    orders.world.catch_up();

    let db = &orders.world.db;
    assert_eq!(
        db.query("SELECT sink, generation, topic, partition, record_offset FROM pgratchet.dead_letters"),
        [format!("{}|1|{}|2|0", orders.sink.name, orders.topic)]
    );
    assert_eq!(
        db.query("SELECT key, value, array_to_string(headers, ' ') FROM pgratchet.dead_letters"),
        [r"\x00fe|\xff007b|\x61 \x80 \x61 \x"]
    );
    assert_eq!(orders.stored_offsets(), [0, 0, 1, 0]);
}

/// Postgres quotes values in its errors. They may be personal data, so they stay out of the log.
#[test]
fn a_poison_records_values_are_not_logged() {
    let orders = Orders::new();
    orders.topic.send([
        json!({ "id": 1, "version": 1, "quantity": "private-diagnosis" }),
        json!({ "id": 2, "version": 1, "quantity": 0, "status": "private-diagnosis" }),
    ]);

    let run = orders.world.catch_up();

    assert_eq!(orders.dead_letter_count(), 2);
    assert!(!run.stderr().contains("private-diagnosis"));
}

fn in_one_partition(records: impl IntoIterator<Item = Record>) -> impl Iterator<Item = Record> {
    records.into_iter().map(|record| record.partition(0))
}

#[track_caller]
fn assert_detail_names(orders: &Orders, offset: i64, text: &str) {
    let detail =
        orders.world.db.query(&format!("SELECT detail FROM pgratchet.dead_letters WHERE record_offset = {offset}"));
    assert!(detail.concat().contains(text), "{detail:?} does not name {text}");
}
