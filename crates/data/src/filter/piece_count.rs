//! The adaptive filters that steer the distribution of piece counts toward a target.
//!
//! An entry with `n` pieces is kept with probability `min(1, alpha * target(n) / fraction(n))`, where
//! `fraction(n)` is that of the entries that have recently arrived.

use serde::{Deserialize, Serialize};

use super::probability::PROBABILITY_ONE;

const BIN_COUNT: usize = 33;
/// The keep probability of the piece count that most exceeds its target.
const MIN_KEEP_PROBABILITY: f32 = 0.025;
/// Entries between two updates, once the early ones are past. Each then halves the history.
const UPDATE_INTERVAL: u32 = 10_000;
const UPDATE_SCHEDULE: [u32; 6] = [100, 500, 1000, 2500, 5000, UPDATE_INTERVAL];
/// Tree samples follow the target curve until this many game positions have been kept.
const MIN_KEPT_GAME_POSITIONS: u64 = 10_000;
/// The limit of alpha for tree samples, where too few have a piece count with a positive target.
const MAX_TREE_ALPHA: f32 = 1e6;

/// The target fraction of each piece count.
pub(super) type Distribution = [f32; BIN_COUNT];

/// A cubic Hermite curve through the weights `y` at 0, 8, 16, 24 and 32 pieces, or a parabola through those
/// at 0, 16 and 32.
pub(super) fn compute_target_distribution(y: [f64; 5], is_parabola: bool) -> Distribution {
    let slopes = [y[1] - y[0], (y[2] - y[0]) / 2.0, (y[3] - y[1]) / 2.0, (y[4] - y[2]) / 2.0, y[4] - y[3]];
    let weights: [f64; BIN_COUNT] = std::array::from_fn(|piece_count| {
        if is_parabola {
            let x = piece_count as f64 / 16.0 - 1.0;
            return (y[2] + x * (y[4] - y[0]) / 2.0 + x * x * ((y[0] + y[4]) / 2.0 - y[2])).max(0.0);
        }
        let segment = (piece_count / 8).min(3);
        let t = piece_count as f64 / 8.0 - segment as f64;
        let from_start = (1.0 - t).powi(2) * ((1.0 + 2.0 * t) * y[segment] + t * slopes[segment]);
        let from_end = t * t * ((3.0 - 2.0 * t) * y[segment + 1] + (t - 1.0) * slopes[segment + 1]);
        (from_start + from_end).max(0.0)
    });
    let total: f64 = weights.iter().sum();
    weights.map(|weight| if total > 0.0 { weight / total } else { 1.0 / BIN_COUNT as f64 } as f32)
}

/// The piece counts of all game positions that have been kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct KeptHistogram {
    /// By piece count less two.
    counts: [u64; BIN_COUNT - 2],
    total: u64,
}

impl KeptHistogram {
    #[inline(always)]
    pub(super) fn record(&mut self, piece_count: usize) {
        self.counts[piece_count - 2] = self.counts[piece_count - 2].wrapping_add(1);
        self.total = self.total.wrapping_add(1);
    }

    /// Adds the positions that were recorded between `start` and `end`.
    pub(super) fn add_difference(&mut self, start: &Self, end: &Self) {
        let add = |count: u64, start: u64, end: u64| count.wrapping_add(end.wrapping_sub(start));
        self.counts = std::array::from_fn(|bin| add(self.counts[bin], start.counts[bin], end.counts[bin]));
        self.total = add(self.total, start.total, end.total);
    }

    /// The fraction of the positions that have `piece_count` pieces, or that of `curve` if there are too few.
    #[inline(always)]
    pub(super) fn get_target(&self, curve: &Distribution, piece_count: usize) -> f32 {
        match self.total < MIN_KEPT_GAME_POSITIONS {
            true => curve[piece_count],
            false => self.counts[piece_count - 2] as f32 / self.total as f32,
        }
    }
}

/// The piece counts of the entries that have recently reached a filter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PieceHistory {
    /// By piece count less two, in units of [`Self::ONE`].
    seen: [u32; BIN_COUNT - 2],
    total: u32,
    /// The bits of the `f32` that scales every probability.
    alpha: u32,
    /// Which of [`UPDATE_SCHEDULE`] comes next, and after how many more entries.
    stage: usize,
    countdown: u32,
}

