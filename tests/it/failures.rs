//! A failure that is not a record's fault makes no dead letter, and heals without a restart.

use crate::orders::{Orders, TABLE_BLOCK, order};
use crate::support::{Process, Proxy, wait_until};

/// Connections cut in the middle of a transaction, and refused for a while, only delay the records.
#[test]
fn an_outage_of_postgres_is_waited_out() {
    let orders = Orders::new();
    let proxy = Proxy::to(orders.world.db.address());
    let service = orders.world.spawn_through(&proxy, &["run"]);
    orders.place(0..20);
    service.wait_for_records(20);

    let hold = orders.place_and_hold_in_transaction(20..40);
    proxy.cut();
    drop(hold);
    orders.place(40..60);
    wait_until("the service to try again", || proxy.turned_away() >= 3 && has_retried(&service));
    assert_eq!(service.get("/healthz").0, 200);
    orders.assert_holds(0..20);
    proxy.restore();

    assert_eq!(service.wait_for_records(60).records("applied"), 60);
    orders.assert_holds(0..60);
    assert_eq!(orders.dead_letter_count(), 0);
}

/// An error that Postgres raises while it writes a row is still not that row's fault if its class says so.
#[test]
fn a_full_disk_is_waited_out() {
    let orders = Orders::new();
    orders.world.db.execute(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER no_space BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION fail()",
    );
    orders.place(0..20);
    let service = orders.world.serve();
    wait_until("the service to try again", || has_retried(&service));

    orders.world.db.execute("DROP TRIGGER no_space ON orders");

    service.wait_for_records(20);
    orders.assert_holds(0..20);
    assert_eq!(orders.dead_letter_count(), 0);
}

/// A sink with no table halts alone, says which table it wants, and goes on once that exists.
#[test]
fn a_halted_sink_leaves_the_others_running() {
    let orders = Orders::new();
    let refunds = orders.world.topic(1);
    let broken = orders.world.sink(&refunds, &TABLE_BLOCK.replace("orders", "refunds"));
    refunds.send([order(0, 1)]);
    let service = orders.world.serve();
    let is_halted = |sink: &str| service.metrics().sum("pgratchet_halted", &[("sink", sink)]) > 0.0;

    wait_until("the sink with no table to halt", || is_halted(&broken.name));
    service.wait_for_log("refunds");
    orders.place(0..20);
    service.wait_for_records(20);
    orders.assert_holds(0..20);
    assert!(!is_halted(&orders.sink.name));
    assert_eq!(service.get("/healthz").0, 200);

    orders.world.db.execute("CREATE TABLE refunds (LIKE orders INCLUDING ALL)");

    orders.world.db.wait_for_rows("SELECT id FROM refunds", &["0"]);
    wait_until("the halt to clear", || !is_halted(&broken.name));
    assert_eq!(orders.dead_letter_count(), 0);
}

/// A job whose sink halts fails, rather than waiting for ever. Sinks that it was not asked to run do not count.
#[test]
fn a_job_exits_with_1_when_one_of_its_sinks_halts() {
    let orders = Orders::new();
    let broken = orders.world.sink(&orders.topic, &TABLE_BLOCK.replace("orders", "refunds"));
    orders.place(0..20);

    let failed = orders.world.spawn(&["run", "--until-caught-up", &broken.name]).expect_exit(1);
    assert!(failed.stderr().contains("refunds"));
    assert!(orders.ids().is_empty());

    orders.world.spawn(&["run", "--until-caught-up", &orders.sink.name]).expect_exit(0);
    orders.assert_holds(0..20);
}

fn has_retried(service: &Process) -> bool {
    service.metrics().sum("pgratchet_retries_total", &[]) > 0.0
}
