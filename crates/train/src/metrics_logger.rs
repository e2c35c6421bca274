//! Per-epoch metrics: `metrics.jsonl` and the TensorBoard event file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Metrics, Recipe, RunFolder, State, tensorboard, write_atomically};

pub(crate) struct MetricsLogger {
    metrics: PathBuf,
    events: PathBuf,
    /// The initial records of `events`, held until the first epoch creates the file.
    pending_records: Vec<u8>,
    /// A stage that starts from weights counts from 0, but TensorBoard's steps must rise.
    step_offset: u64,
}

impl MetricsLogger {
    /// Drops the metrics of epochs that are not finished in `state`.
    pub(crate) fn open(directory: &RunFolder, recipe: &Recipe, state: &State) -> Result<Self, Error> {
        let metrics = directory.path().join(RunFolder::METRICS);
        let old = match fs::read_to_string(&metrics) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.map_err(Error::from_write(&metrics))?,
        };
        let is_finished = |line: &&str| {
            serde_json::from_str(line).is_ok_and(|line: Metrics| (line.stage, line.epoch) < (state.stage, state.epochs))
        };
        let kept: String = old.lines().filter(is_finished).flat_map(|line| [line, "\n"]).collect();
        if kept != old || !metrics.exists() {
            write_atomically(&metrics, |file| file.write_all(kept.as_bytes()))?;
        }

        let step_offset = recipe.count_earlier_steps(state.stage);
        let (name, pending_records) = tensorboard::encode_file_header(step_offset.saturating_add(state.steps + 1));
        Ok(Self { metrics, events: directory.path().join(name), pending_records, step_offset })
    }

    pub(crate) fn log_epoch(&mut self, metrics: &Metrics) -> Result<(), Error> {
        let line = serde_json::to_string(metrics).expect("metrics are plain data") + "\n";
        append(&self.metrics, line.as_bytes())?;
        let mut records = std::mem::take(&mut self.pending_records);
        let step = self.step_offset.saturating_add(metrics.step);
        records.extend(tensorboard::encode_scalars(metrics, step));
        append(&self.events, &records)
    }
}

/// In one write, so that `tail -f` works.
fn append(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(bytes)).map_err(Error::from_write(path))
}
