//! Logs, metrics and the HTTP routes that serve them.

mod events;
mod exporter;
mod http;
mod logs;
mod overview;
mod page;

pub use events::{FailureLog, SinkMetrics};
pub use exporter::Exporter;
pub use http::{Routes, serve};
pub use logs::{LogFormat, start_logging};
