//! The optimizer's step on the stored rows of the tables.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::store::{Layout, Rows};
use super::tile::{self, Tile};
use crate::simd::{as_floats, as_floats_mut};
use crate::update::{OptimizerStep, RowRange, RowUpdate, split_off_state};

/// Rows that go through the optimizer's passes together, within the first-level cache.
pub(super) const UPDATE_CHUNK_ROWS: usize = 8;
/// Rows of one tile that make a task.
pub(super) const TASK_ROWS: usize = 1024;

pub(super) struct TableUpdate<'a> {
    pub(super) level: Level,
    pub(super) layout: &'a Layout,
    /// From [`Layout::split_rows`].
    pub(super) ranges: &'a [RowRange],
    pub(super) optimizer_step: OptimizerStep<'a>,
    /// One for each of `ranges`.
    pub(super) row_updates: Vec<RowUpdate>,
}

impl<'a> TableUpdate<'a> {
    pub(super) fn new(
        level: Level,
        layout: &'a Layout,
        ranges: &'a [RowRange],
        optimizer_step: OptimizerStep<'a>,
    ) -> Self {
        let row_updates = ranges.iter().map(|range| optimizer_step.get_row_update(range)).collect();
        Self { level, layout, ranges, optimizer_step, row_updates }
    }

    /// `None` if the range is frozen.
    #[inline(always)]
    pub(super) fn get_row_update(&self, range_index: usize) -> Option<&RowUpdate> {
        (!self.ranges[range_index].group.frozen).then(|| &self.row_updates[range_index])
    }

    /// Updates consecutive rows of a range. If their limits apply to a sum, [`Self::clip_summed_rows`] must follow.
    #[inline(always)]
    pub(super) fn apply(&self, range_index: usize, gradient: &[Tile], state: Rows<'_>) {
        let Some(row_update) = self.get_row_update(range_index) else {
            return;
        };
        let mut state = state.map(as_floats_mut);
        row_update.apply_gradient(as_floats(gradient), &mut state);
        if !row_update.clips_sum {
            row_update.average_and_clip(&[], &mut state);
        }
    }

    /// Averages and clips the real rows whose limits apply to a sum, once all rows are updated.
    pub(super) fn clip_summed_rows(&self, buffers: Rows<'_>) {
        self.layout.split_tiles(buffers).into_par_iter().for_each(|state| self.clip_tile(state));
    }

    fn clip_tile(&self, mut state: Rows<'_>) {
        let mut tasks = Vec::new();
        for ((table_rows, range), row_update) in self.layout.table_rows.iter().zip(self.ranges).zip(&self.row_updates) {
            let mut rows = split_off_state(&mut state, range.rows.len());
            for first in range.rows.clone().step_by(TASK_ROWS).filter(|_| range.clips_sum()) {
                let end = range.rows.end.min(first + TASK_ROWS);
                tasks.push((table_rows, row_update, first..end, split_off_state(&mut rows, end - first)));
            }
        }
        let virtual_rows = &*state[self.optimizer_step.update.rule.get_updated_buffer() as usize];
        tasks.into_par_iter().for_each(|(table_rows, row_update, rows, mut state)| {
            let mut addends = [Tile::default(); UPDATE_CHUNK_ROWS];
            dispatch!(self.level, simd => for first in rows.clone().step_by(UPDATE_CHUNK_ROWS) {
                let len = UPDATE_CHUNK_ROWS.min(rows.end - first);
                for (row, addend) in (first..).zip(&mut addends[..len]) {
                    let mut sum = tile::load(simd, &Tile::default());
                    for factor in table_rows.get_factor_rows(row) {
                        sum = tile::add(sum, tile::load(simd, &virtual_rows[factor - self.layout.real_rows]));
                    }
                    *addend = tile::store(sum);
                }
                let mut state = split_off_state(&mut state, len).map(as_floats_mut);
                row_update.average_and_clip(as_floats(&addends), &mut state);
            });
        });
    }
}
