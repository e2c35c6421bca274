//! Float weights in memory.

use nnue_sparse_kernels::{Parameters, Tensor};

use crate::coalesced::Addends;
use crate::{Error, Model, Source};

/// A model with all its weights in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct FloatModel {
    model: Model,
    parameters: Parameters,
}

impl FloatModel {
    /// Copies `source` as [`Model::fill`] reads it.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is incompatible with `model` or cannot be read.
    pub fn new(model: &Model, source: &dyn Source) -> Result<Self, Error> {
        let mut copy = Self::zeros(model);
        for (tensor, values) in copy.parameters.iter_mut() {
            model.fill(source, tensor, values)?;
        }
        Ok(copy)
    }

    /// A model whose weights are all zero.
    pub fn zeros(model: &Model) -> Self {
        Self { model: model.clone(), parameters: Parameters::zeros(&model.shapes) }
    }

    /// The values of one tensor.
    pub fn tensor(&self, tensor: Tensor) -> &[f32] {
        &self.parameters[tensor]
    }

    /// The values of one tensor, mutably.
    pub fn tensor_mut(&mut self, tensor: Tensor) -> &mut [f32] {
        &mut self.parameters[tensor]
    }

    /// Adds the virtual rows to their real rows and zeroes them. The exported net stays the same.
    pub fn coalesce(&mut self) {
        let topology = &self.model.shapes;
        for (tensor, values) in self.parameters.iter_mut().filter(|(tensor, _)| tensor.table().is_some()) {
            let (real, factors) = values.split_at_mut(topology.count_real_rows(tensor) * topology.shape(tensor)[1]);
            Addends { factor_rows: factors.to_vec(), shared: Vec::new() }.add_to(topology, tensor, 0, real);
            factors.fill(0.0);
        }
    }
}

impl Source for FloatModel {
    fn model(&self) -> &Model {
        &self.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        let start = first_row * self.model.shape(tensor)[1];
        out.copy_from_slice(&self.parameters[tensor][start..][..out.len()]);
        Ok(())
    }
}
