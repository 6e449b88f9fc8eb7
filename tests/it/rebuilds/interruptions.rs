//! Whatever interrupts a rebuild, one consistent generation is live afterwards.

use super::{BUG, FIX, Shop, TABLE};
use crate::support::{Process, Signal, wait_until};

/// Kills a process while it waits for `lock`, which a step takes when it is well under way.
fn kill_at(shop: &Shop, lock: &str, start: impl FnOnce() -> Process) {
    let mut holder = shop.world.db.connect();
    holder.batch_execute(&format!("BEGIN; {lock}")).unwrap();
    let victim = start();
    wait_until(lock, || shop.world.db.sessions("wait_event_type = 'Lock'") > 0);
    victim.signal(Signal::SIGKILL);
    drop((victim, holder));
    shop.world.db.wait_for_rows("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())", &["0"]);
}

#[test]
fn a_kill_at_each_step_changes_nothing() {
    let shop = Shop::new(TABLE);
    let job = || shop.world.spawn(&["run", "--until-caught-up"]);
    let assert_state = |stages: &[&str], totals: &str| {
        assert_eq!((shop.stages().join(" "), shop.totals("orders")), (stages.join(" "), totals.into()))
    };
    shop.place(0..10, 1);
    shop.world.catch_up();
    shop.deploy(2, FIX);

    kill_at(&shop, "LOCK pgratchet.offsets IN SHARE MODE", || shop.start("prepare", &["--execute"]));
    assert_state(&["live"], "10|-10");
    shop.execute("prepare");
    kill_at(&shop, &format!("LOCK {}.orders IN SHARE MODE", shop.schema(2)), job);
    assert_state(&["live", "building"], "10|-10");
    job().expect_exit(0);
    shop.json("status");

    // Each of these has moved or dropped the tables by the time it waits for the generations' rows.
    let steps = [
        ("swap", ["live", "ready"], "10|-10"),
        ("rollback", ["standby", "live"], "10|10"),
        ("finish", ["live", "standby"], "10|-10"),
    ];
    for (command, stages, totals) in steps {
        kill_at(&shop, "SELECT FROM pgratchet.generations FOR SHARE", || shop.start(command, &["--execute"]));
        assert_state(&stages, totals);
        shop.execute(command);
    }
    shop.place(10..12, 1);
    job().expect_exit(0);
    assert_state(&["live", "gone"], "12|-12");
}

/// A swap that is killed leaves its stop behind, which must lapse.
#[test]
fn the_sink_goes_on_after_a_swap_is_killed() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    shop.json("status");
    kill_at(&shop, "SELECT FROM pgratchet.generations FOR SHARE", || shop.start("swap", &["--execute"]));
    shop.place(10..12, 1);

    shop.world.catch_up();

    assert_eq!(shop.totals("orders"), "12|-12");
}

/// It runs both generations from their stored definitions, so its own mapping reaches neither table it must not.
#[test]
fn a_replica_on_the_old_file_writes_the_new_mapping() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    shop.execute("swap");
    shop.deploy(1, &BUG.replace("$.net", "$.id"));

    let service = shop.world.serve();
    shop.place(10..12, 1);

    shop.wait_until_stored(2);
    assert_eq!([shop.totals("orders"), shop.totals(&format!("{}.orders", shop.schema(1)))], ["12|12", "12|-12"]);
    service.wait_for_log("outdated or gone");
}

/// It wakes with plans for the tables as they were, and with the same names now meaning the other generation's.
#[test]
fn a_replica_frozen_across_the_swap_writes_each_generations_own_table() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    let service = shop.world.serve();
    shop.place(10..12, 1);
    shop.wait_until_stored(2);

    service.signal(Signal::SIGSTOP);
    shop.execute("swap");
    shop.place(12..14, 1);
    service.signal(Signal::SIGCONT);

    shop.wait_until_stored(2);
    assert_eq!([shop.totals("orders"), shop.totals(&format!("{}.orders", shop.schema(1)))], ["14|14", "14|-14"]);
}

/// The sink and other readers go on while the swap keeps trying.
#[test]
fn a_long_reader_delays_the_swap_and_nothing_else() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    let _service = shop.world.serve();
    let mut reader = shop.world.db.connect();
    reader.batch_execute("BEGIN; SELECT FROM orders").unwrap();
    assert!(
        shop.start("swap", &["--timeout", "1ms", "--execute"]).expect_exit(1).stderr().contains("a long transaction")
    );

    let swap = shop.start("swap", &["--execute"]);
    swap.wait_for_log("a long transaction");
    shop.place(10..12, 1);
    shop.wait_until_stored(2);
    assert_eq!(shop.totals("orders"), "12|-12");

    reader.batch_execute("COMMIT").unwrap();
    swap.expect_exit(0);
    assert_eq!(shop.totals("orders"), "12|12");
}

/// A swap then would take readers back in time.
#[test]
fn generations_that_are_apart_are_not_exchanged() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    shop.execute("swap");
    shop.world
        .spawn(&["offsets", "reset", &shop.sink.name, "--generation", "1", "--shift-by", "-1", "--execute"])
        .expect_exit(0);

    let refusal = shop.start("rollback", &["--timeout", "1ms", "--execute"]).expect_exit(1).stderr();

    assert!(refusal.contains("did not reach the same offsets"));
    assert_eq!(shop.stages(), ["standby", "live"]);
}

/// The swap first sees the generations meet without a lock, so it must look again once it has one.
#[test]
fn generations_that_part_at_the_last_moment_are_not_exchanged() {
    let shop = Shop::new(TABLE);
    shop.build(FIX);
    shop.json("status");
    let db = &shop.world.db;
    let (mut before_first_look, mut before_second_look) = (db.connect(), db.connect());

    before_first_look.batch_execute("BEGIN; SELECT FROM pgratchet.offsets FOR SHARE").unwrap();
    let swap = shop.start("swap", &["--timeout", "1ms", "--execute"]);
    db.wait_for_sessions("wait_event_type = 'Lock' AND query LIKE '%stop_until%'", 1);
    before_second_look.batch_execute("BEGIN; LOCK pgratchet.generations").unwrap();
    before_first_look.batch_execute("COMMIT").unwrap();
    db.wait_for_sessions("wait_event = 'relation'", 1);
    before_second_look
        .batch_execute("UPDATE pgratchet.offsets SET next_offset = 0 WHERE generation = 2; COMMIT")
        .unwrap();

    assert!(swap.expect_exit(1).stderr().contains("did not reach the same offsets"));
    assert_eq!(shop.totals("orders"), "10|-10");
}
