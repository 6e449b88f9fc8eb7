//! Each cause of lag is brought about for real, and must be told from the others. "No consumer" is in `status.rs`.

use serde_json::Value;

use super::{diagnosed, first_report, hour_old, number, with_a_halted_partition};
use crate::orders::{CREATE_TABLE, Orders, QUICK_GROUP, TABLE_BLOCK};
use crate::support::{Record, World, wait_for, wait_until};

#[track_caller]
fn assert_says(report: &Value, text: &str) {
    assert!(report["diagnosis"].to_string().contains(text), "{}", report["diagnosis"]);
}

/// The command shows the error too, from another process.
#[test]
fn a_stuck_partition_is_named_with_its_error_on_apache_kafka() {
    let orders = with_a_halted_partition();
    let service = orders.world.serve();
    wait_until("the halt", || service.metrics().sum("pgratchet_halted", &[]) == 1.0);

    let report = diagnosed(&service, "partition_stuck");

    assert_eq!(report["partitions"][1]["last_error"]["reason"], "dead_letter_breaker");
    assert_says(&report, "pgratchet resume");
    let table = orders.world.spawn(&["status"]).expect_exit(0).stdout();
    assert!(["dead_letter_breaker", "is stuck", "never at this rate"].iter().all(|it| table.contains(it)), "{table}");
}

/// One partition has nearly all the lag, and moves.
#[test]
fn a_hot_partition_is_told_from_a_stuck_one_on_apache_kafka() {
    let orders = Orders::with_create_time("max_records_per_second = 40");
    orders.topic.send(hour_old((0..4).chain((1..3000).map(|n| 4 * n + 2))));

    let report = diagnosed(&orders.world.serve(), "hot_partition");

    assert_says(&report, &format!("{}[2]", orders.topic));
    assert_says(&report, "More replicas would not help");
}

/// A commit that waits for a lock is Postgres's time, though it never ends.
#[test]
fn all_behind_blames_postgres_for_a_locked_table_on_apache_kafka() {
    let orders = Orders::new();
    let service = orders.world.serve();
    orders.place(0..4);
    service.wait_for_records(4);

    let lock = orders.place_and_hold_in_transaction(4..44);

    assert_says(&diagnosed(&service, "all_behind_postgres"), "locks");
    drop(lock);
    diagnosed(&service, "healthy");
}

/// Records with very many fields that no column takes cost much to decode, and little to store.
#[test]
fn all_behind_blames_the_sink_for_slow_decoding_on_apache_kafka() {
    let orders = Orders::with_create_time("[batch]\nmax_records = 8\nwriters = 1");
    let padding: String = (0..40_000).map(|field| format!(r#","f{field}":0"#)).collect();
    let padded = |(id, record): (i64, Record)| {
        let value = format!(r#"{{"own_{id}":0,"id":{id},"version":1{padding}}}"#);
        Record { value: Some(value.into()), ..record }
    };
    orders.topic.producer(&[("compression.type", "lz4")]).send((0..).zip(hour_old(0..400)).map(padded));

    assert_says(&diagnosed(&orders.world.serve(), "all_behind_sink"), "more CPU");
}

/// A second replica on one partition is idle. One that keeps restarting is worse, and goes first.
#[test]
fn idle_replicas_and_constant_rebalancing_are_told_apart_on_apache_kafka() {
    let world = World::new();
    world.db.execute(CREATE_TABLE);
    world.sink(&world.topic(1), &format!("{QUICK_GROUP}{TABLE_BLOCK}"));
    let (steady, spare) = (world.serve(), world.serve());
    assert_says(&diagnosed(&steady, "idle_replicas"), "2 for 1");
    spare.stop();

    let report = wait_for("the rebalances to add up", || {
        let restless = world.serve();
        restless.wait_for_log(r#""message":"assigned""#);
        restless.stop();
        Some(first_report(&steady.get("/status").1)).filter(|report| report["diagnosis"]["code"] == "rebalancing")
    });

    assert_says(&report, "a replica that restarts");
}

/// Coming data loss goes before its cause.
#[test]
fn lag_past_half_of_the_retention_goes_first_on_apache_kafka() {
    let world = World::new();
    let topic = world.topic_with(1, &[("retention.ms", "5400000")]);
    world.sink(&topic, TABLE_BLOCK);
    topic.send(hour_old([0]));

    let report = first_report(&world.spawn(&["status", "--json"]).expect_exit(0).stdout());

    assert_eq!(report["diagnosis"]["code"], "retention_at_risk");
    assert_eq!(report["other_findings"][0]["code"], "no_consumer");
    assert!((0.66..0.69).contains(&number(&report["partitions"][0]["retention_used_ratio"])), "{report}");
    assert_says(&report, "retention.ms");
}
