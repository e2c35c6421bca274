//! The lines of a report: a name, and a value in the second column.

use std::fmt::Display;

/// One line, with its line break.
pub(crate) fn format_field(name: &str, value: impl Display) -> String {
    format!("{name:<14}{value}\n")
}

/// Escapes control characters, for untrusted text that is printed to a terminal.
pub(crate) fn escape_control_characters(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() { c.escape_default().to_string() } else { c.into() }
    };
    text.chars().map(escape).collect()
}
