//! The quoting inside Postgres's literals for arrays, ranges and `hstore`.

use super::Result;

/// Writes what `write` writes between double quotes, so that the server reads it as one item whatever it holds.
pub fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
    out.push(b'"');
    let start = out.len();
    write(out)?;
    if let Some(first) = memchr::memchr2(b'"', b'\\', &out[start..]) {
        for byte in out.split_off(start + first) {
            out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            out.push(byte);
        }
    }
    out.push(b'"');
    Ok(())
}

/// An item of a literal, with its quotes and escapes taken off.
pub struct Item {
    pub text: String,
    /// Whether it had neither quotes nor escapes. Only then can it be `NULL` or a missing bound.
    pub is_bare: bool,
}

/// Reads up to the first of `ends` outside quotes, and returns the rest from there. `None` if there is no such end.
pub fn read_item<'a>(text: &'a str, ends: &[char]) -> Option<(Item, &'a str)> {
    let mut item = Item { text: String::new(), is_bare: true };
    let mut in_quotes = false;
    let mut characters = text.char_indices().peekable();
    loop {
        let (at, character) = characters.next()?;
        item.is_bare &= !matches!(character, '"' | '\\');
        match character {
            '\\' => item.text.push(characters.next()?.1),
            '"' if in_quotes && characters.next_if(|(_, next)| *next == '"').is_some() => item.text.push('"'),
            '"' => in_quotes = !in_quotes,
            _ if !in_quotes && ends.contains(&character) => return Some((item, &text[at..])),
            _ => item.text.push(character),
        }
    }
}
