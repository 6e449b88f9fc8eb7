//! Ranges and multiranges. Each bound is read by the rules of its own type and written afresh.

use std::borrow::Cow;

use super::literal::{Item, quoted, read_item};
use super::{ColumnType, Form, Result, Rules, expected};
use crate::decode::Value;

const RANGE: &str = "a range in a string, such as [1,10)";
const MULTIRANGE: &str = "a multirange in a string, such as {[1,3),[5,7)}";
const EMPTY: &str = "empty";

pub fn range(value: &Value<'_>, bound: &ColumnType, rules: &Rules, out: &mut Vec<u8>) -> Result {
    let Value::Text(text) = value else { return Err(expected(RANGE, value)) };
    match copy_range(text.trim_ascii(), bound, rules, out)? {
        "" => Ok(()),
        _ => Err(malformed(RANGE)),
    }
}

pub fn multirange(value: &Value<'_>, bound: &ColumnType, rules: &Rules, out: &mut Vec<u8>) -> Result {
    let Value::Text(text) = value else { return Err(expected(MULTIRANGE, value)) };
    let inside = text.trim_ascii().strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    let mut rest = inside.ok_or_else(|| malformed(MULTIRANGE))?.trim_ascii();
    out.push(b'{');
    while !rest.is_empty() {
        rest = copy_range(rest, bound, rules, out)?.trim_ascii_start();
        if !rest.is_empty() {
            rest = rest.strip_prefix(',').ok_or_else(|| malformed(MULTIRANGE))?.trim_ascii_start();
            out.push(b',');
        }
    }
    out.push(b'}');
    Ok(())
}

/// Writes the range at the start of `text`, and returns what follows it.
fn copy_range<'a>(text: &'a str, bound: &ColumnType, rules: &Rules, out: &mut Vec<u8>) -> Result<&'a str> {
    if let Some((_, rest)) = text.split_at_checked(EMPTY.len()).filter(|(word, _)| word.eq_ignore_ascii_case(EMPTY)) {
        out.extend_from_slice(EMPTY.as_bytes());
        return Ok(rest);
    }
    let (lower, upper, closing) = split_bounds(text).ok_or_else(|| malformed(RANGE))?;
    out.extend(text.bytes().next());
    write_bound(lower, bound, rules, out)?;
    out.push(b',');
    write_bound(upper, bound, rules, out)?;
    out.extend(closing.bytes().next());
    Ok(&closing[1..])
}

/// The two bounds, and the text from the closing bracket on.
fn split_bounds(text: &str) -> Option<(Item, Item, &str)> {
    const ENDS: &[char] = &[',', ']', ')'];
    let (lower, rest) = read_item(text.strip_prefix(['[', '('])?, ENDS)?;
    let (upper, rest) = read_item(rest.strip_prefix(',')?, ENDS)?;
    (!rest.starts_with(',')).then_some((lower, upper, rest))
}

fn write_bound(item: Item, bound: &ColumnType, rules: &Rules, out: &mut Vec<u8>) -> Result {
    if item.is_bare && item.text.is_empty() {
        return Ok(());
    }
    quoted(out, |out| bound.write(&Value::Text(Cow::Owned(item.text)), rules, Form::Text, out))
}

fn malformed(what: &str) -> String {
    format!("expected {what}, found another kind of string")
}
