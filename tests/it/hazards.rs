//! The log's own hazards. Gaps are no loss; an offset that no longer fits its log halts with the range at stake.

use serde_json::json;

use crate::orders::{CREATE_TABLE, Orders, TABLE_BLOCK, order};
use crate::support::{Process, Record, World, wait_for, wait_until};

/// Aborted records never show, an open transaction holds back what follows it, and markers leave no lag behind.
#[test]
fn only_committed_transactions_are_applied_on_apache_kafka() {
    let orders = Orders::new();
    let producer = orders.topic.transactional_producer();
    let _service = orders.world.serve();
    producer.transact((0..8).map(|id| order(id, 1)), true);
    producer.transact((8..16).map(|id| order(id, 1)), false);
    wait_until("the markers to be stored", || orders.stored_offsets() == [6; 4]);

    producer.begin((16..20).map(|id| order(id, 1)));
    orders.place(20..24);
    orders.world.catch_up();
    orders.assert_holds(0..8);
    producer.end(true);

    wait_until("no lag", || orders.stored_offsets() == [9; 4]);
    assert_eq!(orders.ids(), (0..8).chain(16..24).collect::<Vec<_>>());
}

/// A log with holes, also at its very start, gives the newest rows and no halt.
#[test]
fn a_compacted_topic_gives_the_newest_rows_on_apache_kafka() {
    let world = World::new();
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "10"), ("min.cleanable.dirty.ratio", "0")];
    let topic = world.topic_with(1, &settings);
    world.db.execute(CREATE_TABLE);
    world.sink(&topic, TABLE_BLOCK);
    let (producer, mut version) = (topic.producer(&[]), 0);
    wait_until("the cleaner to drop the first record", || {
        version += 1;
        producer.send((0..3).map(|id| order(id, version).partition(0)));
        topic.first_record_offset(0) > 0
    });

    world.catch_up();

    assert_eq!(world.db.query("SELECT count(*), min(version) FROM orders"), [format!("3|{version}")]);
    assert_eq!(world.db.number("SELECT next_offset FROM pgratchet.offsets"), 3 * version);
}

/// Only the partition that lost records halts. The command in its message resumes it, and records what was lost.
#[test]
fn an_expired_offset_halts_its_partition_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..8);
    orders.world.catch_up();
    orders.place(8..28);
    orders.topic.expire_before(1, 5);

    let job = orders.world.spawn(&["run", "--until-caught-up"]).expect_exit(1);
    assert!(job.stderr().contains("offsets 2 to 4 left the log"));
    assert_eq!(orders.stored_offsets(), [7, 2, 7, 7]);

    let service = orders.world.serve();
    run_advice(&orders, &halt_message(&orders, &service, "offset_expired"));
    wait_until("the partition to go on", || orders.stored_offsets() == [7; 4]);
    assert_eq!(skipped(&orders), ["1|2|4|offset_expired"]);
    assert_eq!(orders.ids(), (0..28).filter(|id| ![9, 13, 17].contains(id)).collect::<Vec<_>>());
}

/// The stored offset is a valid one in the new log, so only the topic's id can tell.
#[test]
fn a_recreated_topic_halts_even_if_it_is_longer_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..8);
    orders.topic.send([Record::tombstone("0").partition(0)]);
    orders.world.catch_up();
    orders.topic.recreate();
    orders.topic.send((0..20).map(|id| order(id, 2)));

    let service = orders.world.serve();
    assert!(halt_message(&orders, &service, "topic_recreated").contains("offsets 0 to 5 are unread"));
    assert_eq!(orders.world.db.number("SELECT max(version) FROM orders"), 1);
    orders.world.spawn(&["offsets", "reset", &orders.sink.name, "--to-earliest", "--execute"]).expect_exit(0);

    // Order 0 is among them, although it now lies before the offset of its old tombstone.
    orders.world.db.wait_for_rows("SELECT count(*), min(version) FROM orders", &["20|2"]);
    assert_eq!(skipped(&orders)[0], "0|3|\\N|topic_recreated");
}

#[test]
fn a_topic_recreated_under_a_running_sink_halts_it_on_apache_kafka() {
    let orders = Orders::new();
    let service = orders.world.serve();
    orders.place(0..8);
    service.wait_for_records(8);

    orders.topic.recreate();

    halt_message(&orders, &service, "topic_recreated");
    orders.world.spawn(&["offsets", "reset", &orders.sink.name, "--to-earliest", "--execute"]).expect_exit(0);
    orders.place(8..24);
    orders.world.db.wait_for_rows("SELECT count(*) FROM orders", &["24"]);
}

/// The halt outlasts its evidence: once the log has grown past the offset, nothing else would show the loss.
#[test]
fn an_offset_past_the_end_of_the_log_stays_halted_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..8);
    orders.world.catch_up();
    orders.world.db.execute("UPDATE pgratchet.offsets SET next_offset = 4 WHERE partition = 2");
    let job = orders.world.spawn(&["run", "--until-caught-up"]).expect_exit(1);
    assert!(job.stderr().contains("offsets 2 to 3 were stored but are no longer in it"));

    orders.place(8..28);
    let service = orders.world.serve();
    run_advice(&orders, &halt_message(&orders, &service, "log_truncated"));

    orders.world.db.wait_for_rows("SELECT count(*) FROM orders", &["28"]);
}

