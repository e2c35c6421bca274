//! The refresh cache.
//!
//! When a move changes a block's refresh key, all the block's rows change. The cache keeps the
//! block's sum for the last position seen with each refresh key, which usually differs in few rows.

use nnue_features::{Color, Position};

use crate::accumulator::{Accumulator, Delta, Sign};
use crate::kernels::{ByteRows, update};
use crate::{Evaluator, SimdLevel};

struct Entry {
    /// The position that `sums` belongs to, and its number of active rows.
    cached_position: Option<(Position, usize)>,
    /// The sums of the first block include the bias.
    sums: Accumulator,
}

pub(crate) struct RefreshCache<'net> {
    bias: &'net [i16],
    level: SimdLevel,
    /// By block, then by refresh key and perspective.
    entries: Vec<Vec<Entry>>,
    /// By block.
    deltas: Vec<Delta<'net>>,
    byte_rows: ByteRows<'net>,
}

impl<'net> RefreshCache<'net> {
    pub(crate) fn new(evaluator: &'net Evaluator) -> Self {
        let bias = evaluator.transformer_bias();
        let empty = |_| Entry { cached_position: None, sums: Accumulator::zeroed(bias.len()) };
        let deltas: Vec<_> = evaluator.feature_blocks().map(Delta::new).collect();
        Self {
            bias,
            level: evaluator.level,
            entries: evaluator
                .features
                .feature_sets()
                .map(|set| (0..2 * set.refresh_key_count()).map(empty).collect())
                .collect(),
            byte_rows: ByteRows::new(&deltas),
            deltas,
        }
    }

    /// The sum of one block's rows in a position.
    pub(crate) fn get_sums(&mut self, block: usize, position: &Position, perspective: Color) -> &Accumulator {
        let index = self.update_entry(block, position, perspective);
        &self.entries[block][index].sums
    }

    /// As [`get_sums`](Self::get_sums), for two positions with different refresh keys.
    pub(crate) fn get_both_sums(
        &mut self,
        block: usize,
        positions: [&Position; 2],
        perspective: Color,
    ) -> [&Accumulator; 2] {
        let indices = positions.map(|position| self.update_entry(block, position, perspective));
        indices.map(|index| &self.entries[block][index].sums)
    }

    /// Makes the entry for the refresh key of `position` hold that position, and returns its index.
    fn update_entry(&mut self, block: usize, position: &Position, perspective: Color) -> usize {
        let delta = &mut self.deltas[block];
        let (set, refresh_key) = (delta.feature_block.set, delta.feature_block.refresh_key(position, perspective));
        let index = 2 * refresh_key + perspective as usize;
        let entry = &mut self.entries[block][index];
        let reusable = entry.cached_position.and_then(|(cached, active)| {
            let removed = set.write_difference(&cached, position, perspective, delta.buffer_mut(Sign::Subtract));
            // With fewer rows kept than removed, recomputing is faster.
            (2 * removed <= active).then_some((cached, active, removed))
        });
        let (kept, removed, added) = match reusable {
            Some((cached, active, removed)) => {
                let added = set.write_difference(position, &cached, perspective, delta.buffer_mut(Sign::Add));
                (active - removed, removed, added)
            }
            None => {
                match block {
                    0 => entry.sums.values.copy_from_slice(self.bias),
                    _ => entry.sums.values.fill(0),
                }
                entry.sums.psqt.fill(0);
                (0, 0, set.write_active(position, perspective, delta.buffer_mut(Sign::Add)))
            }
        };
        delta.set_count(Sign::Subtract, removed);
        delta.set_count(Sign::Add, added);
        if removed + added > 0 {
            let deltas = std::slice::from_ref(delta);
            self.byte_rows.collect(self.level, deltas, self.bias.len());
            update(self.level, &mut entry.sums, None, deltas, &self.byte_rows);
        }
        entry.cached_position = Some((*position, kept + added));
        index
    }
}
