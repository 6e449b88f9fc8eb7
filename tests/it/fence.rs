//! Postgres decides who may write a partition, whatever a replica still believes.

use crate::orders::{Orders, QUICK_GROUP};
use crate::support::{Process, Signal};

/// Records that reach a frozen replica's socket belong to its successor by the time it wakes.
#[test]
fn a_replica_frozen_past_its_session_timeout_writes_nothing_when_it_wakes() {
    let (orders, frozen) = one_replica_at_work();

    frozen.signal(Signal::SIGSTOP);
    orders.place(4..100);

    take_over_then_wake(&orders, &frozen);
}

/// A frozen replica's open transaction neither blocks its successor for ever, nor commits when it wakes.
#[test]
fn a_replica_frozen_inside_a_transaction_writes_nothing_when_it_wakes() {
    let (orders, frozen) = one_replica_at_work();

    let hold = orders.place_and_hold_in_transaction(4..100);
    frozen.signal(Signal::SIGSTOP);
    drop(hold);

    take_over_then_wake(&orders, &frozen);
}

/// The fence alone, with no help from Kafka: a member that was overtaken goes on from the offsets in Postgres.
#[test]
fn a_fenced_owner_drops_its_batch_and_claims_again() {
    let (orders, service) = one_replica_at_work();

    // What another member leaves behind after it has claimed each partition and written ten records of it.
    orders.world.db.execute("UPDATE pgratchet.offsets SET epoch = epoch + 1, next_offset = next_offset + 10");
    orders.place(4..100);

    let metrics = service.wait_for_records(60);
    assert_eq!(orders.ids(), (0..4).chain(44..100).collect::<Vec<_>>());
    assert!(metrics.sum("pgratchet_fenced_total", &[]) > 0.0);
}

/// The epoch alone: a claim shuts the old owner out before the new one has written anything.
#[test]
fn a_claim_fences_the_old_owner_while_the_offset_stands() {
    let (orders, service) = one_replica_at_work();
    let db = &orders.world.db;
    db.execute(
        "CREATE TABLE moves (owner text);
         CREATE FUNCTION note_move() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO public.moves VALUES (OLD.owner); RETURN NULL; END';
         CREATE TRIGGER note_move AFTER UPDATE ON pgratchet.offsets
             FOR EACH ROW WHEN (NEW.next_offset <> OLD.next_offset) EXECUTE FUNCTION note_move()",
    );

    db.execute("UPDATE pgratchet.offsets SET epoch = epoch + 1, owner = 'successor'");
    orders.place(4..100);

    service.wait_for_records(100);
    orders.assert_holds(0..100);
    db.wait_for_rows("SELECT count(*) > 0, count(*) FILTER (WHERE owner = 'successor') FROM moves", &["t|0"]);
}

/// The offset alone: a standby that was behind has the owner's epoch, but not its last commits.
#[test]
fn an_offset_that_went_back_is_read_from_again() {
    let (orders, service) = one_replica_at_work();

    orders.world.db.execute("DELETE FROM orders; UPDATE pgratchet.offsets SET next_offset = 0");
    orders.place(4..100);

    service.wait_for_records(104);
    orders.assert_holds(0..100);
}

/// It owns every partition, and has written the orders 0..4.
fn one_replica_at_work() -> (Orders, Process) {
    let orders = Orders::with(QUICK_GROUP);
    let service = orders.world.serve();
    orders.place(0..4);
    service.wait_for_records(4);
    (orders, service)
}

fn take_over_then_wake(orders: &Orders, frozen: &Process) {
    let successor = orders.world.serve();
    successor.wait_for_records(96);
    orders.assert_holds(0..100);
    // The version guard would hide a repeat. With the table empty, it shows.
    orders.world.db.execute("TRUNCATE orders");

    frozen.signal(Signal::SIGCONT);
    successor.stop();

    // Once it has written a later record of each partition, nothing older can still be on its way.
    orders.place(100..104);
    orders.world.db.wait_for_rows("SELECT count(*) FROM orders WHERE id >= 100", &["4"]);
    orders.assert_holds(100..104);
    frozen.wait_for_records(8);
    assert_eq!(orders.stored_offsets(), orders.topic.end_offsets());
}
