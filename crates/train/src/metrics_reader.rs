//! Reading `metrics.jsonl`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use crate::Metrics;

/// A line takes about 300 bytes.
const MAX_LINE_BYTES: u64 = 1 << 16;

/// The epochs of a run.
#[derive(Debug, Default)]
pub struct MetricsHistory {
    /// In order, with `step` and `positions` summed over the stages.
    pub epochs: Vec<Metrics>,
    /// `None` if every line holds metrics.
    pub format_error: Option<MetricsFormatError>,
}

/// Lines of `metrics.jsonl` that were skipped.
#[derive(Debug, thiserror::Error)]
#[error("line {first_line} does not hold the metrics that `train` writes ({line_count} such in all)")]
pub struct MetricsFormatError {
    first_line: u64,
    line_count: u64,
}

impl MetricsHistory {
    /// Reads the file at `path`. A run that is in progress may be within its last line, which is then ignored.
    ///
    /// # Errors
    ///
    /// If `path` cannot be read.
    pub fn read(path: &Path) -> io::Result<Self> {
        let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        let mut history = Self::default();
        for line_number in 1.. {
            line.clear();
            let byte_count = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            let is_terminated = line.ends_with(b"\n") || reader.skip_until(b'\n')? > 0;
            let text = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&line);
            match serde_json::from_slice(text) {
                _ if byte_count == 0 => break,
                Ok(metrics) => history.epochs.push(metrics),
                Err(error) if text.trim_ascii().is_empty() || error.is_eof() && !is_terminated => {}
                Err(_) => {
                    let first_error = MetricsFormatError { first_line: line_number, line_count: 0 };
                    history.format_error.get_or_insert(first_error).line_count += 1;
                }
            }
        }
        accumulate_stages(&mut history.epochs);
        Ok(history)
    }
}

/// A stage that does not continue a checkpoint restarts all counters, the epoch among them.
fn accumulate_stages(epochs: &mut [Metrics]) {
    let (mut offsets, mut totals, mut previous) = ([0; 2], [0; 2], None);
    for metrics in epochs {
        if previous.is_some_and(|(stage, epoch)| metrics.stage != stage && metrics.epoch <= epoch) {
            offsets = totals;
        }
        metrics.step = metrics.step.saturating_add(offsets[0]);
        metrics.positions = metrics.positions.saturating_add(offsets[1]);
        (totals, previous) = ([metrics.step, metrics.positions], Some((metrics.stage, metrics.epoch)));
    }
}
