//! A sink file: which topics to read, and how.

use std::time::Duration;

use super::{KafkaProperties, TableConfig};

#[derive(Debug, Clone, PartialEq)]
pub struct SinkConfig {
    /// The file's stem.
    pub name: String,
    pub topics: Vec<String>,
    pub key_format: KeyFormat,
    pub envelope: Envelope,
    pub truncates: Truncates,
    pub start: Start,
    pub generation: i32,
    /// `group_id` or `pgratchet.NAME`, with `.gN` added from generation 2 on.
    pub group_id: String,
    pub kafka_properties: KafkaProperties,
    pub batch: BatchLimits,
    pub limits: RecordLimits,
    pub tables: Vec<TableConfig>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyFormat {
    String,
    Json,
    Int32,
    Int64,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Envelope {
    None,
    Connect,
    Debezium,
    CloudEvents,
}

/// What a Debezium truncate event does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Truncates {
    Halt,
    Skip,
}

/// Where to begin when Postgres holds no offset yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    At(jiff::Timestamp),
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchLimits {
    pub max_records: usize,
    pub max_bytes: usize,
    /// Connections that write disjoint sets of partitions side by side.
    pub writers: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordLimits {
    pub max_record_bytes: usize,
    pub max_depth: usize,
}

/// How long something is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    Forever,
    For(Duration),
}
