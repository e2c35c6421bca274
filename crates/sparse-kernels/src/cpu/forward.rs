//! The transformer's forward pass: `[tile][row]` weights to `[tile][slot]` clamped accumulators.
//!
//! No integer table is kept between steps. For one tile, a task merges and rounds the rows that the batch uses into
//! thread-local memory, and then sums them while they are in cache. That moves fewer bytes than writing the whole
//! table after each update and reading it back.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::memory::{Arena, prefetch_lines};
use super::pending::Replay;
use super::plan::{self, Plan, Segment};
use super::store::{Layout, Rows};
use super::tile::{self, Element, Tile};
use crate::quantization::Quantizer;
use crate::simd::as_floats_mut;
use crate::{Buffer, Error, Tensor, Topology};

/// The prefetch distance for weights, in used rows.
const PREFETCH_ROWS: usize = 16;
/// The target number of tasks per thread. It is low because splitting a tile repeats some of its rounding.
const TASKS_PER_THREAD: usize = 2;

pub(super) struct Forward<'a> {
    pub(super) level: Level,
    pub(super) topology: &'a Topology,
    pub(super) layout: &'a Layout,
    pub(super) plan: &'a Plan,
    /// Brings the rows that the batch uses up to date.
    pub(super) replay: Replay<'a>,
    /// The buffer that holds the weights.
    pub(super) buffer: Buffer,
    /// The stored float bias.
    pub(super) bias: &'a [f32],
    /// One per thread.
    pub(super) scratch: &'a [Mutex<Arena>],
}

/// Slots that one task handles, and the rows that they use.
struct Task<'a> {
    slots: Range<usize>,
    rows: Cow<'a, [u32]>,
}

impl Forward<'_> {
    pub(super) fn run<E: Element>(&self, buffers: Rows<'_>, clamped: &mut [E::Clamped]) -> Result<(), Error> {
        let segments = &self.plan.segments;
        let parts = (TASKS_PER_THREAD * rayon::current_num_threads()).div_ceil(self.layout.tiling.tiles);
        let create_task = |segments| Task::new(self.plan, segments);
        let parts: Vec<_> = segments.par_chunks(segments.len().div_ceil(parts)).map(create_task).collect();

        let tiles = (self.layout.split_tiles(buffers), clamped.par_chunks_mut(self.plan.stride())).into_par_iter();
        tiles.enumerate().with_max_len(1).try_for_each(|(tile, (mut state, mut clamped))| {
            self.replay.apply(self.level, &mut state, parts.len() > 1);
            let weights = &*state[self.buffer as usize];
            let outputs: Vec<_> = parts.iter().filter_map(|task| clamped.split_off_mut(..task.slots.len())).collect();
            parts.par_iter().zip(outputs).with_max_len(1).try_for_each(|(task, clamped)| {
                let scratch = &self.scratch[rayon::current_thread_index().unwrap_or(0)];
                let mut scratch = scratch.lock().unwrap_or_else(PoisonError::into_inner);
                let rows = scratch.reserve::<E::Row>(self.layout.real_rows)?;
                dispatch!(self.level, simd => {
                    self.merge_rows::<_, E>(simd, weights, &task.rows, rows);
                    self.accumulate::<_, E>(simd, tile, task.slots.clone(), rows, clamped);
                });
                Ok(())
            })
        })
    }

    #[inline(always)]
    fn merge_rows<S: Simd, E: Element>(&self, simd: S, weights: &[Tile], used_rows: &[u32], rows: &mut [E::Row]) {
        for (table, table_rows) in self.layout.table_rows.iter().enumerate() {
            let quantizer = Quantizer::new(self.topology, Tensor::Table(table));
            let used_in_table = plan::select_rows(used_rows, &table_rows.real);
            for (index, &row) in used_in_table.iter().enumerate() {
                if let Some(&upcoming) = used_in_table.get(index + PREFETCH_ROWS) {
                    prefetch_lines(weights, upcoming as usize);
                }
                let mut merged = tile::load(simd, &weights[row as usize]);
                for factor in table_rows.get_factor_rows(row as usize) {
                    merged = tile::add(merged, tile::load(simd, &weights[factor]));
                }
                let mut merged = tile::store(merged);
                quantizer.apply(as_floats_mut(&mut merged));
                rows[row as usize] = E::pack(tile::load(simd, &merged));
            }
        }
    }

    #[inline(always)]
    fn accumulate<S: Simd, E: Element>(
        &self,
        simd: S,
        tile: usize,
        slots: Range<usize>,
        rows: &[E::Row],
        clamped: &mut [E::Clamped],
    ) {
        let mut bias = self.layout.tiling.extract(self.bias, tile);
        Quantizer::new(self.topology, Tensor::TransformerBias).apply(as_floats_mut(&mut bias));
        let bias = E::pack(tile::load(simd, &bias));
        let (max, rounding) = (self.topology.transformer.max, self.topology.precision.weights);
        // A band's rows stay in the second-level cache, and prefetching them would only cost instructions.
        if !self.plan.bands.is_empty() {
            for (active, clamped) in self.plan.active(slots).zip(clamped) {
                *clamped = E::accumulate(simd, &bias, active.iter().map(|&row| &rows[row as usize]), max, rounding);
            }
            return;
        }
        for ((active, upcoming), clamped) in self.plan.active(slots.clone()).zip(self.plan.upcoming(slots)).zip(clamped)
        {
            let active_rows = active.iter().zip(upcoming).map(|(&row, &upcoming_row)| {
                prefetch_lines(rows, upcoming_row as usize);
                &rows[row as usize]
            });
            *clamped = E::accumulate(simd, &bias, active_rows, max, rounding);
        }
    }
}

impl<'a> Task<'a> {
    fn new(plan: &'a Plan, segments: &[Segment]) -> Self {
        let slots = segments[0].slots.start..segments[segments.len() - 1].slots.end;
        let is_whole_batch = segments.len() == plan.segments.len();
        let rows = if is_whole_batch { plan.used_rows[..].into() } else { plan::list_active_rows(segments).into() };
        Self { slots, rows }
    }
}
