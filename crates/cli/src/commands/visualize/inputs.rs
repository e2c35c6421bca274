//! The runs and the nets among the arguments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nnue_plot::Run;
use nnue_train::{MetricsHistory, RunFolder};

use crate::curves::build_curves;

/// Reads the runs. The nets are large, and so only named.
pub(super) fn load_runs_and_list_nets(files: &[PathBuf]) -> Result<(Vec<Run>, Vec<PathBuf>)> {
    let (mut runs, mut nets) = (Vec::new(), Vec::new());
    for path in files {
        if path.is_dir() {
            let metrics = path.join(RunFolder::METRICS);
            // The run of a headerless net has no .nnue, so its checkpoint is drawn.
            let net = Some(path.join(RunFolder::LAST_NET))
                .filter(|net| net.exists())
                .unwrap_or(path.join(RunFolder::LAST_CHECKPOINT));
            ensure!(
                metrics.exists() || net.exists(),
                "{}: expected the directory of a run, with {} or {}",
                path.display(),
                RunFolder::METRICS,
                RunFolder::LAST_NET
            );
            // A run that was stopped in its first epoch has a net, but no metrics.
            if !net.exists() || metrics.metadata().is_ok_and(|file| file.len() > 0) {
                runs.push(read_run(&metrics, path)?);
            }
            nets.extend(net.exists().then_some(net));
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")) {
            runs.push(read_run(path, path)?);
        } else {
            nets.push(path.clone());
        }
    }
    Ok((runs, nets))
}

fn read_run(path: &Path, name: &Path) -> Result<Run> {
    let read = || -> Result<Run> {
        let MetricsHistory { epochs, format_error } = MetricsHistory::read(path)?;
        format_error.map_or(Ok(()), Err)?;
        ensure!(!epochs.is_empty(), "no epoch has ended yet");
        Ok(build_curves(name, &epochs))
    };
    read().with_context(|| path.display().to_string())
}
