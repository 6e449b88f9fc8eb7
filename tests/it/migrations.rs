//! The service's own tables, and who may change them.

use crate::orders::Orders;
use crate::support::World;

const APPLIED: &str = "SELECT version, name, applied_at FROM pgratchet.migrations ORDER BY version";
const HAS_DEFAULT_SCHEMA: &str = "SELECT to_regnamespace('pgratchet') IS NOT NULL";

/// Replicas that start together all succeed, and each migration is applied once.
#[test]
fn concurrent_migrations_apply_each_step_once() {
    let world = World::new();
    // An uncommitted schema of the same name gathers the runs, so that they really do race.
    let mut gate = world.db.connect();
    gate.batch_execute("BEGIN; CREATE SCHEMA pgratchet").unwrap();
    let runs = [(); 6].map(|()| world.spawn(&["migrate"]));
    world.db.wait_for_sessions("wait_event_type = 'Lock'", 6);

    drop(gate);

    for run in runs {
        run.expect_exit(0);
    }
    let applied = world.db.query(APPLIED);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap();
    assert_eq!(applied.len(), files.count());
    world.spawn(&["migrate"]).expect_exit(0);
    assert_eq!(world.db.query(APPLIED), applied);
}

/// After a downgrade, the older binary stops rather than write state that it does not understand.
#[test]
fn state_from_a_newer_binary_is_refused() {
    let orders = Orders::new();
    orders.world.spawn(&["migrate"]).expect_exit(0);
    orders.world.db.execute("INSERT INTO pgratchet.migrations VALUES (9999, 'from_the_future', now())");
    orders.place(0..4);

    for command in ["migrate", "run"] {
        let refused = orders.world.spawn(&[command]).expect_exit(1);
        assert!(refused.stderr().contains("9999"), "{command} does not say which version it found");
    }

    assert!(orders.ids().is_empty());
}

/// An administrator can read the SQL first, and apply it by hand.
#[test]
fn printed_migrations_change_nothing_until_they_are_run() {
    let orders = Orders::new();

    let printed = orders.world.spawn(&["migrate", "--print"]).expect_exit(0).stdout();
    assert_eq!(orders.world.db.query(HAS_DEFAULT_SCHEMA), ["f"]);

    orders.world.db.execute(&printed);
    let applied = orders.world.db.query(APPLIED);
    orders.place(0..4);
    orders.world.catch_up();
    orders.assert_holds(0..4);
    assert_eq!(orders.world.db.query(APPLIED), applied);
}

/// All state goes into the configured schema, even one whose name needs quotes.
#[test]
fn state_lives_in_the_configured_schema() {
    let orders = Orders::new();
    orders.world.configure("[postgres]", r#"schema = "Sink's State""#);
    orders.place(0..4);
    orders.topic.send(["not JSON"]);

    orders.world.catch_up();

    let db = &orders.world.db;
    assert_eq!(db.number(r#"SELECT sum(next_offset) FROM "Sink's State".offsets"#), 5);
    assert_eq!(db.number(r#"SELECT count(*) FROM "Sink's State".dead_letters"#), 1);
    assert_eq!(db.query(HAS_DEFAULT_SCHEMA), ["f"]);
}
