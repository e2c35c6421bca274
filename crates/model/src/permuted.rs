//! Float weights with the transformer's outputs in another order.

use nnue_quant::{Permutation, PermutationError};
use nnue_sparse_kernels::Tensor;

use crate::{Error, Model, Source};

/// A source whose export is the [permuted](Permutation::apply) export of another. Virtual rows and
/// factorizers are permuted too, so training can continue from it.
pub struct Permuted<'a> {
    source: &'a dyn Source,
    permutation: &'a Permutation,
}

impl<'a> Permuted<'a> {
    /// Checks that the permutation has the length that the source needs.
    ///
    /// # Errors
    ///
    /// Returns an error if the length of `permutation` does not match the model.
    pub fn new(source: &'a dyn Source, permutation: &'a Permutation) -> Result<Self, PermutationError> {
        permutation.check_len(source.model().network_spec())?;
        Ok(Self { source, permutation })
    }
}

impl Source for Permuted<'_> {
    fn model(&self) -> &Model {
        self.source.model()
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        self.source.read(tensor, first_row, out)?;
        if let Tensor::Table(_)
        | Tensor::TransformerBias
        | Tensor::SharedWeight
        | Tensor::GroupWeight(0)
        | Tensor::Weight(0) = tensor
        {
            self.permutation.reorder(out);
        }
        Ok(())
    }
}
