//! Records in, the newest version of each key out, exactly once.

use std::collections::BTreeMap;

use serde_json::json;

use crate::orders::{Orders, PARTITIONS, QUICK_GROUP, order};
use crate::support::{Record, Signal};

/// Whatever the order and the partition in which versions arrive, each key ends at its newest.
#[test]
fn sixty_thousand_shuffled_records_leave_the_newest_version_of_each_key() {
    let orders = Orders::new();
    let mut random = fastrand::Rng::with_seed(60_000);
    let sent: Vec<(i64, i64)> = (0..60_000).map(|_| (random.i64(0..10_000), random.i64(1..=20))).collect();
    orders.topic.send(sent.iter().map(|&(id, version)| order(id, version).partition(random.i32(0..PARTITIONS))));

    orders.world.catch_up();

    let mut newest = BTreeMap::new();
    for (id, version) in sent {
        newest.entry(id).and_modify(|seen| *seen = version.max(*seen)).or_insert(version);
    }
    let rows = orders.world.db.query("SELECT id, version, status FROM orders ORDER BY id");
    assert_eq!(rows.len(), newest.len());
    for (row, (id, version)) in rows.iter().zip(newest) {
        assert_eq!(*row, format!("{id}|{version}|{id}.{version}"));
    }
    assert_eq!(orders.stored_offsets(), orders.topic.end_offsets());
    assert_eq!(orders.dead_letter_count(), 0);
}

/// A second run reads nothing again: it touches no row, repeats no dead letter, and brings back no deleted row.
#[test]
fn a_second_run_changes_nothing() {
    let orders = Orders::new();
    orders.place(0..100);
    orders.topic.send(["not JSON"]);
    orders.world.catch_up();
    orders.world.db.execute("DELETE FROM orders WHERE id < 10");
    let state = || {
        let rows = orders.world.db.query("SELECT xmin, xmax, * FROM orders ORDER BY id");
        (rows, orders.stored_offsets(), orders.dead_letter_count())
    };
    let before = state();

    orders.world.catch_up();

    orders.assert_holds(10..100);
    assert_eq!(state(), before);
}

/// An older or an equal version leaves the row alone, and every record is counted under one outcome.
#[test]
fn late_and_repeated_versions_do_not_change_a_row() {
    let orders = Orders::new();
    let service = orders.world.serve();
    orders.topic.send([order(1, 10)]);
    service.wait_for_records(1);

    // As text, "9" would be the greater.
    orders.topic.send([order(1, 9), Record::from(json!({ "id": 1, "version": 10, "status": "an impostor" }))]);

    let metrics = service.wait_for_records(3);
    assert_eq!(orders.world.db.query("SELECT version, status FROM orders"), ["10|1.10"]);
    assert_eq!(metrics.records("applied"), 1);
    assert_eq!(metrics.records("stale") + metrics.records("duplicate"), 2);
    let labels = [("sink", orders.sink.name.as_str()), ("generation", "1")];
    assert_eq!(metrics.sum("pgratchet_records_total", &labels), 3.0);
}

/// Rows and offsets commit together, so a process killed inside a transaction neither loses nor repeats a record.
#[test]
fn a_kill_inside_a_transaction_loses_and_repeats_nothing() {
    let orders = Orders::with(QUICK_GROUP);
    let killed = orders.world.serve();
    orders.place(0..100);
    killed.wait_for_records(100);

    let hold = orders.place_and_hold_in_transaction(100..200);
    killed.signal(Signal::SIGKILL);
    drop((killed, hold));
    orders.assert_holds(0..100);
    assert_eq!(orders.stored_offsets(), [25; 4]);

    let restarted = orders.world.serve();
    assert_eq!(restarted.wait_for_records(100).records("applied"), 100);
    orders.assert_holds(0..200);
}

/// The binary is built with every codec that a producer may choose.
#[test]
fn every_codec_is_read() {
    let orders = Orders::new();
    let codecs = ["gzip", "lz4", "snappy", "zstd"];
    for (id, codec) in codecs.iter().enumerate() {
        // A producer sends a batch uncompressed unless compression makes it smaller.
        let record = json!({ "id": id, "version": 1, "status": codec, "padding": "x".repeat(5_000) });
        orders.topic.producer(&[("compression.type", codec)]).send([record]);
    }

    orders.world.catch_up();

    assert_eq!(orders.world.db.query("SELECT status FROM orders ORDER BY id"), codecs);
}

/// The number of connections and the size of batches are invisible in the result.
#[test]
fn tiny_batches_on_one_connection_or_many_give_the_same_rows() {
    for writers in [1, 4] {
        let orders = Orders::with(&format!("[batch]\nmax_records = 3\nwriters = {writers}"));
        orders.topic.send([2, 3, 1].into_iter().flat_map(|version| (0..20).map(move |id| order(id, version))));

        orders.world.catch_up();

        assert_eq!(orders.world.db.query("SELECT version, count(*) FROM orders GROUP BY version"), ["3|20"]);
    }
}

/// Statistics say "empty" when they were taken while the first rows were not yet committed.
#[test]
fn each_record_probes_the_index_whatever_the_statistics_say() {
    let orders = Orders::new();
    let db = &orders.world.db;
    db.execute(
        "ALTER TABLE orders SET (autovacuum_enabled = off); INSERT INTO orders SELECT generate_series(1, 50000), 1;
         UPDATE pg_class SET relpages = 100, reltuples = 0 WHERE relname IN ('orders', 'orders_pkey')",
    );
    orders.topic.send([order(50_000, 2)]);

    orders.world.catch_up();

    db.wait_for_rows("SELECT n_tup_upd FROM pg_stat_user_tables WHERE relname = 'orders'", &["1"]);
    assert!(db.number("SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = 'orders_pkey'") < 10);
}
