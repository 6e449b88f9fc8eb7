//! `create = true` and `unknown_fields = "add"`, with plain JSON. `cases.rs` has them with schemas.

use serde_json::json;

use super::columns;
use crate::support::{Record, World, wait_until};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, version int)";
const BLOCK: &str = "[[table]]\nname = 't'\nversion = 'version'";

#[test]
fn nothing_is_made_unless_the_file_says_so() {
    let world = World::new();
    let topic = world.topic(1);
    world.sink(&topic, BLOCK);
    topic.send([json!({ "id": 1, "version": 1, "extra": 1 })]);
    assert!(world.spawn(&["run", "--until-caught-up"]).expect_exit(1).stderr().contains("table_missing"));

    world.db.execute(TABLE);
    world.catch_up();
    assert_eq!(columns(&world, "t"), "id integer, version integer");
}

/// A null waits for a value, a dead letter adds nothing, a name stays text, and the limit loses no field.
#[test]
fn columns_are_added_up_to_the_limit() {
    let world = World::new();
    let topic = world.topic(1);
    world.db.execute(TABLE);
    let sink = world.sink(&topic, &format!("{BLOCK}\nunknown_fields = 'add'\nmax_columns = 5\nexclude = ['secret']"));
    let records = [
        json!({ "id": 1, "version": 1, "paidUp": null, "secret": 1, "total": 10 }),
        json!({ "id": "poison", "version": 1, "junk": 1 }),
        json!({ "id": 2, "version": 1, "paidUp": true, "total": 0.5, "x\"; DROP TABLE t; --": [1] }),
        json!({ "id": 3, "version": 1, "surplus": "kept" }),
    ];
    topic.send(records.map(|value| Record::from(value).partition(0)));

    world.catch_up();

    let added = "total numeric, paid_up boolean, x\"; DROP TABLE t; -- jsonb";
    assert_eq!(columns(&world, "t"), format!("id integer, version integer, {added}"));
    assert_eq!(world.db.query("TABLE t ORDER BY id"), [r"1|1|10|\N|\N", "2|1|0.5|t|[1]"]);
    let reasons = world.db.query("SELECT reason FROM pgratchet.dead_letters ORDER BY record_offset");
    assert_eq!(reasons, ["invalid_value", "unknown_field"]);

    let raised = std::fs::read_to_string(&sink.file).unwrap().replace("max_columns = 5", "max_columns = 6");
    std::fs::write(&sink.file, raised).unwrap();
    world.spawn(&["dlq", "redrive", &sink.name, "--execute"]).expect_exit(0);
    assert_eq!(world.db.query("SELECT surplus FROM t WHERE id = 3"), ["kept"]);
}

/// A block that has had no record yet holds no other back, and neither a tombstone nor poison shapes a table.
#[test]
fn a_table_is_made_by_its_first_sound_record() {
    let world = World::new();
    let topic = world.topic(1);
    let block = |name: &str| {
        format!(
            "[[table]]\nname = 'shop.{name}'\ncreate = true\nkey = 'id'\nversion = 'version'\nwhen = {{ '$.type' = '{name}' }}\n\
             deletes = {{ soft = 'gone_at' }}\ncolumns = {{ id = '@key', at = {{ from = '$.ts', unit = 's' }} }}\n"
        )
    };
    let sink = world.sink(&topic, &(block("orders") + &block("refunds")));
    let sound = Record::from(json!({ "type": "orders", "version": 1, "ts": 0 })).key("a");
    let poison = Record::from(json!({ "type": "orders", "junk": 1 })).key("b");
    topic.send([Record::tombstone("z"), poison, sound].map(|record| record.partition(0)));

    let check = world.spawn(&["check", &sink.name]).expect_exit(1).stdout();
    assert!(check.contains("shop.orders will be created") && check.contains("(missing_version)"), "{check}");
    assert_eq!(world.db.query("SELECT to_regnamespace('shop')"), [r"\N"]);
    world.catch_up();

    assert_eq!(
        columns(&world, "shop.orders"),
        "id text, version bigint, at timestamptz, type text, gone_at timestamptz"
    );
    assert_eq!(world.db.query("TABLE shop.orders"), [r"a|1|1970-01-01 00:00:00+00|orders|\N"]);
    assert_eq!(world.db.query("SELECT to_regclass('shop.refunds')"), [r"\N"]);
    assert_eq!(world.db.query("SELECT reason FROM pgratchet.dead_letters"), ["missing_version"]);
}

/// Every partition brings the same new table and the same new fields at the same moment.
#[test]
fn replicas_that_race_make_each_thing_once() {
    let world = World::new();
    let topic = world.topic(4);
    world.sink(&topic, &format!("{BLOCK}\ncreate = true\nkey = 'id'\nunknown_fields = 'add'"));
    let replicas = [world.serve(), world.serve()];
    let owners = || world.db.try_query("SELECT count(DISTINCT owner) FROM pgratchet.offsets");
    wait_until("both replicas to own partitions", || owners().is_ok_and(|count| count == ["2"]));

    for round in 0..10 {
        let record = |partition| json!({ "id": 4 * round + partition, "version": 1, format!("f{round}"): 1 });
        topic.send((0..4).map(|partition| Record::from(record(partition)).partition(partition)));
    }

    world.db.wait_for_rows("SELECT sum(next_offset) FROM pgratchet.offsets", &["40"]);
    let filled = "SELECT count(*) FROM t WHERE to_jsonb(t) -> ('f' || id / 4) = '1'";
    assert_eq!(world.db.number(filled), 40);
    let logs: String = replicas.iter().map(|replica| replica.stderr()).collect();
    assert_eq!((logs.matches("created a table").count(), logs.matches("added a column").count()), (1, 9));
    assert!(!logs.contains("ERROR"), "{logs}");
}
