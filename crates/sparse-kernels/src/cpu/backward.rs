//! The tables' gradient and update, fused: `[tile][slot]` gradients to `[tile][row]` state.
//!
//! Rows are summed one block at a time and passed to the optimizer while in cache, so a large table's full gradient
//! is never stored. No two threads update the same row, and rows that the batch does not use are left to
//! [`super::pending`].

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::head::PositionResult;
use super::memory::Arena;
use super::plan::{MAX_BLOCK_ROWS, Plan, select_rows};
use super::row_sums;
use super::row_update::{self, PREFETCH_ROWS};
use super::schedule::{self, RowBlock};
use super::store::{Layout, Rows};
use super::sums;
use super::table_update::TableUpdate;
use super::tile::{self, Gradient, Tile};
use crate::norm::{SquareSum, SquaredNorm, sum_of_squares};
use crate::simd::{as_floats, unrolled};
use crate::update::{RowRange, split_off_state};
use crate::{Batch, Error, Topology, quantization};

/// Tiles are split by rows into about this many tasks in total. The split determines the summation order of the
/// virtual rows' gradients, so it must not depend on the thread count.
const TASKS: usize = 32;
/// Each task has a sum for every virtual row. A tile has fewer tasks if those would exceed this many rows, or 32 MB.
const MAX_SCRATCH_ROWS: usize = 1 << 17;
/// Virtual rows of one tile whose sums are added up and consumed together, within the second-level cache.
const VIRTUAL_TASK_ROWS: usize = 256;

/// Consecutive rows whose squared gradients are summed in `f32`.
const NORM_CHUNK_ROWS: usize = 8;

/// What is done with the gradient, besides computing its norm.
#[derive(Clone, Copy)]
pub(super) enum GradientMode<'a> {
    Discard,
    Apply(&'a TableUpdate<'a>),
    /// Stores it in the first buffer, which must hold zeros. The others may be empty.
    Store,
}

impl GradientMode<'_> {
    /// Consumes and zeroes the `gradient` of `row` of `state`, and prefetches `upcoming_row`.
    #[inline(always)]
    fn consume<S: Simd>(
        self,
        simd: S,
        range_index: usize,
        gradient: &mut Tile,
        state: &mut Rows<'_>,
        [row, upcoming_row]: [usize; 2],
    ) {
        match self {
            Self::Discard => {}
            Self::Apply(update) => {
                if let Some(step) = update.get_row_update(range_index) {
                    row_update::prefetch_row(state, step.buffer_mask, upcoming_row);
                    row_update::apply_step(simd, step, Some(gradient), state, row);
                }
            }
            Self::Store => state[0][row] = *gradient,
        }
        *gradient = Tile::default();
    }
}

/// The row at `index` of `rows` and the one to prefetch with it, both relative to `first_row`.
#[inline(always)]
fn get_row_and_upcoming(rows: &[u32], index: usize, first_row: usize) -> [usize; 2] {
    [rows[index] as usize - first_row, rows[(index + PREFETCH_ROWS).min(rows.len() - 1)] as usize - first_row]
}

/// Arenas of zeros, each for the virtual rows' gradients of one tile that is being processed.
#[derive(Default)]
pub(super) struct ScratchPool(Mutex<Vec<Arena>>);

impl ScratchPool {
    /// Lends `len` zeroed tiles to `run`, which must leave them zeroed.
    fn with_zeros<R>(&self, len: usize, run: impl FnOnce(&mut [Tile]) -> R) -> Result<R, Error> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut arena = lock().pop().unwrap_or_default();
        let result = run(arena.reserve(len)?);
        lock().push(arena);
        Ok(result)
    }
}

/// The state of a task that processes a range of real rows of one tile.
struct Task<'a> {
    /// The optimizer state of the remaining rows.
    state: Rows<'a>,
    /// This task's contribution to the virtual rows' gradients.
    factor_sums: &'a mut [Tile],
    mode: GradientMode<'a>,
    /// The squared norm of the gradients so far.
    squared_norm: SquaredNorm,
}

