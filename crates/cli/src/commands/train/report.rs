//! The console output of `train`.

use std::io::{self, Write};
use std::path::Path;

use indicatif::HumanCount;
use nnue_data::ScoreUnit;
use nnue_format::Preset;
use nnue_train::{
    Event, Metrics, MetricsHistory, RunFolder, SourceReport, StopReason, TrainingResult, ValidationData,
    get_layout_description_path,
};
use nnue_uci::NetSlot;
use serde_json::json;

use crate::progress::{Progress, print_diagnostic};
use crate::{failure, nets};

/// Shows a run's events on stderr.
#[derive(Default)]
pub(super) struct Reporter {
    progress: Option<Progress>,
    has_printed_filters: bool,
    /// The minimum and maximum number of passes over any training file.
    pass_range: (f64, f64),
}

impl Reporter {
    pub(super) fn handle_event(&mut self, event: Event<'_>) {
        match event {
            Event::Warning(text) => self.print_line(&format!("note: {text}")),
            Event::StageStarted { stage, stages, model, device, data, steps } => {
                *self = Self::default();
                if stages > 1 {
                    print_diagnostic(format_args!("Stage    {stage} (number {} of {stages})", stage + 1));
                }
                let spec = model.feature_names();
                print_diagnostic(format_args!("Network  {model}, trained as {spec}"));
                // A wrong `--arch` should show before the run, not after it.
                if let Some(engines) = nnue_check::format_engines(&model.architecture().describe_file()) {
                    print_diagnostic(format_args!("Engine   {engines}; --arch selects another"));
                }
                print_diagnostic(format_args!("Data     {data}\nDevice   {device}"));
                self.progress = Some(Progress::new("training", "steps", Some(steps)));
            }
            Event::SourcesSurveyed(sources) => self.print_line(&format_source_table(sources)),
            Event::ValidationLoaded { position_count, overlap_count } => {
                self.print_line(&format_validation_size(position_count, overlap_count));
            }
            Event::StartingLossMeasured { loss, validation_data } => {
                let data = match validation_data {
                    Some(ValidationData::Files | ValidationData::HeldOut) => "the validation data",
                    Some(ValidationData::Training) => "training data",
                    None => "the first training batch",
                };
                self.print_line(&format!("Starting loss {loss:.6} on {data}"));
            }
            Event::PassesCounted(passes) => {
                let passes = passes.iter().copied();
                self.pass_range = (passes.clone().fold(f64::INFINITY, f64::min), passes.fold(0.0, f64::max));
            }
            Event::Stepped { loss } => {
                if let Some(progress) = &self.progress {
                    let loss = loss.map(|loss| format!("loss {loss:.6}"));
                    progress.set_message(loss.unwrap_or_default());
                    progress.advance(1);
                }
            }
            Event::EpochEnded { metrics, filters } => {
                if !std::mem::replace(&mut self.has_printed_filters, true) {
                    self.print_line(&format!("Filters  {filters}"));
                }
                self.print_line(&format!("{}  {}", format_epoch(metrics), format_passes(self.pass_range)));
                if let Some(counts) = metrics.position_counts {
                    let [decoded, kept, unique] = [counts.decoded, counts.kept, counts.unique].map(HumanCount);
                    self.print_line(&format!(
                        "           positions: {decoded} decoded, {kept} kept, about {unique} unique"
                    ));
                }
            }
        }
    }

    fn print_line(&self, text: &str) {
        match &self.progress {
            Some(progress) => progress.print_line(text),
            None => print_diagnostic(text),
        }
    }
}

/// The fraction of a file's entries that the filters keep.
pub(super) fn compute_pass_rate(source: &SourceReport<'_>) -> f64 {
    source.survey.counts.kept() as f64 / source.survey.counts.seen().max(1) as f64
}

fn format_source_table(sources: &[SourceReport<'_>]) -> String {
    let describe_unit = |source: &SourceReport<'_>| match source.file.description.score_unit {
        ScoreUnit::Internal => ScoreUnit::Internal.to_string(),
        unit => format!("{unit} x {:.2}", source.file.score_scale),
    };
    let unit_width = sources.iter().map(|source| describe_unit(source).len()).max().unwrap_or(0);
    let mut table = format!("          share  pass rate  {:unit_width$}  file", "scores");
    for source in sources {
        table += &format!(
            "\n        {:6.1}%  {:8.1}%  {:unit_width$}  {}",
            100.0 * source.survey.batch_fraction,
            100.0 * compute_pass_rate(source),
            describe_unit(source),
            source.file.name,
        );
        if !source.file.description.has_results {
            table += " (no results: trained on its scores alone)";
        }
    }
    table
}

fn format_validation_size(position_count: u64, overlap_count: u64) -> String {
    let size = format!("Validation on {} positions", HumanCount(position_count));
    match (position_count, overlap_count) {
        (0, _) => "note: the validation data has no usable position, so there is no validation loss".to_owned(),
        (_, 0) => size,
        _ => format!("{size}, without {} that training games have too", HumanCount(overlap_count)),
    }
}

/// Two significant digits at least, since an epoch may be a tiny part of the data.
pub(super) fn format_pass_count(passes: f64) -> String {
    let decimals = (1.0 - passes.log10().floor()).clamp(2.0, 6.0) as usize;
    format!("{passes:.decimals$}")
}

