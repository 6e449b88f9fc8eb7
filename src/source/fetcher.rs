//! Reads chosen partitions from absolute offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rdkafka::consumer::{BaseConsumer, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::errors::classify;
use super::ffi::{self, ClientError, Event, Message};
use super::{Polled, Position};
use crate::failure::{Failure, Halt, HaltReason};
use crate::record::{Header, PartitionId, Record};

/// Records share blocks of this size, to spare an allocation for each.
const BLOCK_BYTES: usize = 64 * 1024;

/// A wish to read a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fetch {
    pub partition: PartitionId,
    pub from: Position,
    /// A fetch that is under way goes on undisturbed until its token changes.
    pub token: u64,
}

/// There is no pause and no seek here, since both race with fetches in flight.
/// A partition stops by being unassigned, and starts by being assigned at an offset.
#[derive(Default)]
pub(super) struct Fetcher {
    tokens: BTreeMap<PartitionId, u64>,
    topics: Vec<Arc<str>>,
    block: BytesMut,
}

impl Fetcher {
    /// Makes `wanted` the only partitions that are read.
    pub fn fetch(&mut self, consumer: &BaseConsumer, wanted: &[Fetch]) -> KafkaResult<()> {
        let tokens: BTreeMap<_, _> = wanted.iter().map(|fetch| (fetch.partition.clone(), fetch.token)).collect();
        if tokens == self.tokens {
            return Ok(());
        }
        if is_cooperative(consumer) {
            self.stop(consumer, |partition, token| tokens.get(partition) != Some(&token))?;
            let new = wanted.iter().filter(|fetch| !self.tokens.contains_key(&fetch.partition));
            consumer.incremental_assign(&offsets(new)?)?;
        } else {
            consumer.assign(&offsets(wanted.iter())?)?;
        }
        self.tokens = tokens;
        Ok(())
    }

    /// Answers a rebalance with "read nothing", which needs no offsets and so never waits for Postgres.
    /// The group's assignment is kept apart from what is read, so the partitions are ours all the same.
    pub fn answer_rebalance(&mut self, consumer: &BaseConsumer, is_assign: bool) -> KafkaResult<()> {
        let nothing = TopicPartitionList::new();
        if is_cooperative(consumer) {
            self.stop(consumer, |_, _| true)?;
            return if is_assign { consumer.incremental_assign(&nothing) } else { Ok(()) };
        }
        self.tokens.clear();
        if is_assign { consumer.assign(&nothing) } else { consumer.unassign() }
    }

    pub fn stop(
        &mut self,
        consumer: &BaseConsumer,
        is_unwanted: impl Fn(&PartitionId, u64) -> bool,
    ) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for (partition, _) in self.tokens.extract_if(.., |partition, token| is_unwanted(partition, *token)) {
            list.add_partition(&partition.topic, partition.number);
        }
        consumer.incremental_unassign(&list)
    }

    pub fn poll(&mut self, consumer: &BaseConsumer, timeout: Duration) -> Option<Polled> {
        ffi::poll(consumer, timeout, |event| match event {
            Event::Message(message) => Polled::Record(self.copy_record(&message)),
            Event::Error(error) => self.explain(error),
            Event::Rebalance { is_assign, partitions } => {
                let partitions = partitions.iter().map(|(topic, number)| self.partition(topic, *number)).collect();
                if is_assign { Polled::Assigned(partitions) } else { Polled::Revoked(partitions) }
            }
            Event::Log { syslog_level, text } => {
                match syslog_level {
                    // Errors also arrive as events, and are reported from there.
                    0..=3 => tracing::debug!(target: "librdkafka", "{text}"),
                    4 => tracing::warn!(target: "librdkafka", "{text}"),
                    _ => tracing::info!(target: "librdkafka", "{text}"),
                }
                Polled::Nothing
            }
            Event::Other => Polled::Nothing,
        })
    }

    fn explain(&mut self, ClientError { code, text, is_fatal, place }: ClientError) -> Polled {
        if is_fatal {
            return Polled::Broken(Failure::setup("kafka_client", format!("the Kafka client gave up: {text}")));
        }
        let Some((topic, number, offset)) = place.filter(|(_, number, _)| *number >= 0) else {
            return Polled::Trouble(classify(code, &text));
        };
        let partition = self.partition(&topic, number);
        let is_truncation = text.contains(&Code::LogTruncation.to_string()) || text.contains("truncation");
        let halt = match code {
            Code::PartitionEOF => return Polled::End { partition, offset },
            Code::AutoOffsetReset | Code::LogTruncation if is_truncation => Some(HaltReason::LogTruncated),
            Code::BadMessage | Code::BadCompression | Code::InvalidMessage | Code::NotImplemented => {
                Some(HaltReason::CorruptBatch)
            }
            // librdkafka may go on past what it could not read, so any other error restarts the partition.
            _ => None,
        };
        Polled::Interrupted {
            partition,
            halt: halt.map(|reason| Halt::new(reason, &text)),
            cause: classify(code, &text),
        }
    }

    fn partition(&mut self, topic: &str, number: i32) -> PartitionId {
        PartitionId { topic: self.topic(topic.as_bytes()), number }
    }

    fn topic(&mut self, name: &[u8]) -> Arc<str> {
        if let Some(known) = self.topics.iter().find(|topic| topic.as_bytes() == name) {
            return known.clone();
        }
        let topic: Arc<str> = String::from_utf8_lossy(name).into();
        self.topics.push(topic.clone());
        topic
    }

    fn copy_record(&mut self, message: &Message<'_>) -> Record {
        let header = |(name, value): &(&[u8], Option<&[u8]>)| Header {
            name: self.copy(name),
            value: value.map(|value| self.copy(value)),
        };
        Record {
            headers: message.headers.iter().map(header).collect(),
            topic: self.topic(message.topic),
            partition: message.partition,
            offset: message.offset,
            leader_epoch: message.leader_epoch,
            timestamp: message.timestamp,
            key: message.key.map(|key| self.copy(key)),
            value: message.value.map(|value| self.copy(value)),
        }
    }

    fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if bytes.len() > BLOCK_BYTES / 8 {
            return Bytes::copy_from_slice(bytes);
        }
        if self.block.capacity() < bytes.len() {
            self.block = BytesMut::with_capacity(BLOCK_BYTES);
        }
        self.block.extend_from_slice(bytes);
        self.block.split().freeze()
    }
}

fn is_cooperative(consumer: &BaseConsumer) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

fn offsets<'a>(fetches: impl Iterator<Item = &'a Fetch>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for Fetch { partition, from, .. } in fetches {
        list.add_partition_offset(&partition.topic, partition.number, Offset::Offset(from.offset))?;
        if let Some(leader_epoch) = from.leader_epoch {
            ffi::set_last_leader_epoch(&mut list, leader_epoch);
        }
    }
    Ok(list)
}
