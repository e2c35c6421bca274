//! The steps that the tables' rows lack, and their replay. See [`crate::deferral`].

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::row_update::{self, PREFETCH_ROWS};
use super::store::{Layout, Rows};
use super::table_update::TableUpdate;
use crate::Update;
use crate::deferral::{MAX_PENDING_STEPS, StepHistory};
use crate::update::{RowUpdate, split_off_state};

/// Stale rows of one tile that make a task.
const TASK_ROWS: usize = 2048;

/// Which stored rows lack which steps. All tiles of a row lack the same ones.
#[derive(Default)]
pub(super) struct PendingUpdates {
    history: StepHistory<RowUpdate>,
    /// The rows of each range of `history`.
    ranges: Vec<Range<usize>>,
    /// For each row, how many of the latest steps it lacks. Empty if no step is recorded.
    pending_counts: Vec<u8>,
}

/// A row that lacks the last `pending_count` steps of its range.
struct StaleRow {
    row: u32,
    range_index: u32,
    pending_count: u8,
}

/// Rows to bring up to date. [`Self::apply`] must be called once for each tile.
pub(super) struct Replay<'a> {
    history: &'a StepHistory<RowUpdate>,
    /// Ascending.
    stale_rows: Vec<StaleRow>,
}

impl PendingUpdates {
    /// As [`StepHistory::accepts`].
    pub(super) fn accepts(&self, update: &Update) -> bool {
        self.history.accepts(update)
    }

    /// Records a step that has updated only the `used_rows`, which were up to date.
    pub(super) fn record_step(&mut self, update: &TableUpdate<'_>, used_rows: &[u32]) {
        self.history.push(update.optimizer_step.update, update.row_updates.iter().copied());
        self.ranges = update.ranges.iter().map(|range| range.rows.clone()).collect();
        self.pending_counts.resize(update.layout.rows, 0);
        for range in update.ranges.iter().filter(|range| !range.group.frozen) {
            self.pending_counts[range.rows.clone()].iter_mut().for_each(|count| *count += 1);
        }
        for &row in used_rows {
            self.pending_counts[row as usize] = 0;
        }
    }

    /// The replay that must precede a step on the rows that `is_used` marks.
    pub(super) fn prepare_step(&mut self, is_used: &[bool]) -> Replay<'_> {
        self.take_stale_rows(|row, pending_count| is_used[row] | (pending_count == MAX_PENDING_STEPS))
    }

    /// Brings all rows up to date.
    pub(super) fn replay_all(&mut self, level: Level, layout: &Layout, buffers: Rows<'_>) {
        let replay = self.take_stale_rows(|_, _| true);
        if !replay.stale_rows.is_empty() {
            layout.split_tiles(buffers).into_par_iter().for_each(|mut state| replay.apply(level, &mut state, true));
        }
        self.history.clear();
        self.ranges.clear();
    }

    /// Lists the stale rows for which `is_due(row, pending_count)`, and marks them as up to date.
    fn take_stale_rows(&mut self, is_due: impl Fn(usize, u8) -> bool) -> Replay<'_> {
        /// Rows that are tested together, without a branch.
        const CHUNK_ROWS: usize = u64::BITS as usize;
        let mut stale_rows = Vec::new();
        for (range_index, rows) in (0..).zip(&self.ranges) {
            let chunks = self.pending_counts[rows.clone()].chunks_mut(CHUNK_ROWS);
            for (first_row, counts) in rows.clone().step_by(CHUNK_ROWS).zip(chunks) {
                let get_bit = |(index, &count)| u64::from((count > 0) & is_due(first_row + index, count)) << index;
                let mut mask = counts.iter().enumerate().map(get_bit).sum::<u64>();
                while mask != 0 {
                    let index = mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let pending_count = std::mem::take(&mut counts[index]);
                    stale_rows.push(StaleRow { row: (first_row + index) as u32, range_index, pending_count });
                }
            }
        }
        Replay { history: &self.history, stale_rows }
    }
}

impl Replay<'_> {
    /// Replays one tile, on several threads if `is_parallel`.
    pub(super) fn apply(&self, level: Level, state: &mut Rows<'_>, is_parallel: bool) {
        if !is_parallel {
            return self.apply_to_rows(level, &self.stale_rows, 0, state);
        }
        let (mut rest, mut first_row) = (state.each_mut().map(|buffer| &mut **buffer), 0);
        let mut tasks = Vec::new();
        for stale_rows in self.stale_rows.chunks(TASK_ROWS) {
            let end = stale_rows[stale_rows.len() - 1].row as usize + 1;
            tasks.push((stale_rows, first_row, split_off_state(&mut rest, end - first_row)));
            first_row = end;
        }
        tasks.into_par_iter().for_each(|(stale_rows, first_row, mut state)| {
            self.apply_to_rows(level, stale_rows, first_row, &mut state);
        });
    }

    /// `state` starts at `first_row`.
    fn apply_to_rows(&self, level: Level, stale_rows: &[StaleRow], first_row: usize, state: &mut Rows<'_>) {
        let get_steps =
            |stale: &StaleRow| self.history.get_pending_steps(stale.range_index as usize, stale.pending_count);
        let mut state = state.each_mut().map(|buffer| &mut **buffer);
        dispatch!(level, simd => for (index, stale) in stale_rows.iter().enumerate() {
            if let Some(upcoming) = stale_rows.get(index + PREFETCH_ROWS) {
                let buffer_mask = get_steps(upcoming).iter().fold(0, |mask, step| mask | step.buffer_mask);
                row_update::prefetch_row(&state, buffer_mask, upcoming.row as usize - first_row);
            }
            row_update::replay_steps(simd, get_steps(stale), &mut state, stale.row as usize - first_row);
        });
    }
}
