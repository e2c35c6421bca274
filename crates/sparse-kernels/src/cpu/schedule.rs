//! The order in which the backward pass sums gradients, computed once and reused for every tile.
//!
//! The two most common king squares account for most of a batch, more than fits the L2 cache. So the rows of a
//! block are gathered together, one segment of slots at a time.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::plan::{Band, MAX_BLOCK_ROWS, PREFETCH_ENTRIES, Plan};
use super::store::Layout;
use super::window::{MAX_WINDOW_SLOTS, Window};

/// Slots whose gradients for one tile take 256 KB.
pub(super) const SEGMENT_SLOTS: usize = 2048;
/// A shorter run would cost more to start than its cache misses do.
const MIN_RUN: usize = 16;
/// Updating a row takes about as long as gathering from this many slots.
const ROW_COST: usize = 48;

/// A block with fewer entries per slot is sparse: it would finish a segment before the next one is prefetched.
const MIN_DENSE_ENTRIES_PER_SLOT: usize = 8;

/// Transposing a band's slots repays only over this many tiles, and only if its rows recur as in this many slots.
const MIN_TRANSPOSED_TILES: usize = 4;
const MIN_TRANSPOSED_SLOTS: usize = 128;

/// The bounds on the target number of tasks over all tiles.
const TASK_COUNTS: RangeInclusive<usize> = 8..=32;
/// The cost of a task within those bounds. Scattering has to zero and add up sums for each task.
const TASK_COST: usize = 80_000;

/// Rows that are summed, and then updated, together: a band if it is small enough.
pub(super) struct RowBlock {
    pub(super) rows: Range<usize>,
    pub(super) strategy: AccumulationStrategy,
}

/// How the sums of a row block are computed.
pub(super) enum AccumulationStrategy {
    /// The chunks of a band's slots, which threads can process in parallel.
    Band(Vec<BandChunk>),
    Gather(Runs),
}

/// Consecutive slots of a band.
pub(super) enum BandChunk {
    Scatter(Range<usize>),
    Windows(Vec<Window>),
}

/// The slots that use the rows of a block.
pub(super) struct Runs {
    runs: Vec<Run>,
    /// The slots of all runs, back to back, so that they are read as one stream, and [`PREFETCH_ENTRIES`] of padding.
    slots: Vec<u32>,
    /// Whether the gradients are read too few times to prefetch whole segments.
    is_sparse: bool,
}

/// A range of the slots that use one row.
struct Run {
    /// The segment of the first slot.
    segment: u32,
    len: u32,
    /// Relative to the block's first row.
    row: u32,
    /// The offset in the row's slots.
    start: u32,
}

fn compute_cost_before(plan: &Plan, row: usize) -> usize {
    plan.count_entries_before(row) + ROW_COST * row
}

/// Row blocks that cover all real rows, in order.
pub(super) fn create_row_blocks(layout: &Layout, plan: &Plan) -> Vec<RowBlock> {
    // A narrow net has few tiles, so its row blocks must be small enough to distribute among threads.
    let total_cost = compute_cost_before(plan, layout.real_rows) * layout.tiling.tiles;
    let max_cost = total_cost / (total_cost / TASK_COST).clamp(*TASK_COUNTS.start(), *TASK_COUNTS.end());
    if plan.bands.is_empty() {
        let gathered = |rows: Range<usize>| RowBlock {
            strategy: AccumulationStrategy::Gather(Runs::new(plan, rows.clone())),
            rows,
        };
        return split_rows(layout, plan, max_cost).into_par_iter().map(gathered).collect();
    }
    let split_band = |Band { rows, slots }: &Band| {
        let cost = compute_cost_before(plan, rows.end) - compute_cost_before(plan, rows.start);
        let create_chunk = |slots: Range<usize>| {
            if layout.tiling.tiles < MIN_TRANSPOSED_TILES || slots.len() < MIN_TRANSPOSED_SLOTS {
                return BandChunk::Scatter(slots);
            }
            let windows = split_evenly(slots.clone(), slots.len().div_ceil(MAX_WINDOW_SLOTS));
            BandChunk::Windows(windows.map(|slots| Window::new(plan, rows, slots)).collect())
        };
        let chunks = split_evenly(slots.clone(), cost.div_ceil(max_cost + 1)).map(create_chunk).collect();
        RowBlock { rows: rows.clone(), strategy: AccumulationStrategy::Band(chunks) }
    };
    plan.bands.par_iter().map(split_band).collect()
}

