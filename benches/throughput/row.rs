//! An event's fields, from which its table and each of its encodings follow.

use std::borrow::Cow;
use std::fmt::{self, Display};

pub type Row = Vec<(Cow<'static, str>, Cell)>;

/// No text needs escaping in JSON.
#[derive(Clone)]
pub enum Cell {
    Uuid(String),
    Text(String),
    Flag(bool),
    Int(i32),
    Long(i64),
    Cents(i64),
    /// Since 1970.
    Millis(i64),
    Object(Row),
    List(Vec<Cell>),
}

impl Cell {
    pub fn column_type(&self) -> &'static str {
        match self {
            Self::Uuid(_) => "uuid",
            Self::Text(_) => "text",
            Self::Flag(_) => "boolean",
            Self::Int(_) => "integer",
            Self::Long(_) => "bigint",
            Self::Cents(_) => "numeric(12, 2)",
            Self::Millis(_) => "timestamptz",
            Self::Object(_) | Self::List(_) => "jsonb",
        }
    }
}

/// As JSON.
impl Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(text) | Self::Text(text) => write!(out, "\"{text}\""),
            Self::Flag(flag) => flag.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Long(number) => number.fmt(out),
            Self::Cents(cents) => write!(out, "{}.{:02}", cents / 100, cents % 100),
            Self::Millis(millis) => write!(out, "\"{}\"", jiff::Timestamp::from_millisecond(*millis).expect("a time")),
            Self::Object(row) => out.write_str(&json(row, Cell::to_string)),
            Self::List(items) => write!(out, "[{}]", items.iter().map(Cell::to_string).collect::<Vec<_>>().join(",")),
        }
    }
}

pub fn json(row: &Row, spell: impl Fn(&Cell) -> String) -> String {
    let mut text = String::with_capacity(512);
    for (name, cell) in row {
        text.extend([if text.is_empty() { "{\"" } else { ",\"" }, name, "\":", &spell(cell)]);
    }
    text + "}"
}
