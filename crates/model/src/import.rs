//! A net's values as float weights.

use nnue_features::CustomFeatureSets;
use nnue_format::{AnyNetwork, Values};
use nnue_quant::WeightRange;
use nnue_sparse_kernels::Tensor;

use crate::model::to_part;
use crate::{Error, Model, Source};

/// The float weights of a net. Exporting them reproduces the net's weights.
pub struct DequantizedWeights {
    network: AnyNetwork,
    model: Model,
}

impl DequantizedWeights {
    /// Wraps `network`. Virtual rows and factorizers are absent or zero.
    ///
    /// # Errors
    ///
    /// Returns an error if the net needs a custom feature set, or its architecture is not a valid model.
    pub fn new(network: impl Into<AnyNetwork>) -> Result<Self, Error> {
        Self::with_custom_sets(network.into(), CustomFeatureSets::default())
    }

    /// As [`new`](Self::new), for a net with custom feature sets.
    ///
    /// # Errors
    ///
    /// Returns an error if `custom_sets` lacks a feature set, or the architecture is not a valid model.
    pub fn with_custom_sets(network: AnyNetwork, custom_sets: CustomFeatureSets) -> Result<Self, Error> {
        let model = Model::unfactorized(network.architecture(), custom_sets, WeightRange::from_network(&network))?;
        Ok(Self { network, model })
    }
}

impl Source for DequantizedWeights {
    fn model(&self) -> &Model {
        &self.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        let Some(part) = to_part(tensor) else {
            out.fill(0.0);
            return Ok(());
        };
        let (values, quantizer) = (self.network.values(part), self.model.quantizer(part));
        let start = values.len().min(first_row * self.model.shape(tensor)[1]);
        let (real, virtual_rows) = out.split_at_mut(out.len().min(values.len() - start));
        virtual_rows.fill(0.0);
        let range = start..start + real.len();
        match values {
            Values::I8(values) => quantizer.dequantize(&values[range], real),
            Values::I16(values) => quantizer.dequantize(&values[range], real),
            Values::I32(values) => quantizer.dequantize(&values[range], real),
            Values::F32(values) => {
                let floats = real.iter_mut().zip(&values[range]);
                floats.for_each(|(float, value)| *float = value / quantizer.scale);
                Ok(())
            }
        }
        .map_err(|value| Error::Quantization { tensor, value })
    }
}