pub(super) struct Backward<'a> {
    pub(super) level: Level,
    pub(super) topology: &'a Topology,
    pub(super) layout: &'a Layout,
    /// From [`Layout::split_rows`].
    pub(super) ranges: &'a [RowRange],
    pub(super) plan: &'a Plan,
    pub(super) row_blocks: &'a [RowBlock],
    /// `[tile][slot]`, in the engine's units.
    pub(super) gradients: &'a [Gradient],
    pub(super) scratch: &'a ScratchPool,
}

/// An upper bound on what [`Backward::run`] returns, by the triangle inequality.
pub(super) fn compute_norm_bound(
    topology: &Topology,
    layout: &Layout,
    batch: &Batch,
    position_results: &[PositionResult],
) -> f64 {
    /// Covers the rounding of gradients to `bf16`, and of the sums here.
    const MARGIN: f64 = 1.05;
    const CHUNK_COUNT: usize = 8;
    let chunk_len = position_results.len().div_ceil(CHUNK_COUNT);
    let chunk = |(chunk, position_results): (usize, &[PositionResult])| {
        let norms = position_results.iter().map(|position_result| position_result.norms);
        row_sums::sum_by_row(batch, layout.rows, (chunk * chunk_len..).zip(norms))
    };
    let chunks: Vec<_> = position_results.par_chunks(chunk_len).enumerate().map(chunk).collect();
    let mut bounds = quantization::sum_vectors(chunks);
    for table_rows in &layout.table_rows {
        for row in table_rows.real.clone() {
            for factor in table_rows.get_factor_rows(row) {
                bounds[factor] += bounds[row];
            }
        }
    }
    MARGIN * sum_of_squares(&bounds) * f64::from(topology.transformer.scale).powi(2)
}

