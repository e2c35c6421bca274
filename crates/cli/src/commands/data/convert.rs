//! `data convert`, and all that the other commands that rewrite data have in common with it.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use nnue_data::{Filters, Format, SourceDescription};
use serde_json::{Value, json};

use super::inputs::{Inputs, PassCount};
use super::output_file::{FinishedFile, OutputFile, describe_output, resolve_output_format};
use super::reader::{EntrySink, FilteredReader, LimitReached};
use super::units::OutputUnit;
use crate::filter_flags::FilterFlags;
use crate::output::Output;
use crate::progress::print_diagnostic;
use crate::stop;

/// Join data files and write them in another format
///
/// It says what the new format cannot keep. Scores are rescaled only with --pawn-value, and no
/// filter is on unless you ask for it.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The file to write, compressed if it ends in .gz, .zst, .bz2 or .xz
    pub(super) output: PathBuf,
    /// The output's format: any of --format's but pgn, csv and lichess-evals [default: by extension]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<Format>,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    /// Rescale the inputs of a known unit, such as PGN in centipawns, so that a pawn scores N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub(super) pawn_value: Option<u16>,
    /// Write at most N positions
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Decides all that is random
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,
    /// Start from the filters of training; otherwise only those that are named are on
    #[arg(long, conflicts_with = "no-filters", help_heading = "Filters")]
    default_filters: bool,
    #[command(flatten)]
    filters: FilterFlags,
}

pub(super) fn run(args: &Args) -> Result<()> {
    args.rewrite(ScoreSource::Kept, |reader, write| reader.read_into(write))
}

/// Where the output's scores come from.
pub(super) enum ScoreSource {
    Kept,
    /// From the net that is read from these files.
    Replaced(Vec<PathBuf>),
}

/// Rewords the help of a filter flag, whose default here is not that of training.
pub(super) fn reword_filter_help(flag: clap::Arg) -> clap::Arg {
    match flag.get_help() {
        Some(help) if flag.get_help_heading() == Some("Filters") => {
            let help = help.to_string().replace("(the default)", "(as in training)");
            flag.help(help.replace("[default", "[in training"))
        }
        _ => flag,
    }
}

impl Args {
    /// Writes the entries that `transfer` passes from the reader to the sink, and prints a report.
    pub(super) fn rewrite(
        &self,
        scores: ScoreSource,
        transfer: impl FnOnce(&mut FilteredReader, EntrySink<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut conversion = self.start([&self.output], scores, PassCount::One)?;
        conversion.transfer(transfer)?;
        conversion.finish(json!({}))
    }

    /// Opens the inputs, and reserves the outputs at `paths`.
    pub(super) fn start<const N: usize>(
        &self,
        paths: [&PathBuf; N],
        scores: ScoreSource,
        pass_count: PassCount,
    ) -> Result<Conversion> {
        let formats = paths.iter().map(|path| resolve_output_format(path, self.output_format));
        let (formats, filters) = (formats.collect::<Result<Vec<_>>>()?, self.resolve_filters()?);
        let enabled_filters = filters.as_ref().unwrap_or(&Filters::NONE);
        let mut dataset = self.inputs.open(enabled_filters, pass_count, Default::default())?;
        let (unit, net_files) = match &scores {
            ScoreSource::Replaced(net_files) => (OutputUnit::Teacher, &net_files[..]),
            ScoreSource::Kept if !formats.iter().any(|format| format.has_labels()) => (OutputUnit::NoScores, &[][..]),
            ScoreSource::Kept => (OutputUnit::choose(&dataset, self.pawn_value)?, &[][..]),
        };
        if let Some(pawn_value) = self.pawn_value {
            dataset = dataset.with_pawn_value(pawn_value.into());
        }
        let mut outputs = Vec::new();
        for (path, format) in paths.into_iter().zip(formats) {
            let inputs = dataset.files().filter_map(|file| file.path);
            let inputs = inputs.chain(self.inputs.iter_paths());
            let inputs = inputs.chain(net_files.iter().map(PathBuf::as_path));
            let output = Output::reserve(path, self.overwrite, inputs)?;
            outputs.push(OutputFile::create(output, format, self.limit.map_or(u64::MAX, NonZeroU64::get))?);
        }
        Ok(Conversion { reader: FilteredReader::new(dataset, filters, self.seed), outputs, unit, json: self.json })
    }

    /// `None` keeps every entry, even those without a score.
    fn resolve_filters(&self) -> Result<Option<Filters>> {
        if self.default_filters {
            return self.filters.apply_overrides(&Filters::default()).map(Some);
        }
        let requested = self.filters.apply_overrides(&Filters::NONE)?;
        Ok((requested != Filters::NONE).then_some(requested))
    }
}

/// Opened inputs, and the files that they are written to.
pub(super) struct Conversion {
    pub(super) reader: FilteredReader,
    pub(super) outputs: Vec<OutputFile>,
    unit: OutputUnit,
    json: bool,
}

impl Conversion {
    /// Writes the entries that `transfer` passes to the sink to the first output, up to its limit.
    pub(super) fn transfer(
        &mut self,
        transfer: impl FnOnce(&mut FilteredReader, EntrySink<'_>) -> Result<()>,
    ) -> Result<()> {
        let output = &mut self.outputs[0];
        LimitReached::ignore(transfer(&mut self.reader, &mut |entries| {
            output.write(entries)?;
            LimitReached::check(output.is_full())
        }))
    }

    /// Commits the outputs, and prints a report. In JSON, that is the object `report` with the common keys added.
    pub(super) fn finish(self, mut report: Value) -> Result<()> {
        let files = self.outputs.into_iter().map(OutputFile::finish).collect::<Result<Vec<_>>>()?;
        if let Some(counts) = self.reader.counts() {
            print_diagnostic(format!("the filters {counts}"));
            report["filters"] = json!({"positions": counts.seen(), "kept": counts.kept()});
        }
        let (mut lines, mut outputs) = (Vec::new(), Vec::new());
        for file in &files {
            let FinishedFile { format, position_count, .. } = *file;
            let name = file.path().display();
            print_losses(&self.reader, file);
            ensure!(position_count > 0, "no position is left, so {name} was not written");
            lines.push(format!("wrote {position_count} positions to {name} as {format}{}", self.unit));
            outputs.push(describe_output(file.path(), format, position_count, &file.losses));
        }
        stop::check()?;
        for file in files {
            let path = file.path().to_owned();
            file.commit()?;
            self.unit.print_training_hint(&path);
        }
        report["outputs"] = outputs.into();
        let text = if self.json { format!("{report:#}") } else { lines.join("\n") };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

fn print_losses(reader: &FilteredReader, output: &FinishedFile) {
    let (target, mut files) = (output.format, reader.dataset().files());
    if let Some(file) = files.find(|file| !file.description.has_plies)
        && SourceDescription::from_format(target).has_plies
    {
        let missing = match file.description.has_moves {
            true => "plies",
            false => "moves or plies",
        };
        print_diagnostic(format!(
            "note: {} has no {missing} but {target} does, so filters will misjudge its positions; train on {}:plies=no",
            file.name,
            output.path().display()
        ));
    }
    output.print_losses();
}
