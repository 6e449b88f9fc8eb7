//! `make bench`: each contestant drains each workload into the same table, which is then checked.

mod arena;
mod contestants;
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod usage;
mod workloads;

use std::time::Duration;

use arena::Arena;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use contestants::{CEILING, CONTESTANTS, Run};
use workloads::{WORKLOADS, Workload};

/// Measures how fast a backlog reaches PostgreSQL, beside PostgreSQL alone taking the same rows ready-made.
#[derive(Parser)]
#[command(after_help = "Example: make bench ARGS='--workload new-keys --records 200000'")]
struct Options {
    /// Records in each workload
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    records: u64,
    /// Run only these workloads
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|w| w.name)))]
    workload: Vec<String>,
    /// Run only these contestants
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(CONTESTANTS.iter().map(|c| c.name)))]
    contestant: Vec<String>,
    /// `cargo bench` passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    if cfg!(debug_assertions) {
        println!("This is a debug build: its rates say nothing about a release.");
    }
    for workload in WORKLOADS.iter().filter(|workload| is_chosen(workload.name, &options.workload)) {
        compete(workload, &options);
    }
}

fn is_chosen(name: &str, filter: &[String]) -> bool {
    filter.is_empty() || filter.iter().any(|chosen| chosen == name)
}

fn compete(workload: &'static Workload, options: &Options) {
    eprintln!("\nPreparing {}...", workload.name);
    let arena = Arena::prepare(workload, options.records);
    let Arena { records, mean_record_bytes, topic, .. } = &arena;
    println!("{}: {records} records of {mean_record_bytes} bytes, lz4, {} partitions", workload.name, topic.partitions);
    print_row("contestant", ["seconds", "records/s", "of ceiling", "peak MiB", "CPU µs/record"].map(String::from));

    let mut ceiling = None;
    for contestant in CONTESTANTS.iter().filter(|contestant| is_chosen(contestant.name, &options.contestant)) {
        arena.reset();
        let run = (contestant.run)(&arena);
        arena.check(contestant.name);
        if contestant.name == CEILING {
            ceiling = Some(run.elapsed);
        }
        print_row(contestant.name, figures(&run, *records as f64, ceiling));
    }
}

fn figures(run: &Run, records: f64, ceiling: Option<Duration>) -> [String; 5] {
    let seconds = run.elapsed.as_secs_f64();
    let usage = run.usage.as_ref();
    let figures = [
        Some(format!("{seconds:.2}")),
        Some(format!("{:.0}", records / seconds)),
        ceiling.map(|ceiling| format!("{:.2}", ceiling.as_secs_f64() / seconds)),
        usage.map(|usage| (usage.peak_resident_kib / 1024).to_string()),
        usage.map(|usage| format!("{:.1}", usage.cpu.as_secs_f64() * 1e6 / records)),
    ];
    figures.map(|figure| figure.unwrap_or_else(|| "-".to_owned()))
}

fn print_row(name: &str, cells: [String; 5]) {
    println!("  {name:<16}{}", cells.map(|cell| format!("{cell:>15}")).concat());
}
