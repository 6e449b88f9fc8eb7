//! `init`, `check`, `try` and `dlq` on topics with schemas.

use serde_json::{Value, json};

use super::cases::{DEBEZIUM, PROTOBUF};
use super::{columns, fixture, serialize, world_with};
use crate::support::{Registry, World};

fn report(world: &World, arguments: &[&str], exit_code: i32) -> Value {
    serde_json::from_str(&world.spawn(&[arguments, &["--json"]].concat()).expect_exit(exit_code).stdout()).unwrap()
}

/// The proposal takes its types from the schema, and runs as it stands.
#[test]
fn init_proposes_a_sink_that_loads_with_python() {
    let (registry, file) = (Registry::start(), fixture("schemas/shop.proto"));
    let from_file = ["--schema", file.to_str().unwrap(), "--message", "Order"];
    for (case, framing, flags) in [(DEBEZIUM, "id", &[][..]), (PROTOBUF, "none", &from_file)] {
        let world = world_with(&registry.url);
        let topic = world.topic(1);
        topic.send(serialize(&world, case.name, framing, &registry.url));

        let proposal = report(&world, &[&["init", &topic.to_string(), "--table", case.name], flags].concat(), 0);
        world.db.execute(proposal["create_table"].as_str().unwrap());
        let sink = world.sink_file(proposal["sink_file"].as_str().unwrap());
        world.spawn(&["check", &sink.name]).expect_exit(0);
        world.catch_up();

        assert_eq!(columns(&world, case.name), case.columns);
        case.assert_stored(&world);
    }
}

#[test]
fn a_dead_letter_is_shown_decoded_and_redriven_with_python() {
    let registry = Registry::start();
    let world = world_with(&registry.url);
    world.db.execute("CREATE TABLE debezium (id int PRIMARY KEY, price numeric CONSTRAINT cheap CHECK (price < 1))");
    let sink = DEBEZIUM.add_sink(&world, serialize(&world, "debezium", "id", &registry.url)[..1].to_vec(), "");
    assert!(report(&world, &["check"], 1).to_string().contains("1 of 1 sampled records would be dead letters"));
    world.catch_up();

    let letter = &report(&world, &["dlq", "show", &sink], 0)["letters"][0];
    assert_eq!(
        (&letter["decoded_key"], &letter["decoded_value"]["after"]["born"]),
        (&json!({ "id": 1 }), &json!("2024-02-29"))
    );
    assert!(world.spawn(&["dlq", "show", &sink]).expect_exit(0).stdout().contains(r#""price":19.90"#));

    world.db.execute("ALTER TABLE debezium DROP CONSTRAINT cheap");
    registry.fail_with(None);
    assert!(report(&world, &["check"], 1).to_string().contains("registry_unavailable"));
    assert_eq!(report(&world, &["dlq", "show", &sink], 0)["letters"][0]["decoded_value"], Value::Null);
    world.spawn(&["dlq", "redrive", &sink, "--force", "--execute"]).expect_exit(1);

    registry.recover();
    world.spawn(&["dlq", "redrive", &sink, "--force", "--execute"]).expect_exit(0);
    assert_eq!(world.db.query("TABLE debezium"), ["1|19.90"]);
}

#[test]
fn try_takes_json_for_any_format_and_needs_no_registry() {
    let world = world_with("${REGISTRY_URL}");
    let sink = PROTOBUF.add_sink(&world, Vec::new(), "");
    world.write("orders.jsonl", r#"{"id": 1, "version": 1}"#);
    let outcome = |name| report(&world, &["try", &sink, "orders.jsonl", "--schema-name", name], 0)["totals"].clone();

    assert_eq!(outcome("shop.Order"), json!({ "applied": 1 }));
    assert_eq!(outcome("shop.Other"), json!({ "skipped": 1 }));
}
