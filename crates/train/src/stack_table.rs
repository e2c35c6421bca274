//! Counting a stack table from data.

use std::path::{Path, PathBuf};

use nnue_data::{Dataset, strip_source_settings};
use nnue_features::compute_raw_stack_index;
use nnue_model::Model;

use crate::recipe::format_stack_table;
use crate::{Error, RecipeError, Stage};

impl Stage {
    /// Sets `stack-table` from `stack-table-data`, if only the latter is set.
    ///
    /// # Errors
    ///
    /// If the model is invalid, the data cannot be read, or no stack has `stack-table-min` entries.
    pub fn count_stack_table(&mut self) -> Result<(), Error> {
        self.count_stack_table_for(None)
    }

    /// As [`count_stack_table`](Self::count_stack_table), unless the stage keeps the keys, and so the table, of `weights`.
    pub(crate) fn count_stack_table_for(&mut self, weights: Option<&Model>) -> Result<(), Error> {
        let (Some(path), None) = (&self.stacks.stack_table_data, &self.stacks.stack_table) else {
            return Ok(());
        };
        let selector = self.build_model(weights)?.network_spec().stack_selector.clone();
        if weights.is_some_and(|weights| weights.network_spec().stack_selector.keys() == selector.keys()) {
            return Ok(());
        }
        let dataset = Dataset::open_as([find_data(path, &self.data.data)], self.data.format)?;
        let counts =
            dataset.count_by_key(selector.raw_count(), |position| compute_raw_stack_index(&selector, position))?;
        let min_count = self.stacks.stack_table_min;
        let selector = selector.with_table_from_counts(&counts, min_count).map_err(|error| RecipeError::Value {
            key: "stack-table-min".to_owned(),
            actual: min_count.to_string(),
            problem: format!("{error}, in {}", dataset.names()),
        })?;
        self.stacks.stack_table = Some(format_stack_table(&selector));
        Ok(())
    }
}

/// `path` if it exists. Otherwise, as in nnue-pytorch, its part below the current directory is also tried below
/// each directory that contains a training file.
fn find_data(path: &Path, training_paths: &[PathBuf]) -> PathBuf {
    let current_directory = std::env::current_dir().unwrap_or_default();
    let relative_path = path.strip_prefix(current_directory).unwrap_or(path);
    let directories = training_paths.iter().flat_map(|training_path| training_path.ancestors());
    let mut candidates =
        [path.to_owned()].into_iter().chain(directories.map(|directory| directory.join(relative_path)));
    candidates.find(|candidate| strip_source_settings(candidate).exists()).unwrap_or_else(|| path.to_owned())
}
