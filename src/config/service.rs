//! The service file: what every sink in a process shares.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use super::Secret;

/// librdkafka settings by name. Any value may be a credential.
pub type KafkaProperties = BTreeMap<String, Secret>;

#[derive(Debug, Clone, PartialEq)]
pub struct ServiceConfig {
    pub sinks_folder: PathBuf,
    pub kafka: KafkaConfig,
    pub postgres: PostgresConfig,
    pub http_listen: SocketAddr,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KafkaConfig {
    pub bootstrap_servers: String,
    pub mirror_offsets: bool,
    pub properties: KafkaProperties,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PostgresConfig {
    pub url: Secret,
    /// Where the service keeps its own state. Taken as written, case included.
    pub schema: String,
    pub max_connections: usize,
}
