//! Postgres. No other module knows SQL.

mod apply;
mod catalog;
mod commit;
mod connect;
mod create_table;
mod dead_letters;
mod errors;
mod generations;
mod graves;
mod grow;
mod locks;
mod migrate;
mod new_keys;
mod offsets;
mod one_by_one;
mod params;
mod plans;
mod rank;
mod rebuild;
mod refusal;
mod rehearse;
mod repair;
mod replicas;
mod sql;
mod statements;
mod survey;
mod transaction;

use std::sync::Arc;

pub use apply::Stop;
pub use commit::{Advance, Commit, Committed};
pub use create_table::create_table;
pub use errors::{TIMEOUT, WRITE_CONFLICT};
pub use migrate::migration_script;
pub use offsets::{StoredOffset, StoredOffsets};
pub use one_by_one::{Effect, StoredRow};
pub use rebuild::{Build, Comparison, TableComparison};
pub use rehearse::Rehearsal;
pub use repair::plan_moves;
pub use survey::{Lack, Server, Writer};

use crate::config::{PostgresConfig, SinkConfig};
use crate::failure::Failure;

/// The process's pool of connections. Waiters are served in turn, so sinks share it fairly.
#[derive(Clone)]
pub struct Store {
    pool: connect::Pool,
    /// Quoted for SQL.
    schema: Arc<str>,
    config: Arc<PostgresConfig>,
}

impl Store {
    /// Connects on first use.
    pub fn new(config: &PostgresConfig) -> Result<Self, Failure> {
        Ok(Self {
            pool: connect::pool(config)?,
            schema: sql::ident(&config.schema).into(),
            config: config.clone().into(),
        })
    }
}

/// One generation of one sink: the owner of offsets, dead letters and tables.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SinkId {
    pub name: String,
    pub generation: i32,
}

impl SinkId {
    pub fn of(config: &SinkConfig) -> Self {
        Self { name: config.name.clone(), generation: config.generation }
    }
}
