//! The strategies for summing one tile's gradients by row.
//!
//! Scattering needs no preparation, but rows that fit the cache. Gathering keeps a row's sum in registers and works for
//! any batch, which must be transposed for it. [`super::window`] gathers within a band.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::memory::{prefetch, prefetch_lines};
use super::plan::Plan;
use super::schedule::{AccumulationStrategy, BandChunk, RowBlock, SEGMENT_SLOTS};
use super::tile::{self, Gradient, Tile, Vectors};
use crate::quantization;
use crate::simd::{CacheLine, LANES, as_floats, as_floats_mut};

/// Slots gathered per prefetched cache line of the next segment.
const SLOTS_PER_PREFETCH: usize = 4;
/// Cache lines of one slot's gradient.
const LINES: usize = size_of::<Gradient>() / size_of::<CacheLine>();

/// Adds one tile's gradients to the sums of a row block's rows.
pub(super) fn accumulate_gradients(
    level: Level,
    plan: &Plan,
    row_block: &RowBlock,
    gradients: &[Gradient],
    sums: &mut [Tile],
) {
    let add_chunk = |chunk: &BandChunk, sums: &mut [Tile]| match chunk {
        BandChunk::Scatter(slots) => {
            let first = row_block.rows.start;
            dispatch!(level, simd => for (active, gradient) in plan.active(slots.clone()).zip(&gradients[slots.clone()]) {
                let gradient = tile::unpack_gradient(simd, gradient);
                for &row in active {
                    tile::add_to(&mut sums[row as usize - first], gradient);
                }
            });
        }
        BandChunk::Windows(windows) => {
            let mut buffer = [CacheLine::default(); _];
            dispatch!(level, simd => for window in windows {
                window.accumulate(simd, gradients, &mut buffer, sums);
            });
        }
    };
    match &row_block.strategy {
        AccumulationStrategy::Band(chunks) => {
            let sum_chunk = |chunk| {
                let mut sums = vec![Tile::default(); row_block.rows.len()];
                add_chunk(chunk, &mut sums);
                sums
            };
            let ((), others) = rayon::join(
                || add_chunk(&chunks[0], sums),
                || chunks[1..].par_iter().with_max_len(1).map(sum_chunk).collect::<Vec<_>>(),
            );
            dispatch!(level, _ => for other in &others {
                quantization::add(as_floats_mut(sums), as_floats(other));
            });
        }
        AccumulationStrategy::Gather(runs) => match runs.get_upcoming_slots() {
            Some(mut upcoming_slots) => dispatch!(level, simd => {
                let gather = Gather::new(gradients);
                for (row, slots) in runs.iter() {
                    let upcoming = upcoming_slots.split_off(..slots.len()).unwrap_or_default();
                    tile::add_to(&mut sums[row], gather.sum_sparse(simd, slots, upcoming));
                }
            }),
            None => dispatch!(level, simd => {
                let mut gather = Gather::new(gradients);
                for (row, slots) in runs.iter() {
                    tile::add_to(&mut sums[row], gather.sum(simd, slots));
                }
            }),
        },
    }
}

/// Sums one tile's gradients while prefetching later ones.
struct Gather<'a> {
    gradients: &'a [Gradient],
    /// The cache lines before this one have been read or prefetched.
    prefetched_lines: usize,
}

impl<'a> Gather<'a> {
    fn new(gradients: &'a [Gradient]) -> Self {
        Self { gradients, prefetched_lines: 0 }
    }

    /// Prefetches the next segment.
    #[inline(always)]
    fn sum<S: Simd>(&mut self, simd: S, slots: &[u32]) -> Vectors<S> {
        let segment = slots[0] as usize / SEGMENT_SLOTS;
        let next_segment = (segment + 1) * SEGMENT_SLOTS * LINES;
        self.prefetched_lines = self.prefetched_lines.max(next_segment);

        let mut sum = [f32x16::splat(simd, 0.0); 4];
        let (chunks, rest) = slots.as_chunks::<SLOTS_PER_PREFETCH>();
        for chunk in chunks {
            if self.prefetched_lines < next_segment + SEGMENT_SLOTS * LINES {
                prefetch(as_floats(self.gradients), self.prefetched_lines * LANES);
                self.prefetched_lines += 1;
            }
            for slot in chunk {
                sum = self.add(sum, slot);
            }
        }
        for slot in rest {
            sum = self.add(sum, slot);
        }
        sum
    }

    /// Prefetches one of the `upcoming` slots for each one that it adds.
    #[inline(always)]
    fn sum_sparse<S: Simd>(&self, simd: S, slots: &[u32], upcoming: &[u32]) -> Vectors<S> {
        let mut sum = [f32x16::splat(simd, 0.0); 4];
        for (slot, &upcoming) in slots.iter().zip(upcoming) {
            prefetch_lines(self.gradients, upcoming as usize);
            sum = self.add(sum, slot);
        }
        sum
    }

    #[inline(always)]
    fn add<S: Simd>(&self, sum: Vectors<S>, &slot: &u32) -> Vectors<S> {
        tile::add(sum, tile::unpack_gradient(sum[0].simd, &self.gradients[slot as usize]))
    }
}
