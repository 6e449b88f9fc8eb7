//! How far behind a sink is, why, and what to do about it.

mod diagnosis;
#[cfg(test)]
mod diagnosis_tests;
mod lag;
mod meter;
mod observer;
mod replica;
mod report;

pub use lag::Lag;
pub use meter::{Marker, Meter};
pub use observer::{Observer, in_time};
pub use replica::{Activity, PartitionReport, Replica, ReplicaReport, TimeShares, Trouble};
pub use report::{PartitionRow, SinkReport, duration};
