//! `start`: where a sink begins when Postgres holds no offset for it.

use jiff::{Timestamp, ToSpan};

use crate::orders::{Orders, order};

/// "earliest" takes the whole log.
#[test]
fn earliest_reads_what_was_sent_before_the_first_run() {
    let orders = Orders::with(r#"start = "earliest""#);
    orders.place(0..20);

    orders.world.catch_up();

    orders.assert_holds(0..20);
}

/// "latest" is resolved once, so what arrives between two runs is not skipped.
#[test]
fn latest_skips_only_what_was_sent_before_the_first_run() {
    let orders = Orders::with(r#"start = "latest""#);
    orders.place(0..20);
    orders.world.catch_up();
    assert_eq!(orders.stored_offsets(), [5; 4]);

    orders.place(20..40);
    orders.world.catch_up();

    orders.assert_holds(20..40);
}

/// A time begins at the first record stamped then or later, and at the end of a partition that has none.
#[test]
fn a_time_skips_older_records_on_apache_kafka() {
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap() - 1.hour();
    let orders = Orders::with_create_time(&format!(r#"start = "{start}""#));
    orders.topic.send((0..10).map(|id| order(id, 1).timestamp(start + (id - 8).milliseconds())));

    orders.world.catch_up();

    orders.assert_holds(8..10);
    assert_eq!(orders.stored_offsets(), orders.topic.end_offsets());
}

/// "error" refuses to guess, and says which setting stopped it.
#[test]
fn error_halts_a_sink_that_has_no_offsets() {
    let orders = Orders::with(r#"start = "error""#);
    orders.place(0..20);

    let run = orders.world.spawn(&["run", "--until-caught-up"]).expect_exit(1);

    assert!(run.stderr().contains("start = "));
    assert!(orders.ids().is_empty());
}

/// Stored offsets outrank the setting.
#[test]
fn error_lets_a_sink_with_offsets_go_on() {
    let orders = Orders::new();
    orders.place(0..20);
    orders.world.catch_up();

    let file = std::fs::read_to_string(&orders.sink.file).unwrap();
    std::fs::write(&orders.sink.file, format!("start = \"error\"\n{file}")).unwrap();
    orders.place(20..40);
    orders.world.catch_up();

    orders.assert_holds(0..40);
}
