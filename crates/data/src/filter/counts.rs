//! The filters by name, and how many entries each has dropped.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// One test that drops entries. The first that drops an entry, in this order, is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The score is [`NO_SCORE`](crate::NO_SCORE).
    NoScore,
    /// Random, for a [search-tree sample](crate::Entry::is_tree_sample). No later filter sees those.
    TreeSample,
    /// A score of 0 after a large one in a decisive game, which stands for "no score".
    PlaceholderZero,
    /// The ply is not above a limit.
    Early,
    /// The ply is below a limit.
    MinPly,
    /// The score's magnitude is above a limit.
    MaxScore,
    /// The piece count is below a limit.
    MinPieces,
    /// The score is beyond a limit although the game was drawn, or is against the winner.
    Contradiction,
    /// Random.
    Random,
    /// The mover is in check or captures.
    Smart,
    /// The mover is in check, captures, promotes or castles.
    NotQuiet,
    /// Random, weighted by how badly the score predicts the result.
    Wld,
    /// Random, if the score's magnitude has reached a limit.
    Decided,
    /// The material is nearly equal.
    SimpleEval,
    /// Random, weighted by how early in the game it is.
    SoftEarly,
    /// Random, weighted so as to reach a distribution of piece counts.
    PieceCount,
}

impl Filter {
    /// Every filter, in the order of testing.
    pub const ALL: [Self; 16] = [
        Self::NoScore,
        Self::TreeSample,
        Self::PlaceholderZero,
        Self::Early,
        Self::MinPly,
        Self::MaxScore,
        Self::MinPieces,
        Self::Contradiction,
        Self::Random,
        Self::Smart,
        Self::NotQuiet,
        Self::Wld,
        Self::Decided,
        Self::SimpleEval,
        Self::SoftEarly,
        Self::PieceCount,
    ];

    /// A name for reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoScore => "no score",
            Self::PlaceholderZero => "placeholder zero",
            Self::TreeSample => "tree sample",
            Self::Decided => "decided",
            Self::Early => "early",
            Self::MinPly => "min ply",
            Self::MaxScore => "max score",
            Self::MinPieces => "min pieces",
            Self::Contradiction => "contradiction",
            Self::NotQuiet => "not quiet",
            Self::Random => "random",
            Self::Smart => "capture or check",
            Self::Wld => "unlikely result",
            Self::SimpleEval => "simple eval",
            Self::SoftEarly => "soft early",
            Self::PieceCount => "piece count",
        }
    }
}

const KEPT: usize = Filter::ALL.len();

/// The numbers of entries kept, and dropped by each filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterCounts([u64; KEPT + 1]);

impl FilterCounts {
    /// All entries.
    pub fn seen(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Entries that passed every filter.
    pub fn kept(&self) -> u64 {
        self.0[KEPT]
    }

    /// Entries that this filter was the first to drop.
    pub fn dropped(&self, filter: Filter) -> u64 {
        self.0[filter as usize]
    }

    pub(super) fn add_dropped(&mut self, filter: Filter, count: u32) {
        self.0[filter as usize] += u64::from(count);
    }

    pub(super) fn add_kept(&mut self, count: u32) {
        self.0[KEPT] += u64::from(count);
    }
}

impl AddAssign for FilterCounts {
    fn add_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index] + other.0[index]);
    }
}

/// One line, such as `kept 97.7% of 434921 positions (dropped: no score 2.3%)`.
impl fmt::Display for FilterCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |count| 100.0 * count as f64 / self.seen().max(1) as f64;
        write!(f, "kept {:.1}% of {} positions", percent(self.kept()), self.seen())?;
        let causes: Vec<_> = Filter::ALL
            .into_iter()
            .filter(|&filter| self.dropped(filter) > 0)
            .map(|filter| format!("{} {:.1}%", filter.name(), percent(self.dropped(filter))))
            .collect();
        if !causes.is_empty() {
            write!(f, " (dropped: {})", causes.join(", "))?;
        }
        Ok(())
    }
}
