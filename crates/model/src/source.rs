//! The trait for reading float weights.

use nnue_sparse_kernels::Tensor;

use crate::{Error, Model};

/// Values per parallel task: few enough to stay in the cache between reading and rounding.
const VALUES_PER_TASK: usize = 1 << 15;

/// A model's float weights, which several threads can read a few rows at a time.
pub trait Source: Sync {
    /// The model that the weights belong to.
    fn model(&self) -> &Model;

    /// Fills `out` with whole rows of one of the model's tensors, from `first_row` on.
    ///
    /// # Errors
    ///
    /// Returns an error if the weights cannot be read or converted to floats.
    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error>;

    /// The description that is stored with the weights, for the net that is exported from them.
    fn description(&self) -> Option<&str> {
        None
    }
}

/// The rows of one parallel task.
pub(crate) fn rows_per_task(columns: usize) -> usize {
    VALUES_PER_TASK.div_ceil(columns)
}
