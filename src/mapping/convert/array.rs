//! Arrays, as literals whose elements obey the rules of their own type.

use std::borrow::Cow;

use super::column_type::{Class, oid};
use super::json_text::list;
use super::literal::{quoted, read_item};
use super::{ColumnType, Form, Result, Rules, expected};
use crate::decode::{Value, json};

const MAX_DIMENSIONS: usize = 6;

pub fn write(value: &Value<'_>, element: &ColumnType, rules: &Rules, out: &mut Vec<u8>) -> Result {
    match value {
        Value::Array(items) => dimension(items, element, rules, 1, out),
        Value::Json(text) if text.starts_with('[') => write(&value.borrowed().opened(), element, rules, out),
        Value::Text(text) if text.trim_ascii_start().starts_with('{') => {
            let Some((items, "")) = parse_literal(text.trim_ascii(), delimiter(element), 1) else {
                return Err("the string is not a Postgres array literal; send a JSON array".into());
            };
            // In a literal, an element of a JSON type is JSON text.
            dimension(&items, element, &Rules { parse_json: true, ..rules.clone() }, 1, out)
        }
        Value::Text(text) if rules.parse_json => match json::open(text) {
            Ok(Value::Array(items)) => dimension(&items, element, rules, 1, out),
            _ => Err(expected("an array", value)),
        },
        _ => Err(expected("an array", value)),
    }
}

fn dimension(items: &[Value<'_>], element: &ColumnType, rules: &Rules, depth: usize, out: &mut Vec<u8>) -> Result {
    if depth > MAX_DIMENSIONS {
        return Err(format!("a Postgres array has at most {MAX_DIMENSIONS} dimensions; make the column jsonb"));
    }
    let nests = !matches!(element.class, Class::Json | Class::Jsonb | Class::Array(_));
    let write_item = |item: &Value<'_>, out: &mut Vec<u8>| match item {
        Value::Null => {
            out.extend_from_slice(b"NULL");
            Ok(())
        }
        Value::Array(inner) if nests => dimension(inner, element, rules, depth + 1, out),
        _ => quoted(out, |out| element.write(item, rules, Form::Text, out)),
    };
    list([b'{', delimiter(element), b'}'], items, out, |item, out| match item {
        Value::Json(text) if nests && text.starts_with('[') => write_item(&item.borrowed().opened(), out),
        _ => write_item(item, out),
    })
}

fn delimiter(element: &ColumnType) -> u8 {
    if element.oid == oid::BOX { b';' } else { b',' }
}

/// The items between one pair of braces, and the text after them.
fn parse_literal(text: &str, delimiter: u8, depth: usize) -> Option<(Vec<Value<'static>>, &str)> {
    let mut rest = text.strip_prefix('{').filter(|_| depth <= MAX_DIMENSIONS)?.trim_ascii_start();
    let mut items = Vec::new();
    while !rest.starts_with('}') {
        if !items.is_empty() {
            rest = rest.strip_prefix(char::from(delimiter))?.trim_ascii_start();
        }
        let (item, after) = match rest.starts_with('{') {
            true => parse_literal(rest, delimiter, depth + 1).map(|(inner, after)| (Value::Array(inner), after))?,
            false => parse_element(rest, delimiter)?,
        };
        items.push(item);
        rest = after.trim_ascii_start();
    }
    Some((items, &rest[1..]))
}

fn parse_element(text: &str, delimiter: u8) -> Option<(Value<'static>, &str)> {
    let (mut item, rest) = read_item(text, &[delimiter.into(), '{', '}'])?;
    // White space before the delimiter is not the element's, unless it is escaped.
    let written = &text[..text.len() - rest.len()];
    let trimmed = written.trim_ascii_end();
    let escapes = trimmed.bytes().rev().take_while(|byte| *byte == b'\\').count();
    item.text.truncate(item.text.len().saturating_sub((written.len() - trimmed.len()).saturating_sub(escapes % 2)));
    match item.is_bare {
        true if item.text.is_empty() => None,
        true if item.text.eq_ignore_ascii_case("null") => Some((Value::Null, rest)),
        _ => Some((Value::Text(Cow::Owned(item.text)), rest)),
    }
}
