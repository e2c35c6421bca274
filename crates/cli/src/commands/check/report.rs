//! The report: lines that are printed as the checks proceed, or one JSON object at the end.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::field::format_field;

/// Ignores write errors, so that a closed pipe does not turn a failed check into exit code 0.
pub(super) struct Report {
    /// `None` if the report is text.
    json: Option<Value>,
}

impl Report {
    pub(super) fn new(is_json: bool) -> Self {
        // Not every check is made on every net.
        Self { json: is_json.then(|| json!({"evaluations": null, "quantization": null, "scale": null})) }
    }

    /// Prints a line, if the report is text.
    pub(super) fn print_field(&self, label: &str, text: impl Display) {
        if self.json.is_none() {
            let _ = io::stdout().write_all(format_field(label, text).as_bytes());
        }
    }

    /// Sets a key, if the report is JSON.
    pub(super) fn set_key(&mut self, key: &str, value: Value) {
        if let Some(object) = &mut self.json {
            object[key] = value;
        }
    }

    pub(super) fn finish(mut self, failures: &[String]) {
        self.print_field("result", if failures.is_empty() { "passed" } else { "FAILED" });
        self.set_key("passed", failures.is_empty().into());
        self.set_key("failures", failures.into());
        if let Some(object) = self.json {
            let _ = writeln!(io::stdout(), "{object:#}");
        }
    }
}
