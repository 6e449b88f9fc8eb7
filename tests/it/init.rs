//! `pgratchet init`. The measure of a proposal is that, used as printed, it loads what it was made from.

use serde_json::{Value, json};

use crate::support::{Record, World};

/// Proposes from these records, uses the proposal as printed, and loads them into the table `loaded`.
fn load(records: impl IntoIterator<Item = impl Into<Record>>) -> (World, String) {
    let world = World::new();
    let topic = world.topic(1);
    topic.send(records);
    std::fs::remove_dir(world.folder().join("sinks")).unwrap();

    let printed = world.spawn(&["init", &topic.to_string(), "--table", "loaded"]).expect_exit(0).stdout();

    assert!(!world.folder().join("sinks").exists());
    std::fs::create_dir(world.folder().join("sinks")).unwrap();
    let (sink_file, sql) = printed.split_at(printed.find("\n-- ").expect("a heading above the SQL"));
    world.db.execute(sql);
    world.sink_file(sink_file);
    world.catch_up();
    assert_eq!(world.db.query("SELECT detail FROM pgratchet.dead_letters"), [""; 0], "{printed}");
    (world, printed)
}

fn columns(world: &World) -> String {
    let sql = "SELECT attname || ' ' || typname FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
               WHERE attrelid = 'loaded'::regclass AND attnum > 0 ORDER BY attnum";
    world.db.query(sql).join(", ")
}

fn rows(world: &World) -> Vec<String> {
    world.db.query("SELECT * FROM loaded ORDER BY 1")
}

/// Each value gets a type that holds it exactly, and a late version loses.
#[test]
fn plain_json_loads_as_proposed() {
    let (world, printed) = load([
        concat!(
            r#"{"id":1,"version":2,"total":19.90,"isPaid":true,"ref":"0b0e7e0e-6f6a-4c0e-9d58-0d5b1f0c7a11","#,
            r#""due":"2026-03-01","placedAt":1772357400000,"seen":"2026-03-01T10:30:00+01:00","tags":["a"],"#,
            r#""zip":"01234","phone":1772357400,"mixed":1,"fine":"2026-03-01T09:30:00.123456789Z","none":null}"#,
        ),
        r#"{"id":1,"version":1,"total":5}"#,
        r#"{"id":2,"version":1,"total":123456789012345678901234567890,"mixed":"x"}"#,
    ]);

    assert_eq!(
        columns(&world),
        "id int8, version int8, total numeric, is_paid bool, ref uuid, due date, placed_at timestamptz, \
         seen timestamptz, tags jsonb, zip text, phone int8, mixed jsonb, fine text, none text"
    );
    assert_eq!(
        world.db.query("SELECT total, placed_at, zip FROM loaded ORDER BY id"),
        ["19.90|2026-03-01 09:30:00+00|01234", r"123456789012345678901234567890|\N|\N"]
    );
    assert!(printed.contains("# Confirm: looks like milliseconds since 1970."), "{printed}");
}

/// Whatever a field is called, its value reaches a column of its own, and its name is only ever text.
#[test]
fn odd_names_stay_text() {
    let long = "ż".repeat(40);
    let names = [
        "id",
        "userId",
        "user_id",
        "order",
        "xmin",
        "2nd",
        "",
        "a.b",
        "it's \"quoted\" \\",
        "${HOME}",
        "two\nlines -- ;",
        "\u{1b}[1mbold\u{202e}",
        "Größe",
        &long,
        &format!("{long}!"),
    ];
    let fields: Vec<String> = names.iter().enumerate().map(|(at, name)| format!("{}:{at}", json!(name))).collect();

    let (world, printed) = load([format!("{{{}}}", fields.join(","))]);

    assert_eq!(rows(&world), ["0|1|2|3|4|5|6|7|8|9|10|11|12|13|14"]);
    assert!(columns(&world).starts_with("id int8, user_id_2 int8, user_id int8, order int8, xmin_2 int8, 2nd int8"));
    assert!(!printed.contains(['\u{1b}', '\u{202e}']), "{printed}");
}

/// The field that repeats the record's key is the key, so a tombstone finds its row.
#[test]
fn the_record_key_points_to_its_field() {
    let event = |id: i32, code: &str| Record::from(json!({ "id": id, "code": code })).key(code);
    let (world, _) = load([event(1, "a"), event(2, "a"), event(3, "b"), Record::tombstone("b")]);
    assert_eq!(rows(&world), ["a|2"]);
}

/// A key that the row lacks becomes a column, also when it is a binary integer.
#[test]
fn a_key_outside_the_row_gets_a_column() {
    let (world, _) = load([Record::from(json!({ "name": "x" })).key(7_i64.to_be_bytes())]);
    assert_eq!((columns(&world).as_str(), rows(&world)), ("name text, record_key int8", vec!["x|7".to_owned()]));
}

