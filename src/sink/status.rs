//! What each sink says about itself, for the HTTP routes and for `--until-caught-up`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::shared::lock;
use crate::failure::Failure;
use crate::record::PartitionId;
use crate::store::SinkId;

#[derive(Debug, Clone)]
pub struct SinkStatus {
    /// When its loop last turned.
    pub beat: Instant,
    /// Whether its tables, topics and starting offsets were found in order.
    pub has_started: bool,
    /// Whether the group has given it an assignment, even an empty one.
    pub has_joined: bool,
    /// What is wrong with the sink as a whole.
    pub trouble: Option<Failure>,
    /// Each partition that it owns.
    pub partitions: BTreeMap<PartitionId, PartitionStatus>,
    /// Every reason it has halted for, so that a series falls to 0 and does not just vanish.
    pub past_halts: BTreeSet<&'static str>,
}

#[derive(Debug, Clone)]
pub struct PartitionStatus {
    pub is_reading: bool,
    pub trouble: Option<Failure>,
}

impl SinkStatus {
    fn new() -> Self {
        Self {
            beat: Instant::now(),
            has_started: false,
            has_joined: false,
            trouble: None,
            partitions: BTreeMap::new(),
            past_halts: BTreeSet::new(),
        }
    }

    /// What waits for a person.
    pub fn halts(&self) -> impl Iterator<Item = &Failure> {
        self.trouble
            .iter()
            .chain(self.partitions.values().flat_map(|partition| &partition.trouble))
            .filter(|failure| !failure.is_passing())
    }
}

#[derive(Clone, Default)]
pub struct StatusBoard(Arc<Mutex<BTreeMap<SinkId, SinkStatus>>>);

impl StatusBoard {
    pub fn snapshot(&self) -> BTreeMap<SinkId, SinkStatus> {
        lock(&self.0).clone()
    }

    pub(super) fn update(&self, sink: &SinkId, change: impl FnOnce(&mut SinkStatus)) {
        let mut sinks = lock(&self.0);
        let status = sinks.entry(sink.clone()).or_insert_with(SinkStatus::new);
        status.beat = Instant::now();
        change(status);
        let reasons: Vec<_> = status.halts().map(|failure| failure.reason).collect();
        status.past_halts.extend(reasons);
    }
}
