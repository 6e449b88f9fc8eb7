//! Keeps PostgreSQL tables in step with Kafka topics: by version, exactly once.
//!
//! This library is the inside of the `pgratchet` binary, and [`main`] is all of its interface.
//! `docs/architecture.md` follows a record through the modules.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod backoff;
mod batch;
mod check;
mod cli;
mod config;
mod decode;
mod failure;
mod fault;
mod infer;
mod letter;
mod mapping;
mod rebuild;
mod record;
mod record_file;
mod registry;
mod reset;
mod sink;
mod source;
mod status;
mod store;
mod telemetry;

pub use cli::main;
