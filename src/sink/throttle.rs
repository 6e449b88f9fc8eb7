//! `max_records_per_second`: a bucket that fills with time and empties with records. No I/O.

use std::time::Instant;

/// Waiting for a twentieth of a second's worth keeps a limited sink from committing every record alone.
const SMALLEST_JOB_SECONDS: f64 = 0.05;

#[derive(Debug, Default)]
pub struct Throttle {
    per_second: Option<f64>,
    allowance: f64,
    filled: Option<Instant>,
}

impl Throttle {
    /// Holds a second's worth at most, so that a quiet spell earns no flood.
    pub fn fill(&mut self, per_second: Option<f64>, now: Instant) {
        self.per_second = per_second;
        let seconds = self.filled.replace(now).map_or(0.0, |then| (now - then).as_secs_f64());
        self.allowance = per_second.map_or(0.0, |rate| (self.allowance + rate * seconds).min(rate.max(1.0)));
    }

    /// How many records a job may have now.
    pub fn allowance(&self) -> usize {
        match self.per_second {
            None => usize::MAX,
            Some(rate) if self.allowance < rate * SMALLEST_JOB_SECONDS => 0,
            Some(_) => self.allowance as usize,
        }
    }

    pub fn spend(&mut self, records: usize) {
        self.allowance -= records as f64;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_greedy_sink_gets_the_rate_and_a_pause_earns_one_second() {
        for rate in [0.5, 3.0, 5000.0] {
            let (mut throttle, start, mut total) = (Throttle::default(), Instant::now(), 0);
            for tick in 0..=10_000 {
                throttle.fill(Some(rate), start + Duration::from_millis(10 * tick));
                total += throttle.allowance();
                throttle.spend(throttle.allowance());
            }
            assert!((0.98..=1.0).contains(&(total as f64 / (100.0 * rate))), "{total} at {rate}");
            throttle.fill(Some(rate), start + Duration::from_secs(1000));
            assert_eq!(throttle.allowance(), rate.max(1.0) as usize);
        }
    }
}