/// With nothing like a key but another thing's id, which repeats, no record may overwrite another.
#[test]
fn records_with_no_key_are_appended() {
    let (world, _) = load([json!({ "said": "a\u{0}", "user_id": 7 }), json!({ "said": "b", "user_id": 7 })]);
    assert_eq!(rows(&world), ["a\u{fffd}|7|0|0", "b|7|0|1"]);
}

/// Connect's logical types become the columns' types.
#[test]
fn connect_json_loads_as_proposed() {
    let logical = |name: &str| format!("org.apache.kafka.connect.data.{name}");
    let (world, _) = load([json!({
        "schema": { "type": "struct", "fields": [
            { "field": "blob", "type": "bytes" },
            { "field": "day", "type": "int32", "name": logical("Date") },
            { "field": "id", "type": "int64" },
            { "field": "price", "type": "bytes", "name": logical("Decimal"), "parameters": { "scale": "2" } },
        ]},
        "payload": { "blob": "AP8=", "day": 20513, "id": 1, "price": "B8Y=" },
    })]);

    assert_eq!(columns(&world), "blob bytea, day date, id int8, price numeric");
    assert_eq!(rows(&world), [r"\x00ff|2026-03-01|1|19.90"]);
}

/// The key has two parts, a TOAST marker says nothing of its column's type, and deletes apply.
#[test]
fn debezium_loads_as_proposed() {
    let key = |line: i32| json!({ "cart": 1, "line": line }).to_string();
    let change = |op: &str, line: i32, sizes: Value| {
        let row = json!({ "cart": 1, "line": line, "sizes": sizes });
        let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
        Record::from(json!({ "op": op, "before": before, "after": after })).key(key(line))
    };
    let (world, _) = load([
        change("r", 1, json!([4])),
        change("c", 2, json!("free text")),
        change("c", 3, json!([])),
        change("u", 1, json!(["__debezium_unavailable_value"])),
        change("d", 3, Value::Null),
        Record::tombstone(key(3)),
    ]);

    assert_eq!(world.db.query("SELECT * FROM loaded ORDER BY line"), ["1|1|[4]", r#"1|2|"free text""#]);
}

/// Structured and binary events mix. The subject is the key and the time is the version.
#[test]
fn cloudevents_load_as_proposed() {
    let structured = json!({
        "specversion": "1.0", "subject": "door", "time": "2026-03-01T10:00:00Z", "data": { "state": "open" },
    });
    let late = Record::from(json!({ "state": "shut" }))
        .header("ce_specversion", "1.0")
        .header("ce_subject", "door")
        .header("ce_time", "2026-03-01T09:00:00Z");

    let (world, _) = load([structured.into(), late]);

    assert_eq!(rows(&world), ["open|door|2026-03-01 10:00:00+00"]);
}

/// A file needs no config, reads the same however it was saved, and its bad lines are counted.
#[test]
fn a_file_needs_no_config() {
    let world = World::new();
    world.write(
        "orders.jsonl",
        "\u{feff}{\"orderId\":1,\"op\":\"d\",\"rev\":1}\r\n\r\n{\"orderId\":2,\"rev\":1}\r\n{oops\r\n",
    );

    let init = world.spawn(&["init", "--from", "orders.jsonl", "--json", "--config", "missing.toml"]).expect_exit(0);

    let report: Value = serde_json::from_str(&init.stdout()).unwrap();
    let found = ["topic", "envelope", "key", "version", "sampled"].map(|name| report[name].clone());
    assert_eq!(found, [json!("orders"), json!("none"), json!(["order_id"]), json!("rev"), json!(3)]);
    assert!(report["warnings"][0].as_str().unwrap().starts_with("1 of the samples would be dead letters"));
}

/// `--write` saves the sink file once, and never over a file that is there.
#[test]
fn writing_never_overwrites() {
    let world = World::new();
    world.write("a.jsonl", r#"{"id":1}"#);
    let write =
        |topic, code| world.spawn(&["init", topic, "--from", "a.jsonl", "--write", "new/a.toml"]).expect_exit(code);

    write("first", 0);
    assert!(write("second", 1).stderr().contains("new/a.toml"));

    assert!(std::fs::read_to_string(world.folder().join("new/a.toml")).unwrap().contains(r#"topic = "first""#));
}

/// With nothing to go by, it says so and proposes nothing.
#[test]
fn an_empty_topic_is_a_failure() {
    let world = World::new();
    let init = world.spawn(&["init", &world.topic(1).to_string()]).expect_exit(1);
    assert!(init.stderr().contains("found no row in 0 records"), "{}", init.stderr());
    assert_eq!(init.stdout(), "");
}
