//! Bounds on accumulator values over all positions.

use std::num::NonZeroUsize;
use std::{panic, thread};

use nnue_features::{CustomFeatureSets, Factors, Features};
use nnue_format::{AnyNetwork, Part, Values};

/// The minimum and the maximum.
type Range = [i32; 2];

/// The worst-case minimum and maximum of a net's accumulators.
///
/// They ignore most rules of chess, so a position that reaches them need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccumulatorBounds {
    /// The limits beyond which the engine's accumulators wrap.
    pub limits: [i32; 2],
    /// The bias and the piece features, with the most extreme weight of each of the 32 most extreme squares.
    pub pieces: [i32; 2],
    /// Also the maximum number of threats and pawn pairs, each with its column's most extreme weight.
    pub all_features: [i32; 2],
    /// Columns in which the pieces alone can go beyond the limits.
    pub columns_at_risk: usize,
    /// Whether `all_features` exceeds `limits`.
    pub overflow_possible: bool,
}

impl AccumulatorBounds {
    /// Computes the bounds on up to `thread_count` threads. `None` if a feature set is unavailable.
    ///
    /// `network` must be in its [compute types](AnyNetwork::into_compute_types).
    pub fn from_network(network: &AnyNetwork, thread_count: NonZeroUsize) -> Option<Self> {
        let spec = network.to_spec();
        let features = Features::from_inputs(&spec.blocks, Factors::Off, &CustomFeatureSets::default());
        let bias = network.values(Part::TransformerBias).to_floats(1.0);
        let mut pieces: Vec<Range> = bias.iter().map(|&bias| [bias as i32; 2]).collect();
        let mut others = vec![[0; 2]; spec.transformer.width];
        for (table, set) in features.ok()?.feature_sets().enumerate() {
            let (l1, max_active) = (spec.transformer.width, set.max_active());
            let (totals, bounds) = match (network.values(Part::Table(table)), set.rows_per_king_bucket()) {
                (Values::I16(weights), Some(rows)) => {
                    (&mut pieces, bound_by_square(&weights, l1, rows, max_active, thread_count))
                }
                (Values::I8(weights), Some(rows)) => {
                    (&mut pieces, bound_by_square(&weights, l1, rows, max_active, thread_count))
                }
                (Values::I16(weights), None) => (&mut others, bound_by_extremes(&weights, l1, max_active)),
                (Values::I8(weights), None) => (&mut others, bound_by_extremes(&weights, l1, max_active)),
                _ => return None,
            };
            *totals = totals.iter().zip(bounds).map(|(&total, bound)| add_ranges(total, bound)).collect();
        }

        let limits = spec.transformer.accumulation.limits();
        let exceeds = |range: Range| merge_ranges(range, limits) != limits;
        let columns_at_risk = pieces.iter().filter(|&&range| exceeds(range)).count();
        let all = pieces.iter().zip(others).map(|(&pieces, others)| add_ranges(pieces, others));
        let all_features = all.reduce(merge_ranges).unwrap_or_default();
        Some(Self {
            limits,
            pieces: pieces.into_iter().reduce(merge_ranges).unwrap_or_default(),
            all_features,
            columns_at_risk,
            overflow_possible: exceeds(all_features),
        })
    }
}

fn add_ranges(a: Range, b: Range) -> Range {
    [a[0] + b[0], a[1] + b[1]]
}

fn merge_ranges(a: Range, b: Range) -> Range {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// Each column's minimum and maximum weight, or zero, since a row can be inactive.
fn compute_column_extremes<'a, T: Copy + Ord + Default + 'a>(
    rows: impl Iterator<Item = &'a [T]>,
    l1: usize,
) -> [Vec<T>; 2] {
    let (mut minima, mut maxima) = (vec![T::default(); l1], vec![T::default(); l1]);
    for row in rows {
        for ((min, max), &weight) in minima.iter_mut().zip(&mut maxima).zip(row) {
            (*min, *max) = (weight.min(*min), weight.max(*max));
        }
    }
    [minima, maxima]
}

fn bound_by_extremes<T: Copy + Ord + Default + Into<i32>>(weights: &[T], l1: usize, max_active: usize) -> Vec<Range> {
    let [minima, maxima] = compute_column_extremes(weights.chunks_exact(l1), l1);
    let bound = |(min, max): (T, T)| [min, max].map(|w| w.into() * max_active as i32);
    minima.into_iter().zip(maxima).map(bound).collect()
}

/// For rows grouped by king bucket, in which every 64th row belongs to the same square.
fn bound_by_square<T: Copy + Ord + Default + Into<i32> + Sync>(
    weights: &[T],
    l1: usize,
    rows_per_king_bucket: usize,
    max_active: usize,
    thread_count: NonZeroUsize,
) -> Vec<Range> {
    let bound_bucket = |bucket: &[T]| -> Vec<Range> {
        let squares: [_; 64] =
            std::array::from_fn(|square| compute_column_extremes(bucket.chunks_exact(l1).skip(square).step_by(64), l1));
        let compute_extreme_sum = |column: usize, side: usize| {
            let mut values = squares.each_ref().map(|square| -> i32 { square[side][column].into() });
            values.select_nth_unstable_by_key(max_active, |value| -value.abs()).0.iter().sum()
        };
        (0..l1).map(|column| [compute_extreme_sum(column, 0), compute_extreme_sum(column, 1)]).collect()
    };
    let merge = |a: Vec<Range>, b| a.into_iter().zip(b).map(|(a, b)| merge_ranges(a, b)).collect();
    let buckets: Vec<_> = weights.chunks(rows_per_king_bucket * l1).collect();
    let bound_shard = |shard: &[&[T]]| shard.iter().copied().map(bound_bucket).reduce(merge);
    thread::scope(|scope| {
        let shards = buckets.chunks(buckets.len().div_ceil(thread_count.get()).max(1));
        let workers: Vec<_> = shards.map(|shard| scope.spawn(move || bound_shard(shard))).collect();
        let bounds = workers
            .into_iter()
            .filter_map(|worker| worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        bounds.reduce(merge).unwrap_or_default()
    })
}
