//! One model for the values of every format. It borrows from the record wherever it can.

use std::borrow::Cow;

pub type Fields<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// An exact decimal in JSON's syntax, so that no digit is lost to a float.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970-01-01.
    Date(i64),
    /// Nanoseconds since midnight, or a length of time.
    Time(i128),
    /// Nanoseconds since 1970-01-01T00:00Z.
    Instant(i128),
    /// Nanoseconds since 1970-01-01T00:00 on a clock with no zone.
    LocalDateTime(i128),
    /// Valid JSON text, left unopened: a nested object or array, or a string that its schema calls JSON.
    Json(Cow<'a, str>),
    Array(Vec<Value<'a>>),
    Object(Fields<'a>),
}
