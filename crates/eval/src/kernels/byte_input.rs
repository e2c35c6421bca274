//! fc0's inputs as bytes, most groups of which are zero.

use fearless_simd::Simd;
use nnue_format::Tensor;

use super::dense::{find_nonzero_groups, get_padded_input_len};
use super::{LANES, PackedLayer, TransformerActivation};

pub(crate) struct ByteInput {
    len: usize,
    /// Followed by zeros, at least one vector of them.
    values: Tensor<u8>,
    groups: Vec<u16>,
}

impl ByteInput {
    pub(crate) fn new(len: usize) -> Self {
        let padded_len = get_padded_input_len(len);
        Self { len, values: Tensor::zeroed(padded_len), groups: vec![0; padded_len / 4 + LANES] }
    }

    pub(crate) fn values(&self) -> &[u8] {
        &self.values[..self.len]
    }

    /// Activates both accumulators, and computes the outputs of `layer` from the nonzero groups.
    #[inline(always)]
    pub(crate) fn forward<S: Simd>(
        &mut self,
        simd: S,
        activation: &TransformerActivation,
        [stm, nstm]: [&[i16]; 2],
        layer: &PackedLayer,
        outputs: &mut [i32],
    ) {
        let values = &mut *self.values;
        let (first, second) = values[..self.len].split_at_mut(self.len / 2);
        activation.apply(simd, stm, first);
        activation.apply(simd, nstm, second);
        let groups = find_nonzero_groups(simd, values, &mut self.groups);
        layer.forward(simd, values, groups.iter().map(|quad| quad.map(usize::from)), outputs);
    }
}
