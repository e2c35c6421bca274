//! A batch, sorted and transposed for the cache.
//!
//! Perspectives are renumbered into *slots*, ordered by the band of rows that they use and then by their number of
//! features. Neighboring slots thus share a small set of rows, and their loops are equally long. No result depends
//! on how the slots are split into segments.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::memory::prefetch;
use super::sort;
use super::store::Layout;
use crate::{Batch, Transformer};

/// The maximum number of rows in a block; their gradient for one tile takes 256 KB.
pub(super) const MAX_BLOCK_ROWS: usize = 1024;
/// Bands and lengths beyond these share their sort key.
const MAX_BANDS: usize = 256;
pub(super) const LENGTH_KEYS: usize = 128;
/// Each segment costs a pass over all rows.
const MAX_SEGMENTS: usize = 32;
/// Rows whose counts one task adds up.
const COUNT_TASK_ROWS: usize = 8192;
/// The prefetch distance for features, in slots.
const PREFETCH_SLOTS: usize = 16;
/// The prefetch distance for rows and gradients that are summed, in active features.
pub(super) const PREFETCH_ENTRIES: usize = 40;

#[derive(Default)]
pub(super) struct Plan {
    /// The slot of each perspective: a permutation.
    pub(super) slots: Vec<u32>,
    /// The perspective in each slot.
    perspectives: Vec<u32>,
    /// The features of all slots, back to back, and [`PREFETCH_ENTRIES`] of padding.
    indices: Vec<u32>,
    /// The offset of each slot in `indices`, followed by the end of the last.
    bounds: Vec<u32>,
    pub(super) segments: Vec<Segment>,
    /// The bands that cover all rows, if every slot of this batch stays within one. Otherwise empty.
    pub(super) bands: Vec<Band>,
    /// How often each real row is active.
    counts: Vec<u32>,
    /// For each stored row, whether a slot has it active or, if it is virtual, one of its real rows.
    pub(super) is_used: Vec<bool>,
    /// The rows that `is_used` marks, ascending.
    pub(super) used_rows: Vec<u32>,
    /// The offset of each row's list in `slots_by_row`, followed by the end of the last.
    starts: Vec<u32>,
    /// For each row, the slots that have it active, ascending. Atomic only so that the segments can fill it in
    /// parallel.
    slots_by_row: Vec<AtomicU32>,
}

/// Rows that fit the cache, and slots that use no other rows.
pub(super) struct Band {
    pub(super) rows: Range<usize>,
    pub(super) slots: Range<usize>,
}

/// The slots that one thread prepares.
#[derive(Default)]
pub(super) struct Segment {
    pub(super) slots: Range<usize>,
    /// How often each row is active.
    counts: Vec<u32>,
}

/// Sorts by a group, of which there are at most 256, and then by the number of features.
pub(super) fn compute_sort_key(group: usize, active: &[u32]) -> u16 {
    (group * LENGTH_KEYS + active.len().min(LENGTH_KEYS - 1)) as u16
}

/// Appends the indices of the set `flags`, plus `first_index`.
fn append_set_indices(flags: &[bool], first_index: usize, indices: &mut Vec<u32>) {
    // Without a branch, which would be mispredicted for every other row.
    let mut len = indices.len();
    indices.resize(len + flags.len(), 0);
    for (index, &flag) in (first_index as u32..).zip(flags) {
        indices[len] = index;
        len += usize::from(flag);
    }
    indices.truncate(len);
}

/// Adds to `sums` how often `segments` have each row active, from `first_row` on.
fn add_counts(segments: &[Segment], first_row: usize, sums: &mut [u32]) {
    for segment in segments {
        sums.iter_mut().zip(&segment.counts[first_row..]).for_each(|(sum, count)| *sum += count);
    }
}

/// The rows that any of `segments` has active, ascending.
pub(super) fn list_active_rows(segments: &[Segment]) -> Vec<u32> {
    let (mut counts, mut rows) = (vec![0; segments[0].counts.len()], Vec::new());
    add_counts(segments, 0, &mut counts);
    append_set_indices(&counts.iter().map(|&count| count > 0).collect::<Vec<_>>(), 0, &mut rows);
    rows
}

