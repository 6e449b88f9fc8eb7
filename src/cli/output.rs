//! Writes to the terminal. Text from records and servers must not be able to drive it.

use std::fmt::Display;
use std::io::Write;

use crate::failure::Failure;

/// Prints a command's answer. A reader that has gone, such as `head`, is no error.
pub fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{}", printable(&text.to_string()));
}

pub fn say_json(report: &impl serde::Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(report);
    json.map(say).map_err(|error| Failure::setup("internal", format!("could not write JSON: {error}")))
}

pub fn complain(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&text.to_string()));
}

/// Spells out every control character but the line feed.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && letter != '\n' {
            shown += &format!("\\u{:04x}", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(super::printable("ż\u{1b}[2J\r\n"), "ż\\u001b[2J\\u000d\n");
    }
}
