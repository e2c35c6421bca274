//! The unit of the scores that `data convert` writes, which no output format records.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use nnue_data::{DataFile, Dataset, ScoreUnit};

use crate::failure;
use crate::progress::print_diagnostic;

pub(super) enum OutputUnit {
    NoScores,
    /// The unit of the net that computed the scores.
    Teacher,
    /// The common unit of all inputs.
    Unchanged(ScoreUnit),
    /// By `--pawn-value`.
    Rescaled(ScoreUnit),
}

impl OutputUnit {
    /// Fails if the output would mix units, or if `pawn_value` can rescale no input.
    pub(super) fn choose(dataset: &Dataset, pawn_value: Option<u16>) -> Result<Self> {
        let scored = dataset.files().filter(|file| file.description.has_scores);
        let files: Vec<_> = scored.collect();
        let get_unit = |file: &DataFile<'_>| file.description.score_unit;
        let Some(first) = files.first() else {
            return Ok(Self::NoScores);
        };
        if let Some(pawn_value) = pawn_value {
            let is_internal = |file: &&DataFile<'_>| get_unit(file) == ScoreUnit::Internal;
            if files.iter().filter(is_internal).count() == files.len() {
                return Err(failure::usage(format!(
                    "--pawn-value cannot rescale {}, whose unit is unknown; add :unit=cp or :pawn-value=N to its path",
                    first.name
                )));
            }
            if let Some(file) = files.iter().find(is_internal) {
                print_diagnostic(format!(
                    "note: inputs in internal units, such as {}, are taken to have {pawn_value} per pawn already",
                    file.name
                ));
            }
            return Ok(Self::Rescaled(ScoreUnit::PawnValue(pawn_value.into())));
        }
        match files.iter().find(|file| get_unit(file) != get_unit(first)) {
            None => Ok(Self::Unchanged(get_unit(first))),
            Some(other) => Err(failure::usage(format!(
                "the scores of {} are in {}, and those of {} in {}; pass --pawn-value N to bring them to one unit",
                first.name,
                get_unit(first),
                other.name,
                get_unit(other)
            ))),
        }
    }

    /// Training takes the scores of every writable format as they are, unless told their unit.
    pub(super) fn print_training_hint(&self, output: &Path) {
        let setting = match *self {
            Self::Unchanged(ScoreUnit::CENTIPAWNS) => "unit=cp".to_owned(),
            Self::Unchanged(ScoreUnit::PawnValue(value)) => format!("pawn-value={value}"),
            _ => return,
        };
        let name = output.display();
        print_diagnostic(format!(
            "note: {name} does not record its unit; train on {name}:{setting}, or convert with --pawn-value N to write a net's units"
        ));
    }
}

/// The end of the sentence "wrote N positions to FILE as FORMAT".
impl fmt::Display for OutputUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoScores => Ok(()),
            Self::Teacher => f.write_str(", with scores in the net's internal units"),
            Self::Unchanged(unit) => write!(f, ", with scores in {unit}"),
            Self::Rescaled(unit) => write!(f, ", with scores rescaled to {unit}"),
        }
    }
}
