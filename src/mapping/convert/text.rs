//! Text, which is never cut to fit.

use super::{Result, Rules, append, calendar, json_text};
use crate::config::Nul;
use crate::decode::Value;

#[derive(Debug, Clone, Copy)]
pub enum Limit {
    None,
    Characters(usize),
    /// Characters, not counting the blanks at the end, which mean nothing in `char(n)`.
    Padded(usize),
    Bytes(usize),
}

impl Limit {
    fn check(self, text: &[u8]) -> Result {
        let characters = |text: &[u8]| text.iter().filter(|byte| **byte & 0xc0 != 0x80).count();
        let blanks = || text.iter().rev().take_while(|byte| **byte == b' ').count();
        let (length, limit, unit) = match self {
            Self::Characters(limit) if text.len() > limit => (characters(text), limit, "characters"),
            Self::Padded(limit) => (characters(text) - blanks(), limit, "characters"),
            Self::Bytes(limit) => (text.len(), limit, "bytes"),
            _ => return Ok(()),
        };
        if length <= limit {
            return Ok(());
        }
        Err(format!("the text has {length} {unit}, but the column holds {limit}; widen the column"))
    }
}

pub fn write(value: &Value<'_>, limit: Limit, rules: &Rules, out: &mut Vec<u8>) -> Result {
    let start = out.len();
    match value {
        Value::Text(text) | Value::Bits(text) => append_without_nul(text, rules, out)?,
        Value::Bytes(bytes) => {
            let text = str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8 text; make the column bytea")?;
            append_without_nul(text, rules, out)?;
        }
        _ => match calendar::Iso::of(value) {
            Some(time) => append(out, time),
            None => json_text::write(value, out)?,
        },
    }
    limit.check(&out[start..])
}

fn append_without_nul(mut text: &str, rules: &Rules, out: &mut Vec<u8>) -> Result {
    while let Some(nul) = memchr::memchr(0, text.as_bytes()) {
        out.extend_from_slice(&text.as_bytes()[..nul]);
        out.extend_from_slice(nul_replacement(rules)?.as_bytes());
        text = &text[nul + 1..];
    }
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

pub fn nul_replacement(rules: &Rules) -> Result<&'static str> {
    match rules.nul {
        _ if rules.exact => Err("a key or version cannot hold U+0000, which Postgres cannot store".into()),
        Nul::Reject => {
            Err("the text holds U+0000, which Postgres cannot store; set `nul` to \"strip\" or \"replace\"".into())
        }
        Nul::Strip => Ok(""),
        Nul::Replace => Ok("\u{fffd}"),
    }
}