/// It needs no command once the sink is pointed back at the cluster that the offsets belong to.
#[test]
fn another_clusters_offsets_halt_the_sink_on_apache_kafka() {
    let orders = Orders::new();
    orders.place(0..8);
    orders.world.catch_up();
    orders.place(8..16);
    orders.world.db.execute("UPDATE pgratchet.offsets SET cluster_id = reverse(cluster_id)");

    let job = orders.world.spawn(&["run", "--until-caught-up"]).expect_exit(1);
    assert!(job.stderr().contains("is bootstrap_servers right?"));
    orders.assert_holds(0..8);

    orders.world.db.execute("UPDATE pgratchet.offsets SET cluster_id = reverse(cluster_id)");
    orders.world.catch_up();
    orders.assert_holds(0..16);
}

/// Starting it over from the beginning, like a new partition, would repeat all of it.
#[test]
fn a_held_offset_that_vanishes_halts_its_partition() {
    let orders = Orders::new();
    let service = orders.world.serve();
    orders.place(0..8);
    service.wait_for_records(8);

    orders.world.db.execute("DELETE FROM pgratchet.offsets WHERE partition = 3");

    run_advice(&orders, &halt_message(&orders, &service, "offset_missing"));
    orders.place(8..12);
    assert_eq!(service.wait_for_records(12).records("applied"), 12);
}

#[test]
fn a_reset_is_a_preview_until_it_is_executed() {
    let orders = Orders::new();
    orders.place(0..8);
    orders.world.catch_up();
    orders.place(8..20);
    let reset = ["offsets", "reset", &orders.sink.name, "--to-latest", "--partition", "1", "--json"];

    let preview: serde_json::Value = serde_json::from_str(&orders.world.spawn(&reset).expect_exit(0).stdout()).unwrap();
    let range = json!([{ "first_offset": 2, "last_offset": 4, "cause": "reset" }]);
    assert_eq!((&preview["executed"], &preview["partitions"][0]["skipped"]), (&json!(false), &range));
    assert_eq!((orders.stored_offsets(), skipped(&orders)), (vec![2; 4], vec![]));

    orders.world.spawn(&[&reset[..], &["--execute"]].concat()).expect_exit(0);
    assert_eq!((orders.stored_offsets(), skipped(&orders)), (vec![2, 5, 2, 2], vec!["1|2|4|reset".into()]));
}

/// Each rewind is read again exactly once by the replica that holds the partitions.
#[test]
fn a_reset_is_safe_while_the_service_runs_on_apache_kafka() {
    let orders = Orders::new();
    let service = orders.world.serve();
    orders.place(0..8);
    service.wait_for_records(8);
    let between = jiff::Timestamp::now().to_string();
    orders.place(8..20);
    service.wait_for_records(20);

    let mut records = 20;
    let rewinds: [(&[&str], u64); 3] = [
        (&["--shift-by", "-2"], 8),
        (&["--to-datetime", &between], 12),
        (&["--to-offset", "4", "--partition", "0,3"], 2),
    ];
    for (flags, again) in rewinds {
        orders.world.spawn(&[&["offsets", "reset", &orders.sink.name, "--execute"], flags].concat()).expect_exit(0);
        records += again;
        assert_eq!(service.wait_for_records(records).records("applied"), 20);
    }
}

#[test]
fn a_reset_refuses_what_makes_no_sense() {
    let orders = Orders::with("start = 'error'");
    orders.place(0..8);
    let reset = |flags: &[&str], code| {
        orders
            .world
            .spawn(&[&["offsets", "reset", &orders.sink.name, "--execute"], flags].concat())
            .expect_exit(code)
            .stderr()
    };

    assert!(reset(&["--to-offset", "3"], 1).contains("choose one from 0 to 2"));
    assert!(reset(&["--to-earliest", "--partition", "9"], 2).contains("no partition 9"));
    assert!(reset(&["--to-earliest", "--partition", "1"], 2).contains("all of its partitions"));
    reset(&["--to-earliest", "--to-latest"], 2);

    reset(&["--to-offset", "1"], 0);
    orders.world.catch_up();
    orders.assert_holds(4..8);
}

/// Waits for a halt to show both in the metrics and in Postgres.
pub fn halt_message(orders: &Orders, service: &Process, reason: &str) -> String {
    wait_until(reason, || service.metrics().sum("pgratchet_halted", &[("reason", reason)]) == 1.0);
    let sql = format!("SELECT last_error FROM pgratchet.offsets WHERE halt_reason = '{reason}'");
    wait_for("the stored halt", || orders.world.db.query(&sql).pop())
}

/// Runs the command that a message ends with, as written.
pub fn run_advice(orders: &Orders, message: &str) {
    let (_, command) = message.rsplit_once("run: pgratchet ").expect("a command");
    orders.world.spawn(&command.split(' ').collect::<Vec<_>>()).expect_exit(0);
}

fn skipped(orders: &Orders) -> Vec<String> {
    orders
        .world
        .db
        .query("SELECT partition, first_offset, last_offset, cause FROM pgratchet.skipped_ranges ORDER BY id")
}
