//! The report of `serialize`.

use std::io;
use std::path::Path;

use nnue_format::{AnyArchitecture, Encoding};
use serde_json::{Value, json};

use crate::field::format_field;

/// Both formats of one report.
pub(super) struct Report {
    pub(super) text: String,
    pub(super) json: Value,
}

impl Report {
    /// For `--estimate-size`.
    pub(super) fn for_estimate(architecture: &AnyArchitecture, description_len: usize) -> Self {
        let size = architecture.raw_file_len() + description_len as u64;
        let note = match (architecture.describe_file().encoding, description_len) {
            (None, _) => "",
            (Some(Encoding::Raw), 1..) => "",
            (Some(Encoding::Raw), 0) => " and the description",
            (Some(Encoding::Leb128), 1..) => " before LEB128 compression",
            (Some(Encoding::Leb128), 0) => " and the description, before LEB128 compression",
        };
        let size_text = format_args!("{size} bytes ({:.1} MiB){note}", size as f64 / f64::from(1 << 20));
        Self {
            text: format_field("architecture", architecture) + &format_field("size", size_text),
            json: json!({"architecture": architecture.to_string(), "size": size}),
        }
    }

    /// The start of the report on the file at `path`, which has been written in `form`.
    pub(super) fn for_file(path: &Path, architecture: &AnyArchitecture, form: &str) -> io::Result<Self> {
        let size = path.metadata()?.len();
        let percent = 100.0 * size as f64 / architecture.raw_file_len() as f64;
        Ok(Self {
            text: format_field("wrote", path.display())
                + &format_field("architecture", architecture)
                + &format_field("size", format_args!("{size} bytes ({form}), {percent:.0}% of a raw net")),
            json: json!({
                "path": path.to_string_lossy(),
                "architecture": architecture.to_string(),
                "size": size,
                "format": form.to_lowercase(),
            }),
        })
    }

    pub(super) fn format(self, is_json: bool) -> String {
        if is_json { format!("{:#}\n", self.json) } else { self.text }
    }
}