fn split_evenly(range: Range<usize>, count: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let get_start = move |index: usize| range.start + index * (range.end - range.start) / count;
    (0..count).into_par_iter().map(move |index| get_start(index)..get_start(index + 1))
}

/// Ranges of whole bands where those fit a row block, each costing about `max_cost` or less.
fn split_rows(layout: &Layout, plan: &Plan, max_cost: usize) -> Vec<Range<usize>> {
    let mut row_blocks = Vec::new();
    for span in &layout.table_rows {
        let band = span.table.band;
        let step = if band > MAX_BLOCK_ROWS { MAX_BLOCK_ROWS } else { MAX_BLOCK_ROWS / band * band };
        for first in span.real.clone().step_by(step) {
            let (mut start, limit) = (first, span.real.end.min(first + step));
            while start < limit {
                let exceeds_max_cost =
                    |&end: &usize| compute_cost_before(plan, end) > compute_cost_before(plan, start) + max_cost;
                let end = (start + 1..limit).find(exceeds_max_cost).unwrap_or(limit);
                row_blocks.push(start..end);
                start = end;
            }
        }
    }
    row_blocks
}

impl Runs {
    fn new(plan: &Plan, rows: Range<usize>) -> Self {
        let (mut runs, mut slots) = (Vec::new(), Vec::new());
        for (row, index) in (0..).zip(rows.clone()) {
            let (mut row_slots, mut start) = (plan.get_row_slots(index), 0);
            while let Some(first) = row_slots.first() {
                let segment = first.load(Relaxed) / SEGMENT_SLOTS as u32;
                let len = match row_slots.get(MIN_RUN..).filter(|rest| rest.len() >= MIN_RUN) {
                    Some(rest) => {
                        MIN_RUN + rest.partition_point(|slot| slot.load(Relaxed) / SEGMENT_SLOTS as u32 == segment)
                    }
                    None => row_slots.len(),
                };
                runs.push(Run { segment, len: len as u32, row, start });
                (row_slots, start) = (&row_slots[len..], start + len as u32);
            }
        }
        // Consecutive runs of equal length make the loop's exit branch predictable.
        runs.sort_by_key(|run| (run.segment, run.len));
        slots.reserve(plan.count_entries_before(rows.end) - plan.count_entries_before(rows.start) + PREFETCH_ENTRIES);
        for run in &runs {
            let row_slots =
                &plan.get_row_slots(rows.start + run.row as usize)[run.start as usize..][..run.len as usize];
            slots.extend(row_slots.iter().map(|slot| slot.load(Relaxed)));
        }
        let segment_count = runs.chunk_by(|a, b| a.segment == b.segment).count();
        let is_sparse = slots.len() < MIN_DENSE_ENTRIES_PER_SLOT * segment_count * SEGMENT_SLOTS;
        slots.extend([0; PREFETCH_ENTRIES]);
        Self { runs, slots, is_sparse }
    }

    /// If the block is sparse, for each slot of [`Self::iter`] the one that comes [`PREFETCH_ENTRIES`] later.
    pub(super) fn get_upcoming_slots(&self) -> Option<&[u32]> {
        self.is_sparse.then(|| &self.slots[PREFETCH_ENTRIES..])
    }

    /// Each run's row, relative to the block's first row, and its slots, of which there is at least one.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &[u32])> {
        let mut slots = self.slots.as_slice();
        self.runs.iter().map(move |run| (run.row as usize, slots.split_off(..run.len as usize).unwrap_or_default()))
    }
}

/// Splits `row_blocks` into `count` partitions of about equal cost. Some may be empty.
pub(super) fn partition_row_blocks<'a>(
    mut row_blocks: &'a [RowBlock],
    plan: &Plan,
    count: usize,
) -> Vec<&'a [RowBlock]> {
    let total = row_blocks.last().map_or(0, |row_block| compute_cost_before(plan, row_block.rows.end));
    let take_partition = |part| {
        let (partition, rest) = row_blocks.split_at(
            row_blocks
                .partition_point(|row_block| compute_cost_before(plan, row_block.rows.start) < total * part / count),
        );
        row_blocks = rest;
        partition
    };
    (1..=count).map(take_partition).collect()
}
