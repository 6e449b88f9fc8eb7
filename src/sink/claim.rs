//! Takes over partitions: finds where each starts, raises its fence, and checks its offset against the log.

use super::Sink;
use super::hazard::Inspection;
use super::machine::ClaimRequest;
use super::partition::Finding;
use super::presence::OWNER;
use crate::config::Start;
use crate::failure::{Cure, Failure, Halt, HaltReason};
use crate::record::PartitionId;
use crate::source::{Extent, Topology};
use crate::store::StoredOffsets;

impl Sink {
    /// In the result, `halt` is set for each partition that must not be read.
    pub(super) async fn claim(&self, request: &ClaimRequest) -> Result<StoredOffsets, Failure> {
        let topology = self.read_topology().await?;
        let partitions: Vec<_> = request.partitions.iter().map(|(partition, _)| partition.clone()).collect();
        // The group may still list the partitions of a topic that has been recreated with fewer.
        let partitions: Vec<_> = partitions.into_iter().filter(|partition| topology.contains(partition)).collect();

        // A row that vanished is put back as it was held, and halted, so that nobody takes it for a new partition.
        let vanished = request.partitions.iter().filter_map(|(partition, finding)| {
            let finding = finding.as_ref().filter(|finding| finding.halt.reason == HaltReason::OffsetMissing)?;
            Some((partition.clone(), finding.offset))
        });
        self.store.seed_offsets(&self.id, &vanished.collect::<Vec<_>>(), &topology).await?;
        self.seed_new_partitions(&topology).await?;

        let mut claimed = self.store.claim(&self.id, &partitions, &OWNER).await?;
        let extents = self.cluster.extents(&partitions).await?;
        for (partition, finding) in &request.partitions {
            let (Some(stored), Some(&extent)) = (claimed.get_mut(partition), extents.get(partition)) else { continue };
            let identity = &topology.identity(&partition.topic);
            let inspection = Inspection { sink: &self.id, partition, stored, identity, extent };
            let halt = inspection.halt(self.find_divergence(&inspection).await?.as_ref().or(finding.as_ref()));
            // While a record is only being tried again, its halt stays on show. A commit clears it.
            let is_retry = halt.is_none() && stored.halt.as_ref().is_some_and(|halt| halt.reason.cure() == Cure::Retry);
            if halt != stored.halt && !is_retry {
                self.store.record_halt(&self.id, partition, stored.epoch, halt.as_ref()).await?;
            }
            stored.halt = halt;
        }
        Ok(claimed)
    }

    /// A log that is shorter than the stored offset may already hold a new leader's records below its end.
    async fn find_divergence(&self, inspection: &Inspection<'_>) -> Result<Option<Finding>, Failure> {
        let Inspection { partition, stored, extent, .. } = *inspection;
        let is_truncation = |halt: &Halt| halt.reason == HaltReason::LogTruncated;
        let halt = inspection.mismatch().filter(is_truncation).filter(|_| !stored.halt.iter().any(is_truncation));
        let (Some(halt), Some(epoch)) = (halt, stored.position.leader_epoch) else { return Ok(None) };
        let diverges_at = Some(self.cluster.end_of_epoch(partition, extent, epoch).await?);
        Ok(Some(Finding { offset: stored.position.offset, halt: Halt { diverges_at, ..halt } }))
    }

    /// `start` is resolved once, for all of a topic's partitions. Those added later start at their beginning.
    pub async fn seed_new_partitions(&self, topology: &Topology) -> Result<(), Failure> {
        let stored = self.store.offsets(&self.id).await?;
        let unseeded = topology.partitions().into_iter().filter(|partition| !stored.contains_key(partition));
        let (added, first): (Vec<_>, Vec<_>) =
            unseeded.partition(|new| stored.keys().any(|known| known.topic == new.topic));
        let mut starts = self.resolve_start(&first, &self.config.start).await?;
        starts.extend(self.resolve_start(&added, &Start::Earliest).await?);
        self.store.seed_offsets(&self.id, &starts, topology).await
    }

    async fn resolve_start(
        &self,
        partitions: &[PartitionId],
        start: &Start,
    ) -> Result<Vec<(PartitionId, i64)>, Failure> {
        let Some(first) = partitions.first() else { return Ok(Vec::new()) };
        match start {
            Start::Earliest | Start::Latest => {
                let extents = self.cluster.extents(partitions).await?.into_iter();
                Ok(extents
                    .map(|(id, extent)| (id, if *start == Start::Latest { extent.end } else { extent.start }))
                    .collect())
            }
            Start::At(time) => Ok(self.cluster.offsets_at(partitions, *time).await?.into_iter().collect()),
            Start::Group(group) => self.take_over(group, partitions).await,
            Start::Error => {
                let message = format!(
                    "no offset is stored for topic {}, and start = \"error\"; choose one with: pgratchet offsets reset {} --help",
                    first.topic, self.id.name
                );
                Err(Failure::setup("no_offset", message))
            }
        }
    }

    /// An old sink that still ran would go on past these offsets, and overwrite newer rows with older ones.
    async fn take_over(&self, group: &str, partitions: &[PartitionId]) -> Result<Vec<(PartitionId, i64)>, Failure> {
        let members = self.cluster.group_members(group).await?;
        if members > 0 {
            let message =
                format!("waiting for group {group} to have no members, as it has {members}; stop the old sink");
            return Err(Failure::passing("old_group_active", message));
        }
        let committed = self.cluster.group_offsets(&self.client, group, partitions).await?;
        let start = |(id, extent): (PartitionId, Extent)| match committed.get(&id) {
            Some(offset) => Ok((id, *offset)),
            // A partition that has never had a record has nothing to skip or repeat.
            None if extent.end == 0 => Ok((id, 0)),
            None => {
                let message = format!(
                    "group {group} has no offset for {id}; check the group's name, or choose the start with: pgratchet offsets reset {} --help",
                    self.id.name
                );
                Err(Failure::setup("no_offset", message))
            }
        };
        self.cluster.extents(partitions).await?.into_iter().map(start).collect()
    }
}
