//! A running sink: a pure state machine, the loop that drives it, and the tasks that do its I/O.

mod claim;
mod hazard;
mod job;
mod machine;
#[cfg(test)]
mod machine_tests;
mod monitor;
mod partition;
mod presence;
mod relay;
mod reload;
mod runner;
mod shared;
mod status;
mod supervisor;
mod throttle;
mod timer;
mod writer;

pub use hazard::Inspection;
pub use presence::Presence;
pub use reload::SinkFiles;
pub use shared::Sink;
pub use status::{SinkStatus, StatusBoard};
pub use supervisor::Supervisor;
