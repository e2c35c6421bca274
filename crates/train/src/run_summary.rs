//! Finding runs, and summarizing them from their recipes, metrics and checkpoint headers.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use toml::Value as Toml;

use crate::checkpoint::read_summary;
use crate::run_files::{CONFIG, LAST_CHECKPOINT, METRICS};
use crate::{Metrics, MetricsHistory, Provenance, Recipe, RunFolder, State};

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    /// Its newest checkpoint has all epochs of the last stage.
    Finished,
    /// It is in progress, or was stopped.
    Unfinished,
    /// One of its files cannot be read in full.
    Damaged,
}

/// What a run's small files say about it. No tensor is read, so no checksum is verified.
#[derive(Debug)]
pub struct RunSummary {
    /// The run directory.
    pub path: PathBuf,
    /// How far the run has come.
    pub status: RunStatus,
    /// For each file that cannot be read in full, its name and the error.
    pub errors: Vec<String>,
    /// The intact lines of its metrics, with `step` and `positions` summed over the stages.
    pub epochs: Vec<Metrics>,
    /// That of its newest checkpoint.
    pub provenance: Option<Provenance>,
    /// `None` if the recipe cannot be read.
    pub stage_count: Option<usize>,
    /// Each key with its value in each stage, or one value if the stages agree; empty without a recipe.
    settings: Vec<(String, Vec<Option<Toml>>)>,
}

/// A recipe key whose values differ between runs.
#[derive(Debug)]
pub struct DifferingSetting<'a> {
    /// The key.
    pub key: &'a str,
    /// For each run, its value in each stage, or one value if its stages agree, or none if it has no recipe.
    pub values: Vec<&'a [Option<Toml>]>,
}

impl RunSummary {
    /// Reads what can be read of the run in `directory`.
    pub fn read(directory: &Path) -> Self {
        let mut errors = Vec::new();
        let history = read_optional_file(&directory.join(METRICS), MetricsHistory::read, &mut errors);
        let MetricsHistory { epochs, format_error } = history.unwrap_or_default();
        errors.extend(format_error.map(|error| format!("{METRICS}: {error}")));
        let recipe = read_optional_file(&directory.join(CONFIG), read_recipe, &mut errors);
        let checkpoint_path = RunFolder::find_newest_checkpoint(directory);
        let header = checkpoint_path.and_then(|path| read_optional_file(&path, read_summary, &mut errors));
        let (state, provenance) = header.unwrap_or_default();
        if recipe.is_none() && errors.is_empty() && (state.is_some() || !epochs.is_empty()) {
            errors.push(format!("{CONFIG}: the file is missing"));
        }
        let status = match recipe.as_ref().zip(state) {
            _ if !errors.is_empty() => RunStatus::Damaged,
            Some((recipe, state)) if is_finished(recipe, &state) => RunStatus::Finished,
            _ => RunStatus::Unfinished,
        };
        let mut settings = recipe.as_ref().map(Recipe::list_setting_values).unwrap_or_default();
        for (_, values) in &mut settings {
            if values.iter().all(|value| *value == values[0]) {
                values.truncate(1);
            }
        }
        let stage_count = recipe.map(|recipe| recipe.stages.len());
        Self { path: directory.to_owned(), status, errors, epochs, provenance, stage_count, settings }
    }

    /// The epochs of the latest stage that has any. Other stages may have another net, loss or data.
    fn get_latest_stage(&self) -> &[Metrics] {
        self.epochs.chunk_by(|a, b| a.stage == b.stage).next_back().unwrap_or_default()
    }

    /// The last epoch of the latest stage that has a validation loss.
    pub fn find_last_validation(&self) -> Option<&Metrics> {
        self.get_latest_stage().iter().rfind(|metrics| metrics.val_loss.is_some())
    }

    /// The median of the positions per second over the epochs of the latest stage.
    pub fn compute_median_speed(&self) -> Option<f64> {
        let mut speeds: Vec<_> = self.get_latest_stage().iter().map(|metrics| metrics.positions_per_second).collect();
        speeds.sort_by(f64::total_cmp);
        speeds.get(speeds.len() / 2).copied()
    }

    /// The keys on which the readable recipes of `runs` do not all agree, in the order of a recipe.
    pub fn list_differing_settings(runs: &[Self]) -> Vec<DifferingSetting<'_>> {
        let Some(reference) = runs.iter().find(|run| !run.settings.is_empty()) else {
            return Vec::new();
        };
        let mut differences = Vec::new();
        for (index, (key, reference_values)) in reference.settings.iter().enumerate() {
            let values = runs.iter().map(|run| run.settings.get(index).map_or(&[][..], |(_, values)| values));
            if values.clone().any(|values| !values.is_empty() && values != reference_values) {
                differences.push(DifferingSetting { key, values: values.collect() });
            }
        }
        differences
    }
}

fn is_finished(recipe: &Recipe, state: &State) -> bool {
    matches!(recipe.stages.get(state.stage..), Some([last]) if state.epochs >= last.data.max_epochs)
}

/// `None` if the file is absent, or if reading it fails, which is then added to `errors`.
fn read_optional_file<T, E: Display>(
    path: &Path,
    read: impl FnOnce(&Path) -> Result<T, E>,
    errors: &mut Vec<String>,
) -> Option<T> {
    let result = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        // Opening a named pipe could block.
        Ok(metadata) if !metadata.is_file() => Err("expected a file, found a directory, pipe or device".to_owned()),
        _ => read(path).map_err(|error| error.to_string()),
    };
    let file_name = path.file_name().unwrap_or_default().display();
    result.map_err(|error| errors.push(format!("{file_name}: {error}"))).ok()
}

fn read_recipe(path: &Path) -> Result<Recipe, Box<dyn std::error::Error>> {
    let text = io::read_to_string(io::Read::take(nnue_data::open_text(path)?, Recipe::MAX_FILE_BYTES))?;
    Ok(Recipe::default().with_toml(&text, path.parent().unwrap_or(path))?)
}

/// The run directories at or below each of `roots`, each once, sorted within a root. Hidden directories and those
/// within a run are not searched. `report_error` is given each directory that cannot be listed.
pub fn find_run_directories(roots: &[PathBuf], mut report_error: impl FnMut(&Path, io::Error)) -> Vec<PathBuf> {
    let (mut runs, mut visited) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = roots.iter().rev().cloned().collect();
    while let Some(directory) = pending.pop() {
        // Symbolic links can form a cycle.
        if directory.canonicalize().is_ok_and(|canonical| !visited.insert(canonical)) {
            continue;
        }
        if [METRICS, LAST_CHECKPOINT].iter().any(|name| directory.join(name).exists()) {
            runs.push(directory);
            continue;
        }
        match list_subdirectories(&directory) {
            Ok(subdirectories) => pending.extend(subdirectories.into_iter().rev()),
            Err(error) => report_error(&directory, error),
        }
    }
    runs
}

fn list_subdirectories(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().is_dir() {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
