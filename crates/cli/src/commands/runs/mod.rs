//! `nnue-cli runs`.

mod settings;
mod table;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nnue_plot::Figure;
use nnue_train::{DifferingSetting, RunSummary, find_run_directories};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use crate::curves::build_curves;
use crate::field::escape_control_characters;
use crate::output::Output;
use crate::progress::print_diagnostic;
use crate::{failure, stop};

/// Compare training runs: their final losses, their speed and the settings that differ
///
/// It reads only recipes, metrics and the headers of checkpoints, so runs may be in progress.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli runs runs
  nnue-cli runs runs/001 sweep --chart losses.svg")]
pub(crate) struct Args {
    /// Run directories, or directories with runs at any depth
    #[arg(required = true, value_name = "DIRECTORY")]
    directories: Vec<PathBuf>,
    /// Draw the training and validation losses in this .svg file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Replace the chart if it exists
    #[arg(long, requires = "chart")]
    overwrite: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chart = args.chart.as_deref().map(|path| reserve_chart(path, args.overwrite)).transpose()?;
    for directory in &args.directories {
        directory.read_dir().with_context(|| format!("cannot list {}", directory.display()))?;
    }
    let warn = |path: &Path, message: &str| {
        print_diagnostic(escape_control_characters(&format!("warning: {}: {message}", path.display())));
    };
    let directories = find_run_directories(&args.directories, |path, error| warn(path, &error.to_string()));
    ensure!(!directories.is_empty(), "there is no run: expected a directory with metrics.jsonl or last.safetensors");
    let runs: Vec<_> = directories.par_iter().map(|directory| RunSummary::read(directory)).collect();
    stop::check()?;
    for run in &runs {
        run.errors.iter().for_each(|error| warn(&run.path, error));
    }
    if let Some(chart) = chart {
        let drawn_runs = runs.iter().filter(|run| !run.epochs.is_empty());
        let curves: Vec<_> = drawn_runs.map(|run| build_curves(&run.path, &run.epochs)).collect();
        chart.replace(|file| file.write_all(Figure::compare_runs(&curves).svg().as_bytes()))?;
    }
    let settings = RunSummary::list_differing_settings(&runs);
    let text = match args.json {
        true => format!("{:#}\n", build_json(&runs, &settings)),
        false => table::format_table(&runs, &settings),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn reserve_chart(path: &Path, overwrite: bool) -> Result<Output> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
        return Err(failure::usage(format_args!("--chart {}: expected a name that ends in .svg", path.display())));
    }
    Output::reserve(path, overwrite, None::<&Path>)
}

fn build_json(runs: &[RunSummary], settings: &[DifferingSetting<'_>]) -> Value {
    let describe_run = |(index, run): (usize, &RunSummary)| {
        let (last_epoch, validation) = (run.epochs.last(), run.find_last_validation());
        let values = settings.iter().filter_map(|setting| match setting.values[index] {
            [] => None,
            [value] => Some((setting.key.to_owned(), json!(value))),
            stage_values => Some((setting.key.to_owned(), json!({"stages": stage_values}))),
        });
        json!({
            "path": run.path.to_string_lossy(),
            "status": run.status,
            "errors": run.errors,
            "stage": last_epoch.map(|metrics| metrics.stage),
            "stages": run.stage_count,
            "steps": last_epoch.map(|metrics| metrics.step),
            "positions": last_epoch.map(|metrics| metrics.positions),
            "train_loss": last_epoch.map(|metrics| metrics.train_loss),
            "val_loss": validation.and_then(|metrics| metrics.val_loss),
            "val_data": validation.and_then(|metrics| metrics.val_data),
            "positions_per_second": run.compute_median_speed(),
            "provenance": run.provenance,
            "settings": Map::from_iter(values),
        })
    };
    json!({"runs": Vec::from_iter(runs.iter().enumerate().map(describe_run))})
}
