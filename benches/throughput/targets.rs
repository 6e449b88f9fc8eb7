//! The ratios that pgratchet aims for, each between two medians of one run of the benchmark.

use std::ops::RangeInclusive;

use crate::contestants::Contestant::{self, *};
use crate::measure::Figure::{self, *};
use crate::report::Results;

type Entry = (&'static str, Contestant);
/// What is compared, by which figure, the two sides, and where their ratio should lie.
type Target = (&'static str, Figure, Entry, Entry, RangeInclusive<f64>);

const fn at_least(ratio: f64) -> RangeInclusive<f64> {
    ratio..=f64::INFINITY
}

const NEW: Entry = ("new-keys", Pgratchet);
const UPDATED: Entry = ("updates", Pgratchet);
const NEW_SAME: Entry = ("new-keys", PgratchetSameBytes);
const UPDATED_SAME: Entry = ("updates", PgratchetSameBytes);
const NEW_TUNED: Entry = ("new-keys", ConnectTuned);

const TARGETS: &[Target] = &[
    ("New keys, to the ceiling", RecordsPerSecond, NEW, ("new-keys", PostgresAlone), at_least(0.75)),
    ("New keys, to COPY with no upsert", RecordsPerSecond, NEW, ("new-keys", PostgresCopy), at_least(0.75)),
    ("Updates, to the ceiling", RecordsPerSecond, UPDATED, ("updates", PostgresAlone), at_least(0.75)),
    ("New keys, to the tuned peer", RecordsPerSecond, NEW_SAME, NEW_TUNED, at_least(3.0)),
    ("Updates, to the tuned peer", RecordsPerSecond, UPDATED_SAME, ("updates", ConnectTuned), at_least(3.0)),
    ("New keys, to the peer as shipped", RecordsPerSecond, NEW_SAME, ("new-keys", ConnectAsShipped), at_least(5.0)),
    ("Updates, to the peer as shipped", RecordsPerSecond, UPDATED_SAME, ("updates", ConnectAsShipped), at_least(5.0)),
    (
        "p99 latency, to the tuned peer's",
        P99Millis,
        ("steady", PgratchetSameBytes),
        ("steady", ConnectTuned),
        0.0..=0.5,
    ),
    ("Own CPU, to the tuned peer's", CpuMicros, NEW_SAME, NEW_TUNED, 0.0..=0.2),
    ("Peak memory, to the tuned peer's", PeakMib, NEW_SAME, NEW_TUNED, 0.0..=0.2),
    ("Avro, to JSON", RecordsPerSecond, ("new-keys", PgratchetAvro), NEW, at_least(0.9)),
    ("A rebuild, to a plain backlog", RecordsPerSecond, ("new-keys", PgratchetRebuild), NEW, at_least(0.9)),
    ("1% undecodable, to new keys", RecordsPerSecond, ("undecodable", Pgratchet), NEW, at_least(0.9)),
    ("0.1% refused, to new keys", RecordsPerSecond, ("refused", Pgratchet), NEW, at_least(0.5)),
    ("5% deletes, to updates", RecordsPerSecond, ("deletes", Pgratchet), UPDATED, at_least(0.7)),
    ("Patches, to updates", RecordsPerSecond, ("patches", Pgratchet), UPDATED, at_least(0.7)),
    ("Ten times the backlog: time for each record", RecordsPerSecond, UPDATED, ("ten-times", Pgratchet), 0.0..=1.2),
    ("Ten times the backlog: memory", PeakMib, ("ten-times", Pgratchet), UPDATED, 0.0..=1.2),
    ("200 partitions: time for each record", RecordsPerSecond, NEW, ("200-partitions", Pgratchet), 0.0..=1.2),
    ("200 partitions: memory", PeakMib, ("200-partitions", Pgratchet), NEW, 0.0..=1.2),
];

/// Leaves out those with a side that did not run.
pub fn print(results: &Results) {
    println!("\n| Ratio | Measured | Target | |\n| --- | --- | --- | --- |");
    for (title, figure, ours, theirs, range) in TARGETS {
        let [Some(ours), Some(theirs)] = [ours, theirs].map(|side| results.median(side.0, side.1, *figure)) else {
            continue;
        };
        let target =
            if range.end().is_finite() { format!("≤ {}", range.end()) } else { format!("≥ {}", range.start()) };
        let verdict = if range.contains(&(ours / theirs)) { "Met" } else { "**Missed**" };
        println!("| {title} | {:.2} | {target} | {verdict} |", ours / theirs);
    }
}
