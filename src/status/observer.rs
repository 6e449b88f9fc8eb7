//! Gathers a sink's status from Kafka and Postgres alone, so it is the same with or without a running service.

use std::time::Duration;

use super::report::Facts;
use super::{Marker, Meter, SinkReport};
use crate::failure::Failure;
use crate::rebuild::{Generation, Stage};
use crate::sink::Sink;
use crate::store::StoredOffsets;

/// A status that hangs with the database is of no use.
const POSTGRES_PATIENCE: Duration = Duration::from_secs(3);

/// Remembers its earlier looks at one sink, for the rates.
#[derive(Default)]
pub struct Observer {
    meter: Meter,
}

impl Observer {
    /// While Postgres cannot be asked, `stage` and the `last_known` offsets stand in.
    pub async fn observe(&mut self, sink: &Sink, stage: Stage, last_known: Option<StoredOffsets>) -> SinkReport {
        let mut facts = Facts { generation: Generation { stage, ..Generation::default() }, ..Facts::default() };
        let offsets = match in_time(read_state(sink, &mut facts)).await {
            Ok(offsets) => Some(offsets),
            Err(failure) => {
                facts.error = Some(failure);
                last_known
            }
        };
        if let Some(offsets) = offsets {
            facts.offsets = offsets;
            if let Err(failure) = self.measure(sink, &mut facts).await {
                facts.error.get_or_insert(failure);
            }
        }
        SinkReport::new(&sink.id, facts, jiff::Timestamp::now())
    }

    async fn measure(&mut self, sink: &Sink, facts: &mut Facts) -> Result<(), Failure> {
        let topology = sink.read_topology().await?;
        let marker = |id| {
            let marker = Marker {
                next: facts.offsets.get(&id).and_then(|stored| stored.offset_in(&topology, &id)),
                last_millis: None,
            };
            (id, marker)
        };
        facts.lags =
            self.meter.measure(&sink.cluster, &topology.partitions().into_iter().map(marker).collect()).await?;
        Ok(())
    }
}

async fn read_state(sink: &Sink, facts: &mut Facts) -> Result<StoredOffsets, Failure> {
    if !sink.store.is_migrated().await? {
        return Ok(StoredOffsets::new());
    }
    let mut generations = sink.store.generations().await?.remove(&sink.id.name).into_iter().flatten();
    if let Some(generation) = generations.find(|generation| generation.number == sink.id.generation) {
        facts.generation = generation;
    }
    facts.replicas = sink.store.replicas(&sink.id).await?;
    sink.store.offsets(&sink.id).await
}

pub async fn in_time<T>(question: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::passing("postgres_unavailable", "Postgres did not answer in time");
    tokio::time::timeout(POSTGRES_PATIENCE, question).await.map_err(late)?
}
