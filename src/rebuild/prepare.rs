//! Starts a build: checks all that can be known in advance, then makes the copies and the starting offsets.

use super::obstacle::between;
use super::roster::stored_config;
use super::{Obstacle, Stage};
use crate::failure::Failure;
use crate::record::PartitionId;
use crate::sink::Sink;
use crate::store::{Build, SinkId};

impl Sink {
    /// Does nothing for a sink's first generation, or for one that is known. Otherwise it returns the copies' names.
    /// Unless `is_executed`, it only finds out whether it would work.
    pub async fn prepare_rebuild(&self, is_executed: bool) -> Result<Option<Vec<String>>, Failure> {
        let known = self.store.generations().await?.remove(&self.id.name).unwrap_or_default();
        let is_new = known.iter().all(|generation| generation.number < self.id.generation);
        let Some(live) = known.iter().find(|generation| generation.stage == Stage::Live).filter(|_| is_new) else {
            return Ok(None);
        };
        let live = stored_config(&self.config, live)?;

        let mut obstacles = between(&live, &self.config);
        for other in known.iter().filter(|generation| !matches!(generation.stage, Stage::Live | Stage::Gone)) {
            let command = if other.stage == Stage::Standby { "finish" } else { "abort" };
            let (number, stage) = (other.number, other.stage.code());
            obstacles.push(Obstacle::blocker(format!(
                "generation {number} is still {stage}; first run: pgratchet rebuild {command} {}",
                self.id.name
            )));
        }
        let topology = self.read_topology().await?;
        let starts = self.starting_offsets(&SinkId::of(&live), &topology.partitions(), &mut obstacles).await?;
        let build = Build { live: &live, next: &self.config, starts: &starts, topology: &topology, is_executed };
        self.store.start_build(&build, obstacles).await
    }

    async fn starting_offsets(
        &self,
        live: &SinkId,
        partitions: &[PartitionId],
        obstacles: &mut Vec<Obstacle>,
    ) -> Result<Vec<(PartitionId, i64)>, Failure> {
        let extents = self.cluster.extents(partitions).await?;
        let mut starts: Vec<_> = extents.iter().map(|(id, extent)| (id.clone(), extent.start)).collect();
        if let Some(time) = self.config.rebuild.from {
            let (at_time, stored) = (self.cluster.offsets_at(partitions, time).await?, self.store.offsets(live).await?);
            // The copied rows hold nothing that the live generation has yet to read.
            for (id, start) in &mut starts {
                let copied_until = stored.get(id).map_or(*start, |stored| stored.position.offset);
                *start = at_time.get(id).map_or(*start, |offset| copied_until.min(*offset).max(*start));
            }
        }
        // Starting at the first record that is left proves nothing about those before it.
        let expired = starts
            .iter()
            .filter(|(id, start)| *start > 0 && extents.get(id).is_some_and(|extent| extent.start == *start));
        obstacles.extend(expired.map(|(id, start)| {
            Obstacle::loss(
                "expired_log",
                format!(
                    "the log of {id} has expired up to offset {start}, so the rebuilt tables may lack rows or repairs"
                ),
            )
        }));
        Ok(starts)
    }
}
