//! What a running process has used since it started.

use std::fs::read_to_string;
use std::time::Duration;

/// The unit of the times in `/proc`, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

pub struct Usage {
    /// User and system time, of all threads.
    pub cpu: Duration,
    pub peak_resident_kib: u64,
}

impl Usage {
    /// `None` on a system without Linux's `/proc`.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (_, after_name) = stat.rsplit_once(')')?;
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        let ticks = user_and_system.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?;

        let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
        let (_, peak) = status.split_once("VmHWM:")?;
        Some(Self { cpu: TICK * ticks, peak_resident_kib: peak.split_whitespace().next()?.parse().ok()? })
    }
}
