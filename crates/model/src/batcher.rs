//! Conversion of positions to a backend's batch.

use nnue_features::{FeatureSet, Position, select_psqt_bucket, select_stack};
use nnue_sparse_kernels::{Batch, Label};

use crate::Model;
use crate::feature_tables::pack_position;

/// Adds positions to batches, without allocating for each. A packed batch, which must have the model's
/// [tables](Model::build_feature_tables), gets the positions themselves in place of their features.
pub struct Batcher<'a> {
    model: &'a Model,
    active: [Vec<u32>; 2],
}

impl Model {
    /// Creates a [`Batcher`]. Each thread needs its own.
    pub fn batcher(&self) -> Batcher<'_> {
        Batcher { model: self, active: [(); 2].map(|()| vec![0; self.features.max_active()]) }
    }
}

impl Batcher<'_> {
    /// `score` and `result` (0, 0.5 or 1) are those of the side to move.
    #[inline]
    pub fn push(&mut self, batch: &mut Batch, position: &Position, score: f32, result: f32) {
        self.push_labeled(batch, position, Label { score, result, ..Label::default() });
    }

    /// As [`push`](Self::push), with all of `label` but its stack and PSQT bucket, which `position` determines.
    #[inline]
    pub fn push_labeled(&mut self, batch: &mut Batch, position: &Position, label: Label) {
        if batch.tables().is_some() {
            return batch.push_packed(pack_position(position), label);
        }
        let [stm_rows, nstm_rows] = &mut self.active;
        let [stm_count, nstm_count] = self.model.features.write_both(position, [stm_rows, nstm_rows]);
        let spec = self.model.network_spec();
        let (stack, psqt_bucket) = (select_stack(spec, position) as u8, select_psqt_bucket(spec, position) as u8);
        let label = Label { stack, psqt_bucket, ..label };
        batch.push(&stm_rows[..stm_count], &nstm_rows[..nstm_count], label);
    }
}
