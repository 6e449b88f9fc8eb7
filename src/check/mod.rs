//! Judges what `pgratchet check` has seen: facts in, findings out. No I/O.

mod records;
mod setup;

pub use records::{clock, trial, unfed_columns};
pub use setup::{foreign_keys, missing_privilege, needed_privileges, offset_version, rivals, server};

use crate::failure::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Fault,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    pub level: Level,
    /// A short fixed code.
    pub code: &'static str,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(code: &'static str, message: impl Into<String>) -> Self {
        Self { level: Level::Ok, code, message: message.into(), fix: None }
    }

    pub fn warning(code: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Warning, code, message: message.into(), fix: Some(fix.into()) }
    }

    pub fn fault(code: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Fault, ..Self::warning(code, message, fix) }
    }

    /// A fault from one of our own messages, which give their remedy after a semicolon.
    pub fn explained(code: &'static str, text: &str, usual_fix: &str) -> Self {
        let (message, fix) = text.split_once("; ").unwrap_or((text, usual_fix));
        Self::fault(code, message, fix)
    }
}

impl From<Failure> for Finding {
    fn from(failure: Failure) -> Self {
        let usual_fix = match failure.reason {
            "kafka_unavailable" => "start Kafka, or correct kafka.bootstrap_servers and [kafka.properties]",
            "registry_unavailable" => "start the registry, or correct schema_registry.url",
            "postgres_unavailable" => "start Postgres, or correct postgres.url",
            _ => "check again once that has passed",
        };
        let finding = Self::explained(failure.reason, &failure.message, usual_fix);
        // Meeting a busy sink on a row says nothing against the set-up.
        let is_contention = matches!(failure.reason, "gave_way" | "lock_timeout" | crate::store::WRITE_CONFLICT);
        if is_contention { Self { level: Level::Warning, ..finding } } else { finding }
    }
}
