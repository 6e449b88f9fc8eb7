//! Faults of the private stack's servers, which all rigs feel at once.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::connections::UNAVAILABLE;
use super::rig::{MAX_POLL_INTERVAL, Replica, Rig};
use super::schedule::side_by_side;
use crate::support::{Signal, stack_variable, wait_until};

/// A backlog of 8 MiB for each of four partitions. A replica that buffered even one of them would pass the limit.
const BACKLOG_RECORDS: u64 = 1024;
const BACKLOG_RECORD_BYTES: usize = 32 << 10;
const MAX_GROWTH_KIB: u64 = 6 << 10;

/// SIGQUIT stops Postgres with no checkpoint, so it comes back through crash recovery.
pub fn crash_postgres(rigs: &mut [Rig]) {
    without_postgres(rigs, Signal::SIGQUIT, |_| {});
}

/// Past `max.poll.interval.ms` and under a growing backlog, the replicas keep their partitions and their size.
pub fn stop_postgres_for_long(rigs: &mut [Rig]) {
    side_by_side(rigs, |rig| rig.wait_until_all_replicas_own_partitions());
    without_postgres(rigs, Signal::SIGINT, |rig| {
        // By now the rebalances of earlier faults are over, and each partition has met the outage.
        let stopped = Instant::now();
        wait_until("the group to come to rest", || stopped.elapsed() > MAX_POLL_INTERVAL / 3);
        let rebalances = || rig.total("pgratchet_rebalances_total", &[]);
        let (rebalances_before, sizes) = (rebalances(), rig.replicas.iter().map(resident_kib).collect::<Vec<_>>());

        rig.traffic.burst(BACKLOG_RECORDS, BACKLOG_RECORD_BYTES);
        let filled = Instant::now();
        wait_until("the poll interval to pass", || filled.elapsed() > MAX_POLL_INTERVAL * 5 / 4);

        assert_eq!(rebalances(), rebalances_before, "the outage caused a rebalance");
        for (replica, before) in rig.replicas.iter().zip(sizes) {
            let after = resident_kib(replica);
            assert!(after < before + MAX_GROWTH_KIB, "a replica grew from {before} to {after} KiB");
            assert_eq!(replica.process.get("/healthz").0, 200);
        }
    });
}

pub fn restart_broker(rigs: &mut [Rig]) {
    let retries = |rig: &Rig| rig.retries("kafka_unavailable");
    let before: Vec<_> = rigs.iter().map(retries).collect();
    let pid = signal_server("kafka/pid", Signal::SIGTERM);
    wait_until("the broker to end", || !Path::new(&format!("/proc/{pid}/cwd")).exists());
    start_server("kafka");
    for (rig, before) in rigs.iter().zip(before) {
        assert!(retries(rig) > before, "no replica missed the broker");
        // A record that is new to this broker shows that the group works again.
        rig.traffic.burst(100, 0);
    }
}

fn without_postgres(rigs: &mut [Rig], signal: Signal, meanwhile: impl Fn(&Rig) + Sync) {
    let pid_file = "postgres/data/postmaster.pid";
    let before: Vec<_> = rigs.iter().map(|rig| rig.retries(UNAVAILABLE)).collect();
    signal_server(pid_file, signal);
    wait_until("Postgres to end", || !stack_file(pid_file).exists());
    for (rig, before) in rigs.iter().zip(before) {
        wait_until("a replica to miss Postgres", || rig.retries(UNAVAILABLE) > before);
    }
    side_by_side(rigs, |rig| meanwhile(rig));
    start_server("postgres");
    rigs.iter().for_each(|rig| rig.world.db.reconnect());
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(name)
}

fn stack_file(name: &str) -> PathBuf {
    Path::new(&stack_variable("STACK_DIR")).join(name)
}

fn signal_server(pid_file: &str, signal: Signal) -> Pid {
    let text = std::fs::read_to_string(stack_file(pid_file)).expect("read a server's pid");
    let pid = Pid::from_raw(text.lines().next().and_then(|line| line.parse().ok()).expect("a pid"));
    kill(pid, signal).expect("signal a server");
    pid
}

fn start_server(name: &str) {
    let output = Command::new(script("stack")).args(["up", name]).output().expect("run scripts/stack");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Leaves out the pages of the binary, which come and go.
fn resident_kib(replica: &Replica) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", replica.process.pid())).expect("a live replica");
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    size.expect("a resident size")
}
