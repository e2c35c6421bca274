//! The sizes of the backend's largest allocations.

use super::fits_integers;
use super::head::TASK_COUNT;
use super::tile::{Element, Gradient, Tile, Tiling};
use crate::{Tensor, Topology};

/// The copies of the tensors other than the tables: merged, rounded, in two layouts, and their gradients.
const SMALL_TENSOR_COPY_COUNT: usize = 4;

/// An estimate of the memory that [`Cpu`](super::Cpu) needs for a step, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuFootprint {
    /// Each [`Buffer`](crate::Buffer) that is used.
    pub buffer_bytes: usize,
    /// The accumulators and their gradients, which are freed when a table is read.
    pub accumulator_bytes: usize,
    /// What else is kept between steps.
    pub workspace_bytes: usize,
}

impl CpuFootprint {
    /// For batches of `position_count` positions with `index_count` active features in total.
    pub fn new(topology: &Topology, position_count: usize, index_count: usize, thread_count: usize) -> Self {
        let (row_bytes, clamped_bytes) = match fits_integers(topology) {
            true => get_element_sizes::<i16>(),
            false => get_element_sizes::<f32>(),
        };
        let (tables, small): (Vec<_>, Vec<_>) =
            topology.tensors().into_iter().partition(|tensor| matches!(tensor, Tensor::Table(_)));
        let stored_row_count: usize = tables.into_iter().map(|table| topology.shape(table)[0]).sum();
        let small_bytes = size_of::<f32>() * small.into_iter().map(|tensor| topology.len(tensor)).sum::<usize>();
        let (tile_count, stack_count) = (Tiling::new(&topology.transformer).tiles, topology.stack.buckets);
        // A stack's last task adds one set of dense gradients.
        let gradient_len = (TASK_COUNT + stack_count) * topology.len(Tensor::Weight(0)) / stack_count;
        Self {
            buffer_bytes: stored_row_count * tile_count * size_of::<Tile>() + small_bytes,
            accumulator_bytes: 2 * position_count * tile_count * (clamped_bytes + size_of::<Gradient>()),
            // The indices are kept by perspective and by row.
            workspace_bytes: thread_count * topology.transformer.rows() * row_bytes
                + SMALL_TENSOR_COPY_COUNT * small_bytes
                + size_of::<f32>() * gradient_len
                + 2 * size_of::<u32>() * index_count,
        }
    }
}

fn get_element_sizes<E: Element>() -> (usize, usize) {
    (size_of::<E::Row>(), size_of::<E::Clamped>())
}
