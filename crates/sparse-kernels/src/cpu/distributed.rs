//! The gradient of a backend that is one of several ranks.
//!
//! It is stored in full and all-reduced, and then every rank applies the same update. The forward pass reads
//! floats, so sharding the update would move just as many bytes.

use fearless_simd::dispatch;
use nnue_ranks::Ranks;
use rayon::prelude::*;

use super::backward::{Backward, GradientMode};
use super::memory::Arena;
use super::store::Rows;
use super::table_update::{TASK_ROWS, TableUpdate, UPDATE_CHUNK_ROWS};
use super::tile::Tile;
use crate::norm::{SquaredNorm, sum_of_squares};
use crate::simd::{as_floats, as_floats_mut};
use crate::update::split_off_state;
use crate::{Error, Parameters};

pub(super) struct DistributedGradient {
    pub(super) ranks: Ranks,
    tables: Arena,
}

/// The tables' gradient over all ranks, as `[tile][row]`.
pub(super) struct ReducedGradient<'a> {
    backward: &'a Backward<'a>,
    tables: &'a [Tile],
}

impl DistributedGradient {
    pub(super) fn new(ranks: Ranks) -> Self {
        let tables = Arena::default();
        Self { ranks, tables }
    }

    /// Adds the other ranks' gradients to `small`.
    pub(super) fn all_reduce_small(&self, small: &mut Parameters) -> Result<(), Error> {
        let tensors: Vec<_> = small.iter().map(|(_, values)| values).collect();
        let mut sums = tensors.concat();
        self.ranks.all_reduce_sum(&mut sums)?;
        let mut rest = sums.as_slice();
        for (_, values) in small.iter_mut() {
            values.copy_from_slice(rest.split_off(..values.len()).unwrap_or_default());
        }
        Ok(())
    }

    /// Turns a bound on this rank's squared gradient norm into one for all ranks, by the triangle inequality.
    pub(super) fn all_reduce_bound(&self, bound: f64) -> Result<f64, Error> {
        let [norm] = self.ranks.total([bound.sqrt()])?;
        Ok(norm * norm)
    }

    /// Adds the other ranks' gradients to that of `backward`.
    pub(super) fn all_reduce_tables<'a>(
        &'a mut self,
        backward: &'a Backward<'a>,
    ) -> Result<ReducedGradient<'a>, Error> {
        let layout = backward.layout;
        let tables = self.tables.reserve(layout.tiling.tiles * layout.rows)?;
        tables.par_chunks_mut(TASK_ROWS).for_each(bytemuck::fill_zeroes);
        let mut rows = Rows::default();
        rows[0] = &mut *tables;
        backward.run(rows, GradientMode::Store)?;
        self.ranks.all_reduce_sum(as_floats_mut(tables))?;
        Ok(ReducedGradient { backward, tables })
    }
}

impl ReducedGradient<'_> {
    /// Consecutive chunks that cover the gradient, each with the index of the range that contains it.
    fn list_tasks(&self) -> Vec<(usize, &[Tile])> {
        let mut tasks = Vec::new();
        for tile in self.tables.chunks_exact(self.backward.layout.rows) {
            for (range_index, range) in self.backward.ranges.iter().enumerate() {
                tasks.extend(tile[range.rows.clone()].chunks(TASK_ROWS).map(|gradient| (range_index, gradient)));
            }
        }
        tasks
    }

    /// Bitwise equal on every rank, whatever its instruction set.
    pub(super) fn compute_squared_norm(&self) -> SquaredNorm {
        let compute_task = |(range_index, gradient): (usize, &[Tile])| {
            let group = &self.backward.ranges[range_index].group;
            SquaredNorm::new(group, dispatch!(self.backward.level, _ => sum_of_squares(as_floats(gradient))))
        };
        self.list_tasks().into_par_iter().map(compute_task).collect::<Vec<_>>().into_iter().sum()
    }

    pub(super) fn update(&self, mut buffers: Rows<'_>, update: &TableUpdate<'_>) {
        let tasks = self.list_tasks();
        let mut rest = buffers.each_mut().map(|buffer| &mut **buffer);
        let states: Vec<_> = tasks.iter().map(|(_, gradient)| split_off_state(&mut rest, gradient.len())).collect();
        tasks.into_par_iter().zip(states).for_each(|((range_index, gradient), mut state)| {
            dispatch!(update.level, _ => for chunk in gradient.chunks(UPDATE_CHUNK_ROWS) {
                update.apply(range_index, chunk, split_off_state(&mut state, chunk.len()));
            });
        });
        update.clip_summed_rows(buffers);
    }
}
