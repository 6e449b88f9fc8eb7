//! Table names, written as in SQL.

use std::fmt;
use std::str::FromStr;

use super::error::Checked;
use super::field::Field;

/// Postgres cuts a longer name short without an error.
pub const MAX_NAME_BYTES: usize = 63;
const TOO_LONG: &str = "longer than the 63 bytes that Postgres keeps of a name; shorten it";

/// The key words that Postgres takes as a table's name only in quotes.
const RESERVED_WORDS: &str = "all analyse analyze and any array as asc asymmetric authorization binary both case cast \
    check collate collation column concurrently constraint create cross current_catalog current_date current_role \
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end except \
    false fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull join \
    lateral leading left like limit localtime localtimestamp natural not notnull null offset on only or order outer \
    overlaps placing primary references returning right select session_user similar some symmetric system_user table \
    tablesample then to trailing true union unique user using variadic verbose when where window with";

/// A table's name as Postgres stores it: unquoted parts are folded to lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

const MALFORMED: &str =
    r#"not a table's name; write it as in SQL: "sales.orders", or '"Order Lines"' for spaces and symbols"#;

impl FromStr for TableName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, rest) = identifier(text)?;
        if rest.is_empty() {
            return Ok(Self { schema: None, table: first });
        }
        match identifier(rest.strip_prefix('.').ok_or(MALFORMED)?)? {
            (table, "") => Ok(Self { schema: Some(first), table }),
            _ => Err(MALFORMED),
        }
    }
}

/// A name that is taken as written, with no quotes and no folding.
pub(super) fn read_identifier(field: Field<'_>) -> Checked<String> {
    Some(field.text()?).filter(|name| name.len() <= MAX_NAME_BYTES).ok_or_else(|| field.error(TOO_LONG))
}

/// The leading identifier, and the text after it.
fn identifier(text: &str) -> Result<(String, &str), &'static str> {
    let text = text.trim_start();
    let (name, rest) = text.strip_prefix('"').map_or_else(|| bare(text), quoted).ok_or(MALFORMED)?;
    match name.len() {
        0 => Err(MALFORMED),
        1..=MAX_NAME_BYTES => Ok((name, rest.trim_start())),
        _ => Err(TOO_LONG),
    }
}

fn bare(text: &str) -> Option<(String, &str)> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_$".contains(c) || !(c.is_ascii() || c.is_whitespace());
    let (name, rest) = text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()));
    (!name.starts_with(|c: char| c.is_ascii_digit() || c == '$')).then(|| (name.to_ascii_lowercase(), rest))
}

fn quoted(mut text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, rest) = text.split_once('"')?;
        name.push_str(part);
        let Some(rest) = rest.strip_prefix('"') else { return Some((name, rest)) };
        name.push('"');
        text = rest;
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(formatter, "{}.", spell(schema))?;
        }
        formatter.write_str(&spell(&self.table))
    }
}

/// A name as SQL takes it, in quotes only where it needs them.
pub fn spell(name: &str) -> String {
    let survives_bare = bare(name).is_some_and(|(folded, _)| folded == name);
    if survives_bare && !RESERVED_WORDS.split(' ').any(|word| word == name) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}
