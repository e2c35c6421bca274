//! Holding out whole games for validation.

use crate::{Entry, Error, mix_seed};

/// Which games of a data set a loader reads.
///
/// A game's side depends only on the fraction and on its last position: not on the seed, the pass
/// or the file. So all copies of a game are on one side. The first and the last game of a chunk may
/// be parts of longer ones, and are never held out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    /// Every game.
    All,
    /// All but this fraction of the games.
    Training(f64),
    /// The fraction that `Training` leaves out.
    Validation(f64),
    /// As `Training`, but by the game's offset in its file, as in runs of checkpoint format 1.
    TrainingByOffset(f64),
    /// The fraction that `TrainingByOffset` leaves out.
    ValidationByOffset(f64),
}

impl Split {
    pub(super) fn validate(self) -> Result<(), Error> {
        let actual = match self {
            Self::All => 0.0,
            Self::Training(fraction)
            | Self::Validation(fraction)
            | Self::TrainingByOffset(fraction)
            | Self::ValidationByOffset(fraction) => fraction,
        };
        (0.0..1.0).contains(&actual).then_some(()).ok_or_else(|| Error::Option {
            option: "validation-split".to_owned(),
            actual,
            expected: "a fraction from 0 to below 1",
        })
    }

    pub(super) fn is_validation(self) -> bool {
        matches!(self, Self::Validation(_) | Self::ValidationByOffset(_))
    }

    /// Whether the whole game `game` is among the `fraction` of all games that are held out.
    #[inline]
    pub fn holds_out(game: &[Entry], fraction: f64) -> bool {
        game.last().is_some_and(|last| is_below(last.compute_position_hash(), fraction))
    }

    /// Whether to read `game`, which starts at `offset`.
    #[inline]
    pub(super) fn includes(self, game: &[Entry], offset: u64, edges: ChunkEdges) -> bool {
        let is_held_out = |fraction| !(edges.is_first || edges.is_last) && Self::holds_out(game, fraction);
        let is_held_out_by_offset = |fraction| !edges.is_first && is_below(mix_seed(&[offset]), fraction);
        match self {
            Self::All => true,
            Self::Training(fraction) => !is_held_out(fraction),
            Self::Validation(fraction) => is_held_out(fraction),
            Self::TrainingByOffset(fraction) => !is_held_out_by_offset(fraction),
            Self::ValidationByOffset(fraction) => is_held_out_by_offset(fraction) && !edges.is_last,
        }
    }
}

fn is_below(hash: u64, fraction: f64) -> bool {
    (hash as f64) < fraction * u64::MAX as f64
}

/// Whether a game may have started in the previous chunk, or may continue in the next.
#[derive(Clone, Copy)]
pub(super) struct ChunkEdges {
    pub(super) is_first: bool,
    pub(super) is_last: bool,
}
