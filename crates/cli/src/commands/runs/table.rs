//! The text format of the report.

use indicatif::HumanCount;
use nnue_train::{DifferingSetting, RunSummary, ValidationData};

use super::settings::build_setting_columns;
use crate::field::escape_control_characters;

const RESULT_HEADINGS: [&str; 6] = ["run", "status", "steps", "loss", "validation", "positions/s"];
/// The columns of `RESULT_HEADINGS` that hold numbers.
const RIGHT_ALIGNED_COLUMNS: std::ops::Range<usize> = 2..6;
/// A longer value is printed below the table.
const MAX_VALUE_CHARS: usize = 24;
const TRAINING_DATA_MARK: char = '*';

pub(super) fn format_table(runs: &[RunSummary], settings: &[DifferingSetting<'_>]) -> String {
    let mut headings = RESULT_HEADINGS.map(str::to_owned).to_vec();
    let mut rows: Vec<_> = runs.iter().map(|run| format_results(run).to_vec()).collect();
    let mut long_values: Vec<String> = Vec::new();
    for column in build_setting_columns(settings) {
        headings.push(column.heading);
        for (row, cell) in rows.iter_mut().zip(column.cells) {
            if cell.chars().count() <= MAX_VALUE_CHARS {
                row.push(cell);
                continue;
            }
            let index = long_values.iter().position(|value| *value == cell).unwrap_or_else(|| {
                long_values.push(cell);
                long_values.len() - 1
            });
            row.push(format!("[{}]", index + 1));
        }
    }
    rows.insert(0, headings);
    let mut footnotes: Vec<_> = (1..).zip(long_values).map(|(number, value)| format!("[{number}] {value}")).collect();
    if runs.iter().any(is_validated_on_training_data) {
        footnotes.push(format!("{TRAINING_DATA_MARK} on training data, which measures memorization"));
    }
    let separator = if footnotes.is_empty() { "" } else { "\n" };
    let footnotes: String = footnotes.iter().map(|footnote| escape_control_characters(footnote) + "\n").collect();
    align_columns(rows) + separator + &footnotes
}

fn is_validated_on_training_data(run: &RunSummary) -> bool {
    run.find_last_validation().is_some_and(|metrics| metrics.val_data == Some(ValidationData::Training))
}

fn format_results(run: &RunSummary) -> [String; RESULT_HEADINGS.len()] {
    let last_epoch = run.epochs.last();
    let mut status = format!("{:?}", run.status).to_lowercase();
    if let Some((metrics, stage_count @ 2..)) = last_epoch.zip(run.stage_count) {
        status += &format!(" {}/{stage_count}", metrics.stage.saturating_add(1));
    }
    let mark = String::from_iter(is_validated_on_training_data(run).then_some(TRAINING_DATA_MARK));
    [
        Some(run.path.display().to_string()),
        Some(status),
        last_epoch.map(|metrics| HumanCount(metrics.step).to_string()),
        last_epoch.map(|metrics| format!("{:.6}", metrics.train_loss)),
        run.find_last_validation().and_then(|metrics| metrics.val_loss).map(|loss| format!("{mark}{loss:.6}")),
        run.compute_median_speed().map(|speed| HumanCount(speed as u64).to_string()),
    ]
    .map(Option::unwrap_or_default)
}

/// An empty cell is printed as a dash.
fn align_columns(mut rows: Vec<Vec<String>>) -> String {
    let mut widths = vec![0; rows[0].len()];
    for row in &mut rows {
        for (cell, width) in row.iter_mut().zip(&mut widths) {
            *cell = if cell.is_empty() { "-".to_owned() } else { escape_control_characters(cell) };
            *width = cell.chars().count().max(*width);
        }
    }
    let pad_cell = |(index, (cell, &width)): (usize, (&String, &usize))| match RIGHT_ALIGNED_COLUMNS.contains(&index) {
        true => format!("{cell:>width$}  "),
        false => format!("{cell:width$}  "),
    };
    let format_row = |row: &Vec<String>| String::from_iter(row.iter().zip(&widths).enumerate().map(pad_cell));
    rows.iter().map(|row| format_row(row).trim_end().to_owned() + "\n").collect()
}
