//! From a record's bytes to an event: the format gives a tree of values, and the envelope finds the row in it.

mod binary;
mod decimal;
mod decoder;
mod envelope;
mod event;
pub mod json;
mod key;
mod literal;
mod path;
#[cfg(test)]
mod tests;
mod unavailable;
mod value;

pub use binary::{from_base64, unscaled_decimal, variable_scale_decimal};
pub use decimal::Decimal;
pub use decoder::Decoder;
pub use envelope::debezium_infinity;
pub use event::{Event, Kind};
pub use value::{Field, Value};
