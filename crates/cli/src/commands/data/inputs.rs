//! The data that a `data` command reads.

use std::path::{Path, PathBuf};

use nnue_data::{Dataset, Error, Filters, Format, OpenOptions, strip_source_settings};

use crate::failure;
use crate::fens::print_data_warnings;
use crate::progress::print_diagnostic;

#[derive(clap::Args)]
pub(super) struct Inputs {
    /// Data files, directories, pipes, or - for stdin, each as `PATH[:FORMAT][:WEIGHT][:KEY=VALUE]...`
    ///
    /// A weight below 1 keeps that fraction of the games. The keys are format, compression, weight,
    /// share (the fraction of the output), unit (cp or internal), pawn-value, score-pov and result-pov (white or mover), results and
    /// plies (yes or no), max-damage (the fraction of the file that may be skipped), and the name of any
    /// filter flag.
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The inputs' format: binpack, bin, plain, bulletformat, bullet-text, viriformat,
    /// marlinformat, pgn, fens, csv or lichess-evals [default: by extension]
    #[arg(long)]
    format: Option<Format>,
}

/// How often a command reads its inputs. For several passes, a pipe is first copied to a temporary file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PassCount {
    One,
    Several,
}

impl Inputs {
    /// Opens the inputs, and warns about each of `filters` that does not work on them.
    pub(super) fn open(
        &self,
        filters: &Filters,
        pass_count: PassCount,
        options: OpenOptions,
    ) -> anyhow::Result<Dataset> {
        let options = OpenOptions { format: self.format, single_pass: pass_count == PassCount::One, ..options };
        let to_failure = |error| match error {
            Error::Option { .. } => failure::usage(error),
            _ => error.into(),
        };
        let dataset = Dataset::open_with(&self.inputs, &options).map_err(to_failure)?;
        dataset.resolve_filters(filters).map_err(to_failure)?;
        if dataset.has_shares() && !dataset.has_known_size() {
            return Err(failure::usage("shares need the size of every input; save the pipe to a file first"));
        }
        print_data_warnings(&dataset);
        for warning in dataset.get_filter_warnings(filters) {
            print_diagnostic(format!("note: {warning}"));
        }
        Ok(dataset)
    }

    /// The paths as they were given, which include `-`.
    pub(super) fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().map(|input| strip_source_settings(input))
    }
}
