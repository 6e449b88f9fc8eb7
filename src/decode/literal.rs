//! Values written in a sink file: as constants, and as the other side of a condition.

use std::borrow::Cow;

use super::{Decimal, Value};
use crate::config::Literal;

impl<'a> From<&'a Literal> for Value<'a> {
    fn from(literal: &'a Literal) -> Self {
        match literal {
            Literal::Bool(flag) => Self::Bool(*flag),
            Literal::Number(text) => text.parse().map_or(Self::Number(Cow::Borrowed(text)), Self::Int),
            Literal::Text(text) => Self::Text(Cow::Borrowed(text)),
            Literal::Json(text) => Self::Json(Cow::Borrowed(text)),
        }
    }
}

impl Value<'_> {
    /// A text also matches a number or a boolean spelled alike, because headers are all text.
    pub fn matches(&self, literal: &Literal) -> bool {
        match (self, literal) {
            (Self::Text(text), Literal::Text(wanted) | Literal::Number(wanted)) => text == wanted,
            (Self::Text(text), Literal::Bool(wanted)) => text.parse() == Ok(*wanted),
            _ => same(self.borrowed(), Value::from(literal)),
        }
    }
}

/// Goes no deeper than `wanted`, which comes from the sink file.
fn same(found: Value<'_>, wanted: Value<'_>) -> bool {
    match (found.opened(), wanted.opened()) {
        (Value::Int(found), Value::Int(wanted)) => found == wanted,
        (found @ (Value::Int(_) | Value::Number(_)), wanted @ (Value::Int(_) | Value::Number(_))) => {
            decimal(&found, &mut itoa::Buffer::new()) == decimal(&wanted, &mut itoa::Buffer::new())
        }
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.into_iter().zip(wanted).all(|(found, wanted)| same(found, wanted))
        }
        (mut found @ Value::Object(_), Value::Object(wanted)) => {
            found.fields().len() == wanted.len()
                && wanted.into_iter().all(|(name, wanted)| found.take_field(&name).is_some_and(|it| same(it, wanted)))
        }
        (found, wanted) => found == wanted,
    }
}

fn decimal<'v>(value: &'v Value<'_>, buffer: &'v mut itoa::Buffer) -> Option<Decimal<'v>> {
    Decimal::parse(value.spelling(buffer)?.as_bytes())
}
