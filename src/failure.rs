//! What can go wrong that is not a record's own fault, and so never makes a dead letter.

/// Something kept work from being done. The message says what, where, and what to do, and is safe to log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: Class,
    /// A short fixed code, for metric labels.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Goes away by itself: retry for ever.
    Passing,
    /// Needs a person: halt, and try again on a timer.
    Setup,
}

impl Failure {
    pub fn passing(reason: &'static str, message: impl Into<String>) -> Self {
        Self { class: Class::Passing, reason, message: message.into() }
    }

    pub fn setup(reason: &'static str, message: impl Into<String>) -> Self {
        Self { class: Class::Setup, reason, message: message.into() }
    }

    pub fn is_passing(&self) -> bool {
        self.class == Class::Passing
    }

    /// Whether a config file is at fault, and not the world.
    pub fn is_bad_config(&self) -> bool {
        self.reason.ends_with("_config")
    }
}

/// Runs CPU-bound or blocking work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Failure::setup("internal", "a worker thread stopped unexpectedly; please report this as a bug"))
}

/// Why one partition stands still while the others go on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Halt {
    pub reason: HaltReason,
    pub message: String,
    /// The first offset that a truncated log has lost, where the broker has told. It is not stored.
    pub diverges_at: Option<i64>,
}

impl Halt {
    pub fn new(reason: HaltReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), diverges_at: None }
    }

    pub fn source_truncated() -> Self {
        let message = "the source table was truncated, which has no order against other partitions; empty the table \
                       yourself if you want that, and set truncates = \"skip\"";
        Self::new(HaltReason::SourceTruncated, message)
    }
}

impl From<&Halt> for Failure {
    fn from(halt: &Halt) -> Self {
        Self::setup(halt.reason.code(), &halt.message)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HaltReason {
    OffsetExpired,
    OffsetMissing,
    TopicRecreated,
    ClusterChanged,
    LogTruncated,
    CorruptBatch,
    DeadLetterBreaker,
    SourceTruncated,
    NoTablePartition,
    ColumnNotFed,
}

/// What ends a halt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cure {
    /// The evidence is gone once the partition stops, so the halt is stored until a command lifts it.
    Command,
    /// Every claim compares the stored offset with the log anew.
    MatchingLog,
    /// The next record is tried again on a timer.
    Retry,
}

impl HaltReason {
    const ALL: [Self; 10] = [
        Self::OffsetExpired,
        Self::OffsetMissing,
        Self::TopicRecreated,
        Self::ClusterChanged,
        Self::LogTruncated,
        Self::CorruptBatch,
        Self::DeadLetterBreaker,
        Self::SourceTruncated,
        Self::NoTablePartition,
        Self::ColumnNotFed,
    ];

    pub fn code(self) -> &'static str {
        match self {
            Self::OffsetExpired => "offset_expired",
            Self::OffsetMissing => "offset_missing",
            Self::TopicRecreated => "topic_recreated",
            Self::ClusterChanged => "cluster_changed",
            Self::LogTruncated => "log_truncated",
            Self::CorruptBatch => "corrupt_batch",
            Self::DeadLetterBreaker => "dead_letter_breaker",
            Self::SourceTruncated => "source_truncated",
            Self::NoTablePartition => "no_table_partition",
            Self::ColumnNotFed => "column_not_fed",
        }
    }

    pub fn from_code(code: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.code() == code)
    }

    pub fn cure(self) -> Cure {
        match self {
            Self::LogTruncated | Self::CorruptBatch | Self::DeadLetterBreaker | Self::OffsetMissing => Cure::Command,
            Self::OffsetExpired | Self::TopicRecreated | Self::ClusterChanged => Cure::MatchingLog,
            Self::SourceTruncated | Self::NoTablePartition | Self::ColumnNotFed => Cure::Retry,
        }
    }
}
