//! A steady, seeded stream of upserts, late versions, deletes and poison.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::support::{Producer, Record, Topic};

const TICKS_PER_SECOND: u32 = 4;
/// Orders in use at one time. The window moves on, so a wrong row is not overwritten before the check.
const OPEN_ORDERS: u64 = 200;
const RECORDS_PER_ORDER: u64 = 8;
const TOP_UP_RECORDS: u64 = 20_000;

pub struct Traffic(Arc<Mutex<Source>>);

struct Source {
    producer: Producer,
    partitions: i32,
    rng: fastrand::Rng,
    sent: u64,
    per_tick: u64,
}

impl Traffic {
    pub fn start(topic: &Topic, per_second: u64, rng: fastrand::Rng) -> Self {
        let per_tick = per_second.div_ceil(TICKS_PER_SECOND.into());
        let source = Source { producer: topic.producer(&[]), partitions: topic.partitions, rng, sent: 0, per_tick };
        let traffic = Self(Arc::new(Mutex::new(source)));
        let source = Arc::downgrade(&traffic.0);
        std::thread::spawn(move || {
            while source.upgrade().map(|source| source.lock().unwrap().tick()).is_some() {
                std::thread::sleep(Duration::from_secs(1) / TICKS_PER_SECOND);
            }
        });
        traffic
    }

    /// Spreads the orders over all of the topic's partitions, which moves most of them to another.
    pub fn spread_over(&self, topic: &Topic) {
        let mut source = self.0.lock().unwrap();
        source.producer.flush();
        (source.producer, source.partitions) = (topic.producer(&[]), topic.partitions);
    }

    pub fn burst(&self, records: u64, padding_bytes: usize) {
        let mut source = self.0.lock().unwrap();
        source.send(records, &"x".repeat(padding_bytes));
        source.producer.flush();
    }

    pub fn stop(&self) {
        let mut source = self.0.lock().unwrap();
        source.per_tick = 0;
        source.producer.flush();
    }

    /// Sends some of the records that are still missing from `total`. Returns whether any were.
    pub fn top_up(&self, total: u64) -> bool {
        let missing = total.saturating_sub(self.0.lock().unwrap().sent);
        self.burst(missing.min(TOP_UP_RECORDS), 0);
        missing > 0
    }
}

impl Source {
    fn tick(&mut self) {
        self.send(self.per_tick, "");
    }

    fn send(&mut self, records: u64, padding: &str) {
        for _ in 0..records {
            let record = self.next(padding);
            self.producer.enqueue(&record);
        }
    }

    fn next(&mut self, padding: &str) -> Record {
        self.sent += 1;
        let id = self.sent / RECORDS_PER_ORDER + self.rng.u64(..OPEN_ORDERS);
        let late = self.sent.saturating_sub(self.rng.u64(..OPEN_ORDERS * RECORDS_PER_ORDER));
        let version = if self.rng.u8(..5) == 0 { late } else { self.sent };
        // Equal versions have equal rows, so the order between partitions cannot matter.
        let mut order = json!({ "id": id, "version": version, "quantity": 1 + version % 1000, "padding": padding });
        match self.rng.u16(..1000) {
            0..2 => order = json!(null),
            2..4 => order["quantity"] = json!("many"),
            // Only Postgres can refuse this one. Its id is new, since a stale record meets no constraint.
            4..6 => order = json!({ "id": -self.sent.cast_signed(), "version": 1, "quantity": 0 }),
            6..100 => order["type"] = json!("deleted"),
            _ => {}
        }
        let record = if order.is_null() { Record::new("{ not JSON") } else { order.into() };
        record.partition((id % self.partitions as u64) as i32)
    }
}
