//! Positions as lists of active features, with their labels.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::{Error, FeatureTables, PackedPosition, Topology};

/// The training label and the buckets of a position.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Label {
    /// The search score, for the side to move.
    pub score: f32,
    /// The game's result for the side to move: 0 for a loss, 0.5 for a draw, 1 for a win.
    pub result: f32,
    /// Which stack evaluates the position.
    pub stack: u8,
    /// Which PSQT column it reads; ignored where there is none.
    pub psqt_bucket: u8,
    /// An index into [`Loss::variants`](crate::Loss::variants).
    pub loss_variant: u8,
}

/// Positions for one step. Position `p` has the perspectives `2p` (side to move) and `2p + 1`.
///
/// Indices refer to real rows only, each with the value 1.
///
/// A *packed* batch holds [`PackedPosition`]s in place of indices, and a backend that
/// [accepts it](crate::Backend::accepts_packed_batches) computes their indices, stacks and PSQT buckets.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    indices: Vec<u32>,
    starts: Vec<u32>,
    labels: Vec<Label>,
    packed_positions: Vec<PackedPosition>,
    /// `Some` in a packed batch.
    tables: Option<Arc<FeatureTables>>,
}

impl Default for Batch {
    fn default() -> Self {
        Self { indices: Vec::new(), starts: vec![0], labels: Vec::new(), packed_positions: Vec::new(), tables: None }
    }
}

impl Batch {
    /// The maximum number of positions in a batch.
    pub const MAX_POSITIONS: usize = 1 << 20;

    /// Removes all positions and keeps the memory. A packed batch stays one.
    pub fn clear(&mut self) {
        self.indices.clear();
        self.starts.truncate(1);
        self.labels.clear();
        self.packed_positions.clear();
    }

    /// Removes all positions. With `tables` the batch becomes a packed one, and without them one of indices.
    pub fn reset(&mut self, tables: Option<Arc<FeatureTables>>) {
        self.clear();
        self.tables = tables;
    }

    /// Adds a position, given the active features of the side to move and of the other side.
    #[inline]
    pub fn push(&mut self, stm: &[u32], nstm: &[u32], label: Label) {
        for active in [stm, nstm] {
            self.indices.extend_from_slice(active);
            self.starts.push(self.indices.len() as u32);
        }
        self.labels.push(label);
    }

    /// Adds a position to a packed batch. The stack and the PSQT bucket of `label` are not used.
    #[inline]
    pub fn push_packed(&mut self, position: PackedPosition, label: Label) {
        let bound = self.tables.as_ref().map_or(0, |tables| tables.bound_active_rows(&position));
        // Validation rejects a batch whose offsets have saturated.
        let middle = self.get_index_capacity().saturating_add(bound);
        self.starts.extend([middle, middle.saturating_add(bound)]);
        self.packed_positions.push(position);
        self.labels.push(label);
    }

    /// The tables of a packed batch.
    #[inline]
    pub fn tables(&self) -> Option<&Arc<FeatureTables>> {
        self.tables.as_ref()
    }

    /// The positions of a packed batch.
    pub fn packed_positions(&self) -> &[PackedPosition] {
        &self.packed_positions
    }

    /// The same positions as a batch of indices. This is slow: it is the reference for backends that unpack.
    ///
    /// # Errors
    ///
    /// If the batch or its tables do not fit `topology`.
    pub fn unpack(&self, topology: &Topology) -> Result<Self, Error> {
        self.validate_labels(topology)?;
        let Some(tables) = &self.tables else {
            return Ok(self.clone());
        };
        tables.validate(topology)?;
        let mut unpacked = Self::default();
        for (position, &label) in self.packed_positions.iter().zip(&self.labels) {
            let [stm, nstm] = tables.list_active_rows(position);
            unpacked.push(&stm, &nstm, tables.complete_label(position, label));
        }
        Ok(unpacked)
    }

    /// A packed batch of the first `max_len` positions of this packed one.
    #[cfg(feature = "cuda")]
    pub(crate) fn copy_packed_prefix(&self, max_len: usize) -> Self {
        let mut prefix = Self { tables: self.tables.clone(), ..Self::default() };
        let labeled_positions = self.packed_positions.iter().zip(&self.labels).take(max_len);
        labeled_positions.for_each(|(&position, &label)| prefix.push_packed(position, label));
        prefix
    }

    /// The number of indices; in a packed batch, an upper bound on it.
    #[inline]
    pub(crate) fn get_index_capacity(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    /// The number of positions.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there is no position.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// The active features of one perspective, in a batch that is not packed.
    #[inline]
    pub fn active(&self, perspective: usize) -> &[u32] {
        &self.indices[self.starts[perspective] as usize..self.starts[perspective + 1] as usize]
    }

    /// The active features of all perspectives, back to back.
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// Where each perspective starts in [`Self::indices`], and where the last one ends. In a packed batch, each
    /// has the capacity of [`FeatureTables::bound_active_rows`].
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// One label per position.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Checks that the batch fits a topology. Every backend does so before it computes.
    ///
    /// # Errors
    ///
    /// If the batch is empty, too large or packed, or a feature, stack or PSQT bucket is out of range.
    pub fn validate(&self, topology: &Topology) -> Result<(), Error> {
        if self.tables.is_some() {
            return Err(Error::PackedBatch);
        }
        self.validate_labels(topology)?;
        Self::validate_indices(&self.indices, topology)
    }

    /// Checks that `indices` are in range for `topology`.
    pub(crate) fn validate_indices(indices: &[u32], topology: &Topology) -> Result<(), Error> {
        const TASK_INDICES: usize = 1 << 16;
        let find_max = |indices: &[u32]| dispatch!(Level::new(), _ => indices.iter().copied().fold(0, u32::max));
        // Only a caller that runs in a thread pool has threads to spare.
        let max_value = match rayon::current_thread_index() {
            Some(_) => indices.par_chunks(TASK_INDICES).map(find_max).reduce(|| 0, u32::max),
            None => find_max(indices),
        };
        Error::check_below("feature", max_value as usize, topology.transformer.rows())
    }

    /// Checks the batch's size and labels.
    pub(crate) fn validate_labels(&self, topology: &Topology) -> Result<(), Error> {
        let check_below = |name, max_value: Option<usize>, limit: usize| {
            max_value.map_or(Ok(()), |actual| Error::check_below(name, actual, limit))
        };
        let get_max = |field: fn(&Label) -> u8| self.labels.iter().map(field).max().map(usize::from);
        if self.is_empty() {
            return Err(Error::EmptyBatch);
        }
        check_below("position", Some(self.len() - 1), Self::MAX_POSITIONS)?;
        let index_count = self.indices.len().max(self.get_index_capacity() as usize);
        check_below("index count", Some(index_count), u32::MAX as usize)?;
        let packed_count = if self.tables.is_some() { self.len() } else { 0 };
        Error::check_length("the list of packed positions", self.packed_positions.len(), packed_count)?;
        if self.tables.is_some() {
            return Ok(());
        }
        check_below("stack", get_max(|label| label.stack), topology.stack.buckets)?;
        match topology.transformer.psqt_buckets {
            0 => Ok(()),
            buckets => check_below("PSQT bucket", get_max(|label| label.psqt_bucket), buckets),
        }
    }
}
