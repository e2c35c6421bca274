//! Finding the data files in a directory.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::Format;

/// Text with these extensions may be data, or notes and tables that were stored beside it.
const GENERIC_EXTENSIONS: [&str; 7] = ["txt", "text", "md", "csv", "tsv", "jsonl", "ndjson"];
const MAX_NAMES_IN_WARNING: usize = 5;

/// The visible contents of a directory and its subdirectories.
#[derive(Default)]
pub(super) struct Listing {
    /// Sorted by name, so that a run does not depend on the file system.
    pub(super) data_files: Vec<PathBuf>,
    pub(super) other_files: Vec<PathBuf>,
    run_outputs: Vec<PathBuf>,
}

impl Listing {
    /// With a `format`, files of any extension count as data.
    pub(super) fn read(directory: &Path, format: Option<Format>) -> io::Result<Self> {
        let mut listing = Self::default();
        let walk = WalkDir::new(directory).follow_links(true);
        let mut entries = walk
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."));
        // A run may have been given the directory of its own data to write to.
        let has_run_outputs = is_run_directory(directory);
        while let Some(entry) = entries.next().transpose()? {
            let file_type = entry.file_type();
            let is_run_output = match entry.depth() {
                0 => continue,
                1 if has_run_outputs && is_run_output(&entry.file_name().to_string_lossy()) => true,
                _ => file_type.is_dir() && is_run_directory(entry.path()),
            };
            if is_run_output {
                listing.run_outputs.push(entry.into_path());
                if file_type.is_dir() {
                    entries.skip_current_dir();
                }
            } else if file_type.is_file() && format.or(Format::from_path(entry.path())).is_some() {
                listing.data_files.push(entry.into_path());
            } else if !file_type.is_dir() {
                listing.other_files.push(entry.into_path());
            }
        }
        Ok(listing)
    }

    /// A line for each kind of entry that was skipped.
    pub(super) fn describe_skipped(&self) -> Vec<String> {
        [("files that are not data", &self.other_files), ("the output of training runs", &self.run_outputs)]
            .into_iter()
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(kind, paths)| {
                let shown = paths.iter().take(MAX_NAMES_IN_WARNING);
                let names: Vec<_> = shown.map(|path| path.display().to_string()).collect();
                let rest = match paths.len() - names.len() {
                    0 => String::new(),
                    count => format!(" and {count} more"),
                };
                format!("skipped {kind}: {}{rest}", names.join(", "))
            })
            .collect()
    }
}

pub(super) fn has_generic_extension(path: &Path) -> bool {
    crate::format::has_inner_extension(path, &GENERIC_EXTENSIONS)
}

/// A run's exported net and metrics have the extensions of data formats.
fn is_run_directory(directory: &Path) -> bool {
    let contains = |name| directory.join(name).exists();
    contains("config.toml") && [".lock", "metrics.jsonl", "last.safetensors"].into_iter().any(contains)
}

fn is_run_output(name: &str) -> bool {
    ["config.toml", "metrics.jsonl", "checkpoints", "abandoned"].contains(&name)
        || name.starts_with("last.")
        || name.starts_with("events.out.")
}
