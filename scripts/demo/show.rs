//! What the demo prints.

use crate::support::{Database, Metrics};

const LATENCY: &str = "pgratchet_end_to_end_latency_seconds";

pub fn step(title: &str) {
    println!("\n== {title}");
}

pub fn text(text: &str) {
    text.lines().for_each(|line| println!("{}", format!("   {line}").trim_end()));
}

/// Runs `SELECT columns rest`, and prints the result in aligned columns.
pub fn query(db: &Database, columns: &[&str], rest: &str) {
    let rows = [vec![columns.join("|")], db.query(&format!("SELECT {} {rest}", columns.join(", ")))].concat();
    let rows: Vec<Vec<&str>> = rows.iter().map(|row| row.splitn(columns.len(), '|').collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        text(cells.collect::<String>().trim_end());
    }
}

/// The latency of the records that were counted between two scrapes.
pub fn latency(before: &Metrics, after: &Metrics) {
    let growth = |part: &str, labels: &[(&str, &str)]| {
        let name = format!("{LATENCY}_{part}");
        after.sum(&name, labels) - before.sum(&name, labels)
    };
    let count = growth("count", &[]);
    let buckets = after.samples(&format!("{LATENCY}_bucket"), &[]);
    let bound_ms = |share: f64| {
        let bounds = buckets.iter().map(|bucket| bucket.labels["le"].as_str());
        let wide_enough = bounds.filter(|bound| growth("bucket", &[("le", bound)]) >= share * count);
        1000.0 * wide_enough.filter_map(|bound| bound.parse().ok()).fold(f64::INFINITY, f64::min)
    };
    let mean_ms = 1000.0 * growth("sum", &[]) / count;
    text(&format!("From Kafka's timestamp to COMMIT, over {count} records, by /metrics:"));
    text(&format!("mean {mean_ms:.1} ms, half within {:.0} ms, 99% within {:.0} ms", bound_ms(0.5), bound_ms(0.99)));
}

/// Prints whether the rows are the expected ones, with the first that is not.
pub fn check(claim: &str, actual: &[String], expected: &[String]) -> bool {
    let length = actual.len().max(expected.len());
    let Some(index) = (0..length).find(|&index| actual.get(index) != expected.get(index)) else {
        text(&format!("ok      {claim}"));
        return true;
    };
    let [found, wanted] = [actual, expected].map(|rows| rows.get(index).map_or("no row", String::as_str));
    text(&format!("FAILED  {claim}\n        found {found}\n        wanted {wanted}"));
    false
}