/// The elements of the ascending `rows` that lie in `range`.
pub(super) fn select_rows<'a>(rows: &'a [u32], range: &Range<usize>) -> &'a [u32] {
    let [start, end] = [range.start, range.end].map(|bound| rows.partition_point(|&row| (row as usize) < bound));
    &rows[start..end.max(start)]
}

impl Plan {
    /// Prepares the forward pass.
    pub(super) fn sort(&mut self, transformer: &Transformer, batch: &Batch) {
        let rows = transformer.rows();
        let (first_row, band) = transformer.tables.last().map_or((0, 1), |table| (rows - table.rows, table.band));
        let bands = ((rows - first_row) / band + 1).min(MAX_BANDS);
        let get_key = |perspective| {
            let active = batch.active(perspective);
            let row = active.last().map_or(0, |&index| (index as usize).saturating_sub(first_row));
            compute_sort_key((row / band).min(bands - 1), active)
        };
        let slots = 2 * batch.len();
        let keys: Vec<u16> = (0..slots).into_par_iter().with_min_len(sort::MIN_TASK_ITEMS).map(get_key).collect();
        sort::rank_by_keys(&keys, bands * LENGTH_KEYS, &mut self.slots);
        sort::invert_permutation(&self.slots, &mut self.perspectives);
        self.bounds.resize(slots + 1, 0);
        let lengths = self.bounds[1..].par_iter_mut().zip(&self.perspectives).with_min_len(sort::MIN_TASK_ITEMS);
        lengths.for_each(|(length, &perspective)| *length = batch.active(perspective as usize).len() as u32);
        let mut end = 0;
        for bound in &mut self.bounds {
            end += *bound;
            *bound = end;
        }
        self.copy_features(batch, rows);

        let size = if rows <= MAX_BLOCK_ROWS { rows } else { band };
        let find_first_slot = |row: usize| match row < rows {
            true => self
                .perspectives
                .partition_point(|&perspective| usize::from(keys[perspective as usize]) / LENGTH_KEYS < row / band),
            false => slots,
        };
        let create_band = |start: usize| Band {
            rows: start..rows.min(start + size),
            slots: find_first_slot(start)..find_first_slot(start + size),
        };
        let is_valid = |band: &Band| size == rows || self.is_self_contained(band);
        self.bands = (size <= MAX_BLOCK_ROWS && rows <= size * MAX_BANDS)
            .then(|| (0..rows).step_by(size).map(create_band).collect::<Vec<_>>())
            .filter(|bands| bands.par_iter().all(is_valid))
            .unwrap_or_default();
    }

    /// Fills [`Self::is_used`] and [`Self::used_rows`], after [`Self::sort`].
    pub(super) fn find_used_rows(&mut self, layout: &Layout) {
        self.counts.resize(layout.real_rows, 0);
        self.counts.par_chunks_mut(COUNT_TASK_ROWS).enumerate().for_each(|(task, counts)| {
            counts.fill(0);
            add_counts(&self.segments, task * COUNT_TASK_ROWS, counts);
        });
        self.is_used.clear();
        self.is_used.extend(self.counts.iter().map(|&count| count > 0));
        self.is_used.resize(layout.rows, false);
        self.used_rows.clear();
        append_set_indices(&self.is_used[..layout.real_rows], 0, &mut self.used_rows);
        for table_rows in layout.table_rows.iter().filter(|table_rows| !table_rows.factors.is_empty()) {
            for &row in select_rows(&self.used_rows, &table_rows.real) {
                table_rows.get_factor_rows(row as usize).for_each(|factor| self.is_used[factor] = true);
            }
        }
        append_set_indices(&self.is_used[layout.real_rows..], layout.real_rows, &mut self.used_rows);
    }

    fn is_self_contained(&self, Band { rows, slots }: &Band) -> bool {
        let (first, len) = (rows.start as u32, rows.len() as u32);
        // Without an early exit, so that it vectorizes.
        self.get_entries(slots.clone()).iter().fold(true, |all, row| all & (row.wrapping_sub(first) < len))
    }

