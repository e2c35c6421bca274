//! A data file that a command writes, and its report.

use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use nnue_data::{Compression, ConversionLosses, Entry, Format, Writer};
use serde_json::{Value, json};

use crate::output::{self, Output};
use crate::progress::print_diagnostic;
use crate::{failure, stop};

/// The format that `explicit` or else the extension of `path` names.
pub(crate) fn resolve_output_format(path: &Path, explicit: Option<Format>) -> Result<Format> {
    match explicit.or(Format::from_path(path)) {
        Some(format) if format.is_writable() => Ok(format),
        Some(format) => Err(failure::usage(nnue_data::WriteError::ReadOnly(format))),
        None => Err(failure::usage(format!(
            "the extension of {} names no format; use .binpack, .bin, .plain, .bf, .txt, .vf, .marlin or .fen, or pass --output-format",
            path.display()
        ))),
    }
}

/// An item of `outputs` in a JSON report.
pub(crate) fn describe_output(path: &Path, format: Format, position_count: u64, losses: &ConversionLosses) -> Value {
    let losses: serde_json::Map<_, _> = losses.iter().map(|(loss, count)| (loss.name().into(), count.into())).collect();
    json!({"path": path.to_string_lossy(), "format": format.name(), "positions": position_count, "losses": losses})
}

/// A file that is being written. Nothing appears at its path until it is finished and committed.
pub(crate) struct OutputFile {
    writer: Writer<AtomicWriteFile>,
    output: Output,
    format: Format,
    /// It includes the entries that the format cannot hold.
    entry_count: u64,
    max_position_count: u64,
}

impl OutputFile {
    pub(crate) fn create(output: Output, format: Format, max_position_count: u64) -> Result<Self> {
        let writer = Writer::new(output.create()?, format, Compression::from_path(output.path()))?;
        Ok(Self { writer, output, format, entry_count: 0, max_position_count })
    }

    fn get_position_count(&self) -> u64 {
        self.entry_count - self.writer.skipped_count()
    }

    pub(super) fn is_full(&self) -> bool {
        self.get_position_count() == self.max_position_count
    }

    /// Writes as many of `entries` as the limit allows.
    pub(crate) fn write(&mut self, mut entries: &[Entry]) -> Result<()> {
        stop::check()?;
        while !entries.is_empty() && !self.is_full() {
            let count = (self.max_position_count - self.get_position_count()).min(entries.len() as u64);
            let (head, tail) = entries.split_at(count as usize);
            self.writer.write(head).with_context(|| output::format_write_error(self.output.path()))?;
            (self.entry_count, entries) = (self.entry_count + count, tail);
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<FinishedFile> {
        let position_count = self.get_position_count();
        let Self { writer, output, format, .. } = self;
        let (file, losses) = writer.finish_into_output().with_context(|| output::format_write_error(output.path()))?;
        Ok(FinishedFile { file, output, format, position_count, losses })
    }
}

pub(crate) struct FinishedFile {
    file: AtomicWriteFile,
    output: Output,
    pub(crate) format: Format,
    pub(crate) position_count: u64,
    pub(crate) losses: ConversionLosses,
}

impl FinishedFile {
    pub(crate) fn path(&self) -> &Path {
        self.output.path()
    }

    /// Says what the format could not keep.
    pub(crate) fn print_losses(&self) {
        if self.losses.iter().next().is_some() {
            print_diagnostic(format!("{} cannot keep everything:", self.format));
        }
        for (loss, count) in self.losses.iter() {
            print_diagnostic(format!("  {count} positions {}", loss.description()));
        }
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.file.commit().with_context(|| output::format_write_error(self.output.path()))
    }
}