impl Backward<'_> {
    fn count_tasks(&self) -> usize {
        if self.layout.real_rows <= MAX_BLOCK_ROWS {
            return 1;
        }
        TASKS.div_ceil(self.layout.tiling.tiles).min(MAX_SCRATCH_ROWS / self.count_factor_rows()).max(1)
    }

    /// At least one, so that the scratch buffer can be split into chunks of this length.
    fn count_factor_rows(&self) -> usize {
        (self.layout.rows - self.layout.real_rows).max(1)
    }

    /// Returns the squared norm of the tables' gradient.
    pub(super) fn run(&self, buffers: Rows<'_>, mode: GradientMode<'_>) -> Result<SquaredNorm, Error> {
        let partitions = schedule::partition_row_blocks(self.row_blocks, self.plan, self.count_tasks());
        let tiles = self.layout.split_tiles(buffers);
        let run_tile = |(tile, mut state): (usize, Rows<'_>)| {
            let gradients = &self.gradients[tile * self.plan.stride()..][..self.plan.stride()];
            self.scratch.with_zeros(partitions.len() * self.count_factor_rows(), |scratch| {
                let real = split_off_state(&mut state, self.layout.real_rows);
                self.run_tasks(gradients, &partitions, real, scratch, mode)
                    + self.finish_virtual_rows(state, scratch, mode)
            })
        };
        let squared_norms: Result<Vec<_>, Error> =
            tiles.into_par_iter().enumerate().with_max_len(1).map(run_tile).collect();
        Ok(squared_norms?.into_iter().sum())
    }

    fn run_tasks(
        &self,
        gradients: &[Gradient],
        partitions: &[&[RowBlock]],
        mut state: Rows<'_>,
        scratch: &mut [Tile],
        mode: GradientMode<'_>,
    ) -> SquaredNorm {
        let rows = |row_blocks: &[RowBlock]| row_blocks.iter().map(|row_block| row_block.rows.len()).sum();
        let states: Vec<_> =
            partitions.iter().map(|row_blocks| split_off_state(&mut state, rows(row_blocks))).collect();
        let tasks = (partitions, states, scratch.par_chunks_mut(self.count_factor_rows())).into_par_iter();
        let run = |(row_blocks, state, factor_sums): (&&[RowBlock], _, _)| {
            self.run_task(
                gradients,
                row_blocks,
                Task { state, factor_sums, mode, squared_norm: SquaredNorm::default() },
            )
        };
        tasks.with_max_len(1).map(run).collect::<Vec<_>>().into_iter().sum()
    }

    fn run_task(&self, gradients: &[Gradient], row_blocks: &[RowBlock], mut task: Task<'_>) -> SquaredNorm {
        let max_rows = row_blocks.iter().map(|row_block| row_block.rows.len()).max();
        let mut sums = vec![Tile::default(); max_rows.unwrap_or(0)];
        for row_block @ RowBlock { rows, .. } in row_blocks {
            let mut sums = &mut sums[..rows.len()];
            sums::accumulate_gradients(self.level, self.plan, row_block, gradients, sums);
            for (table, table_rows) in self.layout.table_rows.iter().enumerate() {
                let overlap = rows.start.max(table_rows.real.start)..rows.end.min(table_rows.real.end);
                let sums = sums.split_off_mut(..overlap.len()).unwrap_or_default();
                self.finish_rows(&mut task, table, overlap.start, sums);
            }
        }
        task.squared_norm
    }

    /// Finishes the gradients in `sums` for a task's next rows, consumes them, and zeroes `sums`.
    fn finish_rows(&self, task: &mut Task<'_>, table: usize, first_row: usize, sums: &mut [Tile]) {
        let (table_rows, group) = (&self.layout.table_rows[table], &self.ranges[table].group);
        let used_rows = select_rows(&self.plan.used_rows, &(first_row..first_row + sums.len()));
        let mut state = split_off_state(&mut task.state, sums.len());
        dispatch!(self.level, simd => {
            let mut squares = f32x16::splat(simd, 0.0);
            for index in 0..used_rows.len() {
                let rows @ [row, _] = get_row_and_upcoming(used_rows, index, first_row);
                let gradient = unrolled!(i < 4 => sums[row][i].load(simd) * self.topology.transformer.scale);
                sums[row] = tile::store(gradient);
                for vector in gradient {
                    squares = vector.mul_add(vector, squares);
                }
                for factor in table_rows.get_factor_rows(first_row + row) {
                    tile::add_to(&mut task.factor_sums[factor - self.layout.real_rows], gradient);
                }
                task.mode.consume(simd, table, &mut sums[row], &mut state, rows);
                let next_row = used_rows.get(index + 1).map_or(usize::MAX, |&next| next as usize - first_row);
                if next_row / NORM_CHUNK_ROWS != row / NORM_CHUNK_ROWS {
                    task.squared_norm = task.squared_norm + SquaredNorm::new(group, squares.reduce_sum().into());
                    squares = f32x16::splat(simd, 0.0);
                }
            }
        });
    }

    /// Adds up the tasks' sums in `scratch`, consumes them, and zeroes `scratch`.
    fn finish_virtual_rows(&self, mut state: Rows<'_>, scratch: &mut [Tile], mode: GradientMode<'_>) -> SquaredNorm {
        let mut task_sums: Vec<_> = scratch.chunks_mut(self.count_factor_rows()).collect();
        let mut chunks = Vec::new();
        for (range_index, range) in self.ranges.iter().enumerate().skip(self.layout.table_rows.len()) {
            for first in range.rows.clone().step_by(VIRTUAL_TASK_ROWS) {
                let len = VIRTUAL_TASK_ROWS.min(range.rows.end - first);
                let sums: Vec<_> = task_sums.iter_mut().filter_map(|sums| sums.split_off_mut(..len)).collect();
                chunks.push((range_index, first..first + len, sums, split_off_state(&mut state, len)));
            }
        }
        let finish_chunk =
            |(range_index, rows, mut sums, mut state): (usize, Range<usize>, Vec<&mut [Tile]>, Rows<'_>)| {
                let (totals, used_rows) = (sums.remove(0), select_rows(&self.plan.used_rows, &rows));
                let mut squares = SquareSum::default();
                dispatch!(self.level, simd => for index in 0..used_rows.len() {
                    let row_and_upcoming @ [row, _] = get_row_and_upcoming(used_rows, index, rows.start);
                    for other in &mut sums {
                        tile::add_to(&mut totals[row], tile::load(simd, &std::mem::take(&mut other[row])));
                    }
                    squares.add_squares(as_floats(&totals[row]));
                    mode.consume(simd, range_index, &mut totals[row], &mut state, row_and_upcoming);
                });
                SquaredNorm::new(&self.ranges[range_index].group, squares.total())
            };
        chunks.into_par_iter().with_min_len(4).map(finish_chunk).collect::<Vec<_>>().into_iter().sum()
    }
}