    fn copy_features(&mut self, batch: &Batch, rows: usize) {
        let (slots, count) = (self.slots.len(), rayon::current_num_threads().min(MAX_SEGMENTS));
        self.segments.resize_with(count, Segment::default);
        self.indices.resize(batch.indices().len() + PREFETCH_ENTRIES, 0);
        let mut rest = self.indices.as_mut_slice();
        let mut tasks = Vec::new();
        for (index, segment) in self.segments.iter_mut().enumerate() {
            segment.slots = index * slots / count..(index + 1) * slots / count;
            let len = self.bounds[segment.slots.end] - self.bounds[segment.slots.start];
            tasks.push((segment, rest.split_off_mut(..len as usize).unwrap_or_default()));
        }
        tasks.into_par_iter().for_each(|(segment, indices)| {
            let mut copied = 0;
            let perspectives = &self.perspectives[segment.slots.clone()];
            for (index, &perspective) in perspectives.iter().enumerate() {
                if let Some(&upcoming) = perspectives.get(index + PREFETCH_SLOTS) {
                    let active = batch.active(upcoming as usize);
                    for first in [0, active.len() / 2, active.len().saturating_sub(1)] {
                        prefetch(active, first);
                    }
                }
                let active = batch.active(perspective as usize);
                indices[copied..][..active.len()].copy_from_slice(active);
                copied += active.len();
            }
            segment.counts.clear();
            segment.counts.resize(rows, 0);
            let counts = segment.counts.as_mut_slice();
            for &index in &*indices {
                counts[index as usize] += 1;
            }
        });
    }

    /// The active features of `slots`, back to back.
    pub(super) fn get_entries(&self, slots: Range<usize>) -> &[u32] {
        &self.indices[self.bounds[slots.start] as usize..self.bounds[slots.end] as usize]
    }

    /// The active features of each slot in `slots`.
    #[inline(always)]
    pub(super) fn active(&self, slots: Range<usize>) -> impl Iterator<Item = &[u32]> {
        self.split_by_slot(&self.indices, slots)
    }

    /// As [`Self::active`], but each feature is replaced by the one that comes [`PREFETCH_ENTRIES`] later.
    #[inline(always)]
    pub(super) fn upcoming(&self, slots: Range<usize>) -> impl Iterator<Item = &[u32]> {
        self.split_by_slot(&self.indices[PREFETCH_ENTRIES..], slots)
    }

    #[inline(always)]
    fn split_by_slot<'a>(&'a self, entries: &'a [u32], slots: Range<usize>) -> impl Iterator<Item = &'a [u32]> {
        let bounds = self.bounds[slots.start..=slots.end].windows(2);
        bounds.map(|bounds| &entries[bounds[0] as usize..bounds[1] as usize])
    }

    /// Prepares [`Self::count_entries_before`], after [`Self::sort`].
    pub(super) fn scan_row_offsets(&mut self) {
        self.starts.clear();
        self.starts.push(0);
        self.starts.extend(self.counts.iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        }));
    }

    /// Prepares [`Self::get_row_slots`], after [`Self::scan_row_offsets`].
    pub(super) fn scatter_entries(&mut self) {
        self.slots_by_row.resize_with(self.indices.len(), AtomicU32::default);
        let slots_by_row = self.slots_by_row.as_slice();
        self.segments.par_iter().enumerate().for_each(|(index, Segment { slots, .. })| {
            // For each row, the index in `slots_by_row` of this segment's next entry.
            let mut cursors = self.starts.clone();
            add_counts(&self.segments[..index], 0, &mut cursors);
            for (slot, active) in (slots.start as u32..).zip(self.active(slots.clone())) {
                for &row in active {
                    let cursor = &mut cursors[row as usize];
                    slots_by_row[*cursor as usize].store(slot, Relaxed);
                    *cursor += 1;
                }
            }
        });
    }

    /// The slots that have a row active, ascending.
    #[inline(always)]
    pub(super) fn get_row_slots(&self, row: usize) -> &[AtomicU32] {
        &self.slots_by_row[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    /// The number of active features in the rows before `row`.
    pub(super) fn count_entries_before(&self, row: usize) -> usize {
        self.starts[row] as usize
    }

    /// The distance between tiles in a `[tile][slot]` buffer. Odd, so that one slot's tiles fall
    /// into different cache sets.
    pub(super) fn stride(&self) -> usize {
        self.slots.len() | 1
    }
}
