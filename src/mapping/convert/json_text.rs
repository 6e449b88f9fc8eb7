//! Writes any value as JSON: numbers with all their digits, times in ISO 8601, bytes in base64.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;

use super::{Result, append, calendar, expected};
use crate::decode::Value;

pub fn write(value: &Value<'_>, out: &mut Vec<u8>) -> Result {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(flag) => append(out, flag),
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Number(text) | Value::Json(text) => out.extend_from_slice(text.as_bytes()),
        Value::Text(text) | Value::Bits(text) => string(text, out)?,
        Value::Bytes(bytes) => append(out, format_args!("\"{}\"", Base64Display::new(bytes, &STANDARD))),
        Value::Array(items) => list(*b"[,]", items, out, write)?,
        Value::Object(fields) => list(*b"{,}", fields, out, |(name, value), out| {
            string(name, out)?;
            out.push(b':');
            write(value, out)
        })?,
        _ => {
            let time = calendar::Iso::of(value).ok_or_else(|| expected("JSON", value))?;
            append(out, format_args!("\"{time}\""));
        }
    }
    Ok(())
}

fn string(text: &str, out: &mut Vec<u8>) -> Result {
    serde_json::to_writer(out, text).map_err(|error| error.to_string())
}

pub fn list<T>(
    [open, separator, close]: [u8; 3],
    items: &[T],
    out: &mut Vec<u8>,
    mut write_item: impl FnMut(&T, &mut Vec<u8>) -> Result,
) -> Result {
    out.push(open);
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(separator));
        write_item(item, out)?;
    }
    out.push(close);
    Ok(())
}
