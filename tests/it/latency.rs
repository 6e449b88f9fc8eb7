//! `end_to_end_latency_seconds`: from a record's timestamp to the reply to COMMIT.

use std::time::Instant;

use jiff::{Timestamp, ToSpan};

use crate::orders::{Orders, order};
use crate::support::{Metrics, Process, wait_until};

const COMMIT_DELAY_SECONDS: f64 = 0.25;

/// The broker's clock is used, not the producer's, and the time that COMMIT takes is included.
#[test]
fn latency_is_right_when_the_producers_clock_is_a_day_off_on_apache_kafka() {
    let orders = Orders::new();
    orders.world.db.execute(&format!(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_sleep({COMMIT_DELAY_SECONDS}); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION dawdle()"
    ));
    let service = orders.world.serve();

    let (now, stopwatch) = (Timestamp::now(), Instant::now());
    orders.topic.send([order(1, 1).timestamp(now - 24.hours()), order(2, 1).timestamp(now + 24.hours())]);

    let metrics = once_measured(&service, 2.0);
    let mean = latency(&metrics, "sum", "log_append_time") / 2.0;
    assert!((COMMIT_DELAY_SECONDS..=stopwatch.elapsed().as_secs_f64()).contains(&mean), "the mean is {mean} s");
    assert_eq!(latency(&metrics, "count", "log_append_time"), 2.0);
    assert!(latency(&metrics, "bucket", "log_append_time") > 0.0, "a histogram has buckets");
    assert_eq!(metrics.sum("pgratchet_clock_skew_total", &[]), 0.0);
}

/// A topic on the producer's clock is labelled so, and a record from the future counts as 0 and as skew.
#[test]
fn create_time_is_kept_apart_and_its_skew_is_counted_on_apache_kafka() {
    let orders = Orders::with_create_time("");
    let service = orders.world.serve();

    let now = Timestamp::now();
    orders.topic.send([order(1, 1).timestamp(now - 1.hour()), order(2, 1).timestamp(now + 30.minutes())]);

    let metrics = once_measured(&service, 2.0);
    let sum = latency(&metrics, "sum", "create_time");
    assert!((3600.0..3700.0).contains(&sum), "the sum is {sum} s");
    assert_eq!(latency(&metrics, "count", "create_time"), 2.0);
    assert_eq!(metrics.sum("pgratchet_clock_skew_total", &[]), 1.0);
}

fn once_measured(service: &Process, records: f64) -> Metrics {
    let measured = || service.metrics().sum("pgratchet_end_to_end_latency_seconds_count", &[]);
    wait_until("a latency for each record", || measured() == records);
    service.metrics()
}

fn latency(metrics: &Metrics, part: &str, clock: &str) -> f64 {
    metrics.sum(&format!("pgratchet_end_to_end_latency_seconds_{part}"), &[("clock", clock)])
}