fn format_passes((min_passes, max_passes): (f64, f64)) -> String {
    let [min_text, max_text] = [min_passes, max_passes].map(format_pass_count);
    match min_text == max_text {
        true => format!("{max_text} passes"),
        false => format!("{min_text} to {max_text} passes"),
    }
}

fn format_epoch(metrics: &Metrics) -> String {
    let validation = metrics.val_loss.map(|loss| match metrics.val_data {
        Some(ValidationData::Training) => {
            format!("  validation {loss:.6} (on training data: measures memorization)")
        }
        _ => format!("  validation {loss:.6}"),
    });
    format!(
        "epoch {:>3}  loss {:.6}{}  lr {:.2e}  {} positions/s",
        metrics.epoch,
        metrics.train_loss,
        validation.unwrap_or_default(),
        metrics.lr,
        HumanCount(metrics.positions_per_second as u64),
    )
}

/// Prints the results. A run that stopped early exits with that code even if stdout is closed, as
/// it is after SIGHUP.
pub(super) fn finish_run(result: &TrainingResult, directory: &RunFolder, is_json: bool) -> anyhow::Result<()> {
    let printed = if is_json { print_json(result, directory) } else { print_results(result, directory) };
    match result.stop_reason {
        StopReason::Finished => Ok(printed?),
        _ => Err(failure::stopped(format_args!("the checkpoint is {}", directory.last_checkpoint().display()))),
    }
}

fn print_json(result: &TrainingResult, directory: &RunFolder) -> io::Result<()> {
    let report = json!({
        "directory": directory.path().to_string_lossy(),
        "net": directory.last_net(&result.model).to_string_lossy(),
        "checkpoint": directory.last_checkpoint().to_string_lossy(),
        "stop_reason": match result.stop_reason {
            StopReason::Finished => "finished",
            StopReason::TimeLimit => "time-limit",
            StopReason::Interrupted => "interrupted",
        },
        "clamped": nets::describe_clamped(&result.clamped),
        "metrics": MetricsHistory::read(&directory.path().join(RunFolder::METRICS))?.epochs.last(),
    });
    writeln!(io::stdout(), "{report:#}")
}

/// `path` as one argument of a shell command, which need not be UTF-8.
fn quote_path(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = path.as_os_str().as_encoded_bytes();
    // Otherwise it would be parsed as a flag.
    let prefix: &[u8] = if bytes.starts_with(b"-") { b"./" } else { b"" };
    if cfg!(windows) {
        // Only double quotes work in both cmd and PowerShell, and a Windows path has none.
        let is_plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || br"\/:._-".contains(byte));
        let quote: &[u8] = if is_plain { b"" } else { b"\"" };
        return Ok([quote, prefix, bytes, quote].concat());
    }
    Ok(shlex::bytes::try_quote(&[prefix, bytes].concat()).map_err(io::Error::other)?.into_owned())
}

/// Says on stdout where the results are, and what to do with them.
fn print_results(result: &TrainingResult, directory: &RunFolder) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let (net, checkpoint) = (directory.last_net(&result.model), directory.last_checkpoint());
    writeln!(stdout, "Net         {}", net.display())?;
    writeln!(stdout, "Checkpoint  {}", checkpoint.display())?;
    writeln!(stdout, "Clamped     {}", nets::format_clamped(&result.clamped))?;
    let stopped = match result.stop_reason {
        StopReason::Finished => None,
        StopReason::TimeLimit => Some("at the time limit"),
        StopReason::Interrupted => Some("by a signal"),
    };
    if let Some(reason) = stopped {
        writeln!(stdout, "\nStopped {reason}. To go on:")?;
        let line = [b"    nnue-cli train --resume ", &quote_path(directory.path())?[..], b"\n"];
        return stdout.write_all(&line.concat());
    }
    let file_format = result.model.architecture().describe_file();
    if file_format.layout_description.is_some() {
        let description_path = get_layout_description_path(&net);
        writeln!(stdout, "\n{} says how to load and evaluate it.", description_path.display())?;
        writeln!(stdout, "To generate that code for your engine, in C++ or with --language rust:")?;
        let line = [b"    nnue-cli codegen ", &quote_path(&net)?[..], b" --language cpp --out inference\n"];
        return stdout.write_all(&line.concat());
    }
    let preset = file_format.name.parse::<Preset>().ok();
    let engine = match (preset.and_then(Preset::development_commits), preset.map_or(&[][..], Preset::releases)) {
        (Some([first, last]), _) if preset.as_ref() == Preset::ALL.last() => {
            format!("built from commit {first} or later (tested up to {last})")
        }
        (Some([first, last]), _) => format!("built from a commit between {first} and {last}"),
        (None, []) => {
            let net = net.display();
            return writeln!(
                stdout,
                "\nNo Stockfish release plays this architecture; `nnue-cli eval {net}` evaluates it."
            );
        }
        (None, releases) => releases.join(" or "),
    };
    let slot = if preset == Some(Preset::Small) { NetSlot::Small } else { NetSlot::Main };
    let (option, net) = (slot.option_name(), std::path::absolute(net)?);
    writeln!(stdout, "\nTo play it, start Stockfish {engine} and type:")?;
    writeln!(stdout, "    setoption name {option} value {}", net.display())?;
    writeln!(stdout, "    go depth 20")
}
