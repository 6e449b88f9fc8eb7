//! Days and nanoseconds to and from the calendar, for years far beyond jiff's 9999, and their text.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, date};

use crate::decode::Value;

pub const NANOS_PER_MICRO: i128 = 1_000;
pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

pub const UNIX_EPOCH: Date = date(1970, 1, 1);
/// The calendar repeats itself after 400 years.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;

/// Days since 1970-01-01, or `None` if there is no such date. The year before 1 is 0.
pub fn days_since_epoch(year: i64, month: i8, day: i8) -> Option<i64> {
    let in_first_cycle = Date::new(year.rem_euclid(CYCLE_YEARS) as i16, month, day).ok()?;
    Some(in_first_cycle.duration_since(UNIX_EPOCH).as_hours() / 24 + year.div_euclid(CYCLE_YEARS) * CYCLE_DAYS)
}

fn year_month_day(days: i128) -> (i128, i8, i8) {
    let (cycles, days) = (days.div_euclid(CYCLE_DAYS.into()), days.rem_euclid(CYCLE_DAYS.into()) as i64);
    let date = UNIX_EPOCH.saturating_add(SignedDuration::from_hours(days * 24));
    (i128::from(date.year()) + cycles * i128::from(CYCLE_YEARS), date.month(), date.day())
}

/// ISO 8601 text, with years before 1 as Postgres writes them.
#[derive(Debug, Clone, Copy)]
pub enum Iso {
    Date {
        days: i64,
    },
    /// A time of day, or a length of time.
    Clock {
        nanos: i128,
    },
    Timestamp {
        nanos: i128,
        utc: bool,
    },
}

impl Iso {
    pub fn of(value: &Value<'_>) -> Option<Self> {
        match *value {
            Value::Date(days) => Some(Self::Date { days }),
            Value::Time(nanos) => Some(Self::Clock { nanos }),
            Value::Instant(nanos) => Some(Self::Timestamp { nanos, utc: true }),
            Value::LocalDateTime(nanos) => Some(Self::Timestamp { nanos, utc: false }),
            _ => None,
        }
    }
}

impl fmt::Display for Iso {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Date { days } => write_dated(formatter, days.into(), format_args!("")),
            Self::Clock { nanos } => write_clock(formatter, nanos),
            Self::Timestamp { nanos, utc } => {
                let (clock, zone) =
                    (Self::Clock { nanos: nanos.rem_euclid(NANOS_PER_DAY) }, if utc { "Z" } else { "" });
                write_dated(formatter, nanos.div_euclid(NANOS_PER_DAY), format_args!("T{clock}{zone}"))
            }
        }
    }
}

fn write_dated(formatter: &mut fmt::Formatter<'_>, days: i128, time: fmt::Arguments<'_>) -> fmt::Result {
    let (year, month, day) = year_month_day(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    write!(formatter, "{year:04}-{month:02}-{day:02}{time}{era}")
}

fn write_clock(formatter: &mut fmt::Formatter<'_>, nanos: i128) -> fmt::Result {
    let sign = if nanos < 0 { "-" } else { "" };
    let (seconds, fraction) = ((nanos / NANOS_PER_SECOND).abs(), (nanos % NANOS_PER_SECOND).abs());
    write!(formatter, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    match fraction {
        0 => Ok(()),
        _ if fraction % 1_000_000 == 0 => write!(formatter, ".{:03}", fraction / 1_000_000),
        _ if fraction % 1_000 == 0 => write!(formatter, ".{:06}", fraction / 1_000),
        _ => write!(formatter, ".{fraction:09}"),
    }
}
