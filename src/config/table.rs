//! A `[[table]]` block: how records become changes to one table.

use super::{Retention, Source};

#[derive(Debug, Clone, PartialEq)]
pub struct TableConfig {
    pub name: TableName,
    /// The columns of a unique index; the primary key when `None`.
    pub key: Option<Vec<String>>,
    pub version: Version,
    pub ties: Ties,
    pub mode: Mode,
    pub nulls: Nulls,
    pub when: Vec<Condition>,
    /// Empty when only tombstones and the envelope delete.
    pub delete_when: Vec<Condition>,
    pub deletes: Deletes,
    pub remember_deletes: Retention,
    pub exclude: Vec<String>,
    pub unknown_fields: UnknownFields,
    pub nul: Nul,
    /// Whether other sinks may write this table too.
    pub shared: bool,
    pub columns: Vec<ColumnConfig>,
}

/// A table's name as Postgres stores it: unquoted parts are folded to lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Version {
    /// Compared left to right.
    Columns(Vec<String>),
    /// The later record in the partition wins. Also stands for "no version" in append mode.
    Log,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    Keep,
    Replace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Replace,
    Patch,
    Append,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    Write,
    Keep,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deletes {
    Hard,
    Ignore,
    Soft { column: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    Ignore,
    Reject,
}

/// What to do with U+0000, which Postgres cannot store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Nul {
    #[default]
    Reject,
    Strip,
    Replace,
}

/// Holds when the source equals any of the values.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub source: Source,
    pub any_of: Vec<Literal>,
}

/// A value written in a sink file.
#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Bool(bool),
    /// Exact, in JSON's syntax.
    Number(String),
    Text(String),
    /// An array or a table, as JSON text.
    Json(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct ColumnConfig {
    pub name: String,
    pub feed: Feed,
    pub hints: Hints,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Feed {
    /// The entry has hints only, so the field is found by name.
    ByName,
    From(Source),
    Constant(Literal),
}

/// What a record does not say about its own value.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Hints {
    pub unit: Option<TimeUnit>,
    pub format: Option<String>,
    pub timezone: Option<jiff::tz::TimeZone>,
    pub scale: Option<i32>,
    /// Whether a string holds JSON. `None` leaves it to the envelope.
    pub parse: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}
