//! The result of a comparison.

use std::collections::BTreeMap;

use nnue_data::{Entry, FilterCounts};
use serde::Serialize;

/// The result of [`ValidationSet::compare`](crate::ValidationSet::compare).
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// One item for each net, in order.
    pub nets: Vec<NetLosses>,
    /// The games that the positions come from.
    pub game_count: u64,
    /// Held-out positions that were left out because they also occur in training games.
    pub overlap_count: u64,
    /// What the filters did in all that was decoded, which a limit can leave partly unused.
    pub filter_counts: FilterCounts,
    /// The positions on which the last net has the highest loss, the highest first.
    pub worst: Vec<WorstPosition>,
}

/// The losses of one net. The maps omit groups without positions.
#[derive(Clone, Debug, PartialEq)]
pub struct NetLosses {
    /// On all positions.
    pub total: LossEstimate,
    /// By the number of pieces, kings included.
    pub by_piece_count: BTreeMap<usize, LossEstimate>,
    /// By this net's own layer stack.
    pub by_stack: BTreeMap<usize, LossEstimate>,
    /// By the index in [`Dataset::files`](nnue_data::Dataset::files).
    pub by_file: BTreeMap<usize, LossEstimate>,
    /// `None` for the first net, and if either net evaluates all undecided positions as 0.
    pub scale: Option<ScaleDrift>,
}

/// A net's loss on a group of positions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LossEstimate {
    /// The number of positions.
    pub positions: u64,
    /// The weighted mean of their errors.
    pub loss: f64,
    /// `None` for the first net.
    pub difference: Option<LossDifference>,
}

/// A net's loss minus that of the first net on the same positions. Negative is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LossDifference {
    /// The difference.
    pub mean: f64,
    /// Its 95% confidence interval, with games as the independent samples; `None` with fewer than 10 games.
    pub interval: Option<[f64; 2]>,
}

/// How a net's evaluations `y` relate to the first net's `x`, on the positions whose score is not yet decisive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ScaleDrift {
    /// The least-squares `slope` of `y = slope * x`, which is `rms_ratio * correlation`.
    pub slope: f64,
    /// The root mean square of `y` over that of `x`: the factor for a search margin that was tuned with the first
    /// net. Unlike the slope, it does not shrink when the nets disagree.
    pub rms_ratio: f64,
    /// The uncentered correlation of `x` and `y`.
    pub correlation: f64,
}

/// A position with a high loss.
#[derive(Clone, Debug, PartialEq)]
pub struct WorstPosition {
    /// The entry, with the score of its target: in the net's units, and the teacher's if there is one.
    pub entry: Entry,
    /// The index in [`Dataset::files`](nnue_data::Dataset::files).
    pub file_index: usize,
    /// The last net's weighted error.
    pub loss: f32,
    /// Each net's value for the side to move.
    pub evaluations: Vec<i32>,
}
