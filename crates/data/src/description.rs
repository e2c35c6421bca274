//! What is known about one data file, from its format, its content and the user's settings.

use std::fmt;

use nnue_features::Color;

use crate::{Compression, Filter, Format};

/// The unit of a file's scores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScoreUnit {
    /// The unit of the net that is trained on them, so they are never rescaled.
    Internal,
    /// A pawn scores this much.
    PawnValue(f64),
}

impl ScoreUnit {
    /// A pawn scores 100.
    pub const CENTIPAWNS: Self = Self::PawnValue(100.0);
}

impl fmt::Display for ScoreUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Internal => f.write_str("internal units"),
            unit if unit == Self::CENTIPAWNS => f.write_str("centipawns"),
            Self::PawnValue(value) => write!(f, "units of {value} per pawn"),
        }
    }
}

/// The side for which a stored score or result is positive when that side wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointOfView {
    /// White, whoever is to move.
    White,
    /// The side to move.
    SideToMove,
}

impl PointOfView {
    /// Whether a stored value must be negated to become that of `side_to_move`.
    pub(crate) fn is_negated_for(self, side_to_move: Color) -> bool {
        (self, side_to_move) == (Self::White, Color::Black)
    }

    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::White => Self::SideToMove,
            Self::SideToMove => Self::White,
        }
    }
}

/// The value of the `score-pov` and `result-pov` settings.
impl fmt::Display for PointOfView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::White => "white",
            Self::SideToMove => "mover",
        })
    }
}

/// How one data file is read, and which fields of its entries are real.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourceDescription {
    /// The format of the decompressed bytes.
    pub format: Format,
    /// The codec, if the file is compressed.
    pub compression: Option<Compression>,
    /// The unit of the stored scores.
    pub score_unit: ScoreUnit,
    /// The point of view of the stored scores. `None` if it depends on each annotation, as in PGN and EPD.
    pub score_pov: Option<PointOfView>,
    /// The point of view of the stored results.
    pub result_pov: PointOfView,
    /// Whether entries can have scores.
    pub has_scores: bool,
    /// Whether entries can have results. Otherwise all have [`Outcome::Unknown`](crate::Outcome).
    pub has_results: bool,
    /// Whether entries can have moves.
    pub has_moves: bool,
    /// Whether the plies are real. Otherwise they come from a dummy move number, or are 0.
    pub has_plies: bool,
    /// The factor on the file's fraction of the training data.
    pub weight: f64,
    /// The largest fraction of the file's bytes that may be skipped as damaged.
    pub max_damage: f64,
}

impl SourceDescription {
    /// The default of `max-damage` for every format but PGN.
    pub const DEFAULT_MAX_DAMAGE: f64 = 0.001;

    /// The description of an uncompressed file that follows its format's conventions.
    pub fn from_format(format: Format) -> Self {
        use Format::{Csv, Fens, LichessEvals, Pgn};
        Self {
            format,
            compression: None,
            score_unit: match format {
                Pgn | Fens | Csv | LichessEvals => ScoreUnit::CENTIPAWNS,
                _ => ScoreUnit::Internal,
            },
            score_pov: (!matches!(format, Pgn | Fens | Csv)).then_some(format.decoder_pov()),
            result_pov: format.decoder_pov(),
            has_scores: true,
            has_results: format != LichessEvals,
            has_moves: format.has_moves_and_plies() || format == LichessEvals,
            has_plies: format.has_moves_and_plies() || format == Format::Marlin,
            weight: 1.0,
            // Collections of games ordinarily contain some that were recorded wrongly.
            max_damage: match format {
                Pgn => 1.0,
                _ => Self::DEFAULT_MAX_DAMAGE,
            },
        }
    }

    /// Whether the entries have the fields that `filter` tests. Otherwise the filter is skipped.
    pub fn supports(&self, filter: Filter) -> bool {
        match filter {
            Filter::Early | Filter::MinPly | Filter::SoftEarly => self.has_plies,
            Filter::PlaceholderZero | Filter::Wld => self.has_plies && self.has_results,
            Filter::Contradiction => self.has_results,
            _ => true,
        }
    }
}

impl Format {
    /// The point of view that its decoder takes stored labels to have.
    pub(crate) fn decoder_pov(self) -> PointOfView {
        match self {
            Self::Binpack | Self::Bullet | Self::Bin | Self::Plain | Self::Csv => PointOfView::SideToMove,
            Self::Viri | Self::Marlin | Self::BulletText | Self::LichessEvals | Self::Pgn | Self::Fens => {
                PointOfView::White
            }
        }
    }
}
