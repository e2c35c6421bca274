//! The table's columns for the settings that differ.

use std::collections::HashMap;
use std::path::Path;

use nnue_train::DifferingSetting;
use toml::Value as Toml;

/// More keys than this that always change together, as those of two kinds of nets do, share one column.
const MAX_SEPARATE_KEYS: usize = 4;

/// A heading, and a cell for each run.
pub(super) struct SettingColumn {
    pub(super) heading: String,
    pub(super) cells: Vec<String>,
}

pub(super) fn build_setting_columns(settings: &[DifferingSetting<'_>]) -> Vec<SettingColumn> {
    let current_directory = std::env::current_dir().unwrap_or_default();
    let mut groups: Vec<(Vec<usize>, Vec<SettingColumn>)> = Vec::new();
    for setting in settings {
        let cells = setting.values.iter().map(|values| format_stage_values(values, &current_directory));
        let column = SettingColumn { heading: setting.key.to_owned(), cells: cells.collect() };
        let partition = partition_runs(&column.cells);
        match groups.iter_mut().find(|(other, _)| *other == partition) {
            Some((_, columns)) => columns.push(column),
            None => groups.push((partition, vec![column])),
        }
    }
    let groups = groups.into_iter().map(|(_, columns)| columns);
    groups
        .flat_map(|columns| if columns.len() > MAX_SEPARATE_KEYS { vec![merge_columns(&columns)] } else { columns })
        .collect()
}

/// For each run, the index of the first run with the same cell.
fn partition_runs(cells: &[String]) -> Vec<usize> {
    let mut first_indices = HashMap::new();
    cells.iter().enumerate().map(|(index, cell)| *first_indices.entry(cell).or_insert(index)).collect()
}

const UNSET: &str = "unset";

fn merge_columns(columns: &[SettingColumn]) -> SettingColumn {
    let merge_cells = |index: usize| {
        let set_columns = columns.iter().filter(|column| !["", UNSET].contains(&&*column.cells[index]));
        Vec::from_iter(set_columns.map(|column| format!("{}={}", column.heading, column.cells[index]))).join(" ")
    };
    SettingColumn {
        heading: format!("{}+{}", columns[0].heading, columns.len() - 1),
        cells: (0..columns[0].cells.len()).map(merge_cells).collect(),
    }
}

fn format_stage_values(values: &[Option<Toml>], current_directory: &Path) -> String {
    let format_stage =
        |value: &Option<Toml>| value.as_ref().map_or(UNSET.into(), |v| format_value(v, current_directory));
    Vec::from_iter(values.iter().map(format_stage)).join(" > ")
}

/// As on a command line, with paths relative to `current_directory` where they lie below it.
fn format_value(value: &Toml, current_directory: &Path) -> String {
    match value {
        Toml::String(text) => match Path::new(text).strip_prefix(current_directory) {
            Ok(relative_path) if relative_path != "" => relative_path.display().to_string(),
            _ => text.clone(),
        },
        Toml::Array(items) if items.is_empty() => UNSET.to_owned(),
        Toml::Array(items) => Vec::from_iter(items.iter().map(|item| format_value(item, current_directory))).join(","),
        _ => value.to_string(),
    }
}
