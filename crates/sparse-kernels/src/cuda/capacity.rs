//! The batch size that device memory is reserved for.

use crate::{Batch, Error};

/// The batch size that memory is reserved for. A larger batch causes a reallocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// Positions.
    pub positions: usize,
    /// Active features, over all positions and both perspectives.
    pub indices: usize,
}

impl Capacity {
    /// Kernels count entries in 32 bits, with padding.
    pub(super) const MAX_INDICES: usize = 1 << 30;

    pub(super) fn from_batch(batch: &Batch) -> Self {
        Self { positions: batch.len(), indices: batch.get_index_capacity() as usize }
    }

    pub(super) fn validate(self) -> Result<(), Error> {
        Error::check_below("position", self.positions.saturating_sub(1), Batch::MAX_POSITIONS)?;
        Error::check_below("index count", self.indices, Self::MAX_INDICES)
    }
}
