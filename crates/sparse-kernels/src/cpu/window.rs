//! Summing the gradients of a band's slots by row, from the first-level cache.
//!
//! Scattering stores a row's sum for each active feature. Here a window of slots is transposed once for all tiles, so
//! that a sum stays in registers. Half a tile of the window fits the cache, and two rows at once hide the latency of
//! the additions.

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::memory::prefetch_lines;
use super::plan::Plan;
use super::sort::sort_by_keys;
use super::tile::{self, Gradient, Tile};
use crate::simd::{CacheLine, unrolled};

/// Half a tile of their gradients takes 24 KB.
pub(super) const MAX_WINDOW_SLOTS: usize = 384;
/// The line after the window's is zero, and pads the shorter list of a pair.
const PADDING_LINE: u16 = MAX_WINDOW_SLOTS as u16;
/// A power of two, so that a remainder replaces the bounds check.
const BUFFER_LINES: usize = (MAX_WINDOW_SLOTS + 1).next_power_of_two();

/// Half a tile of each slot's gradient.
pub(super) type WindowBuffer = [CacheLine; BUFFER_LINES];

/// Up to [`MAX_WINDOW_SLOTS`] consecutive slots, transposed.
pub(super) struct Window {
    slots: Range<usize>,
    /// By increasing `len`, which makes the end of the loop over a pair predictable.
    pairs: Vec<RowPair>,
    /// For each pair in turn, the lines that its two rows add.
    lines: Vec<[u16; 2]>,
}

struct RowPair {
    /// Relative to the band's first row.
    rows: [u16; 2],
    len: u32,
}

impl Window {
    /// `slots` must use only `rows`, of which there are at most 65,536.
    pub(super) fn new(plan: &Plan, rows: &Range<usize>, slots: Range<usize>) -> Self {
        let mut counts = vec![0_u32; rows.len()];
        for &row in plan.get_entries(slots.clone()) {
            counts[row as usize - rows.start] += 1;
        }
        // Only a row that is active twice in a slot can exceed the last key.
        let keys: Vec<_> = counts.iter().map(|&count| count.min(MAX_WINDOW_SLOTS as u32) as u16).collect();
        let mut order = Vec::new();
        sort_by_keys(&keys, MAX_WINDOW_SLOTS + 1, &mut order);
        let used_rows = &order[order.partition_point(|&row| counts[row as usize] == 0)..];

        // For each row, the index of its next entry in the flattened `lines`.
        let mut cursors = vec![0; rows.len()];
        let mut line_count = 0;
        let create_pair = |pair: &[u32]| {
            let rows = [pair[0], pair[pair.len() - 1]].map(|row| row as usize);
            let len = counts[rows[0]].max(counts[rows[1]]);
            (cursors[rows[1]], cursors[rows[0]]) = (2 * line_count + 1, 2 * line_count);
            line_count += len as usize;
            RowPair { rows: rows.map(|row| row as u16), len }
        };
        let pairs = used_rows.chunks(2).map(create_pair).collect();
        let mut lines = vec![[PADDING_LINE; 2]; line_count];
        let entries = lines.as_flattened_mut();
        for (line, active) in (0..).zip(plan.active(slots.clone())) {
            for &row in active {
                let cursor = &mut cursors[row as usize - rows.start];
                entries[*cursor] = line;
                *cursor += 2;
            }
        }
        Self { slots, pairs, lines }
    }

    /// Adds the window's `gradients` of one tile to the band's `sums`, and prefetches those of the next window.
    /// `buffer` must have started as zeros.
    #[inline(always)]
    pub(super) fn accumulate<S: Simd>(
        &self,
        simd: S,
        gradients: &[Gradient],
        buffer: &mut WindowBuffer,
        sums: &mut [Tile],
    ) {
        let mut upcoming_slot = self.slots.end;
        for half in 0..2 {
            for (line, gradient) in buffer.iter_mut().zip(&gradients[self.slots.clone()]) {
                *line = gradient[half];
            }
            let mut lines = self.lines.as_slice();
            for &RowPair { rows, len } in &self.pairs {
                prefetch_lines(gradients, upcoming_slot);
                upcoming_slot += 1;
                let mut totals = [[f32x16::splat(simd, 0.0); 2]; 2];
                for lines in lines.split_off(..len as usize).unwrap_or_default() {
                    totals = unrolled!(side < 2 => {
                        let line = &buffer[usize::from(lines[side]) % BUFFER_LINES];
                        let gradient = tile::unpack_gradient_line(simd, line);
                        unrolled!(i < 2 => totals[side][i] + gradient[i])
                    });
                }
                for side in 0..2 {
                    let sum = &mut sums[usize::from(rows[side])];
                    sum[2 * half].add(totals[side][0]);
                    sum[2 * half + 1].add(totals[side][1]);
                }
            }
        }
    }
}