impl Default for PieceHistory {
    fn default() -> Self {
        Self { seen: [0; _], total: 0, alpha: 1f32.to_bits(), stage: 0, countdown: UPDATE_SCHEDULE[0] }
    }
}

impl PieceHistory {
    /// One entry. The fraction bits keep halving nearly exact.
    const ONE: u32 = 1 << 12;

    /// Records a game position, and returns whether it is kept, given `random_value`.
    #[inline(always)]
    pub(super) fn should_keep(
        &mut self,
        targets: &Distribution,
        fixed_alpha: Option<f32>,
        piece_count: usize,
        random_value: u32,
    ) -> bool {
        if self.record(piece_count) {
            self.update(self.compute_game_alpha(targets));
        }
        let alpha = fixed_alpha.unwrap_or(f32::from_bits(self.alpha));
        self.is_kept(alpha * targets[piece_count], piece_count, random_value)
    }

    /// Records a tree sample, and returns for how many of `random_values` it is kept. Of all samples, one value keeps
    /// the fraction `keep_threshold / PROBABILITY_ONE`.
    #[inline(always)]
    pub(super) fn count_tree_sample_copies(
        &mut self,
        get_target: impl Fn(usize) -> f32,
        keep_threshold: u32,
        piece_count: usize,
        random_values: impl Iterator<Item = u32>,
    ) -> usize {
        if self.record(piece_count) {
            let keep_fraction = keep_threshold as f32 / PROBABILITY_ONE as f32;
            self.update(Some(self.compute_tree_alpha(&get_target, keep_fraction)));
        }
        let scaled_target = f32::from_bits(self.alpha) * get_target(piece_count);
        let is_kept = |&random_value: &u32| match self.stage {
            0 => random_value < keep_threshold,
            _ => self.is_kept(scaled_target, piece_count, random_value),
        };
        random_values.filter(is_kept).count()
    }

    /// Returns whether an update is due.
    #[inline(always)]
    fn record(&mut self, piece_count: usize) -> bool {
        let seen = &mut self.seen[piece_count - 2];
        *seen = seen.wrapping_add(Self::ONE);
        self.total = self.total.wrapping_add(Self::ONE);
        self.countdown = self.countdown.wrapping_sub(1);
        self.countdown == 0
    }

    #[inline(always)]
    fn is_kept(&self, scaled_target: f32, piece_count: usize, random_value: u32) -> bool {
        let target_count = scaled_target * self.total as f32;
        random_value as f32 * (self.seen[piece_count - 2] as f32) < target_count * PROBABILITY_ONE as f32
    }

    #[cold]
    fn compute_game_alpha(&self, targets: &Distribution) -> Option<f32> {
        let ratios = targets[2..].iter().zip(self.seen).filter(|&(&target, seen)| target > 0.0 && seen > 0);
        let min_ratio = ratios.map(|(target, seen)| target * self.total as f32 / seen as f32).reduce(f32::min);
        min_ratio.map(|min_ratio| MIN_KEEP_PROBABILITY / min_ratio)
    }

    /// The smallest alpha with which `keep_fraction` of the history is kept, by bisection.
    #[cold]
    fn compute_tree_alpha(&self, get_target: &dyn Fn(usize) -> f32, keep_fraction: f32) -> f32 {
        let total = self.total as f32;
        let keeps_enough = |alpha: f32| {
            let kept = (2..).zip(self.seen).map(|(pieces, seen)| (seen as f32).min(alpha * total * get_target(pieces)));
            kept.sum::<f32>() >= keep_fraction * total
        };
        let (mut low, mut high) = (0.0, MAX_TREE_ALPHA);
        for _ in 0..50 {
            let middle = (low + high) / 2.0;
            *if keeps_enough(middle) { &mut high } else { &mut low } = middle;
        }
        high
    }

    #[cold]
    fn update(&mut self, alpha: Option<f32>) {
        self.alpha = alpha.map_or(self.alpha, f32::to_bits);
        if let Some(&[current, next, ..]) = UPDATE_SCHEDULE.get(self.stage..) {
            self.countdown = next - current;
            self.stage += 1;
        } else {
            self.countdown = UPDATE_INTERVAL;
            self.seen = self.seen.map(|seen| seen / 2);
            self.total /= 2;
        }
    }
}
