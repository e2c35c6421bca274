//! Export of float weights to a quantized net.

use nnue_format::{AnyNetwork, ValuesMut};
use nnue_quant::{Integer, Quantiser, Unfit};
use nnue_sparse_kernels::Tensor;
use rayon::prelude::*;

use crate::coalesced::CoalescedTensor;
use crate::model::to_part;
use crate::source::rows_per_task;
use crate::{Error, Model, Source};

/// An exported net, and the number of clamped weights.
#[derive(Debug)]
pub struct Export {
    /// The net, with an empty description.
    pub network: AnyNetwork,
    /// Each tensor that had weights beyond its clip limits, and how many.
    pub clamped: Vec<(Tensor, u64)>,
}

impl Model {
    /// Coalesces `source` and rounds it at this model's scales, exactly as quantization-aware
    /// training does.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is incompatible or unreadable, or has a NaN or a value without a
    /// clip limit that overflows its integer type.
    pub fn export(&self, source: &dyn Source) -> Result<Export, Error> {
        self.check_compatible(source.model())?;
        let mut network = AnyNetwork::zeroed(self.architecture().clone())?;
        let mut clamped = Vec::new();
        for tensor in self.tensors() {
            let Some(part) = to_part(tensor) else {
                continue;
            };
            let tensor_quantizer = TensorQuantizer {
                coalesced: CoalescedTensor::new(source, tensor)?,
                quantizer: self.quantizer(part),
                columns: self.shape(tensor)[1],
                tensor,
            };
            let count = network.fill(part, |values| match values {
                ValuesMut::I8(values) => tensor_quantizer.quantize(values),
                ValuesMut::I16(values) => tensor_quantizer.quantize(values),
                ValuesMut::I32(values) => tensor_quantizer.quantize(values),
                ValuesMut::F32(values) => tensor_quantizer
                    .convert(values, |floats, out| tensor_quantizer.quantizer.scale_floats(floats, out).map(|()| 0)),
            })?;
            if count > 0 {
                clamped.push((tensor, count));
            }
        }
        Ok(Export { network, clamped })
    }
}

/// Rounds one tensor, and counts the weights that it clamps.
struct TensorQuantizer<'a> {
    tensor: Tensor,
    columns: usize,
    coalesced: CoalescedTensor<'a>,
    quantizer: Quantiser,
}

impl TensorQuantizer<'_> {
    fn quantize<T: Integer>(&self, out: &mut [T]) -> Result<u64, Error> {
        self.convert(out, |floats, out| self.quantizer.quantise(floats, out))
    }

    fn convert<T: Send>(
        &self,
        out: &mut [T],
        convert: impl Fn(&[f32], &mut [T]) -> Result<u64, Unfit> + Sync,
    ) -> Result<u64, Error> {
        let (tensor, rows) = (self.tensor, rows_per_task(self.columns));
        let tasks = out.par_chunks_mut(rows * self.columns).enumerate();
        tasks
            .map_init(Vec::new, |floats, (task, out)| {
                floats.resize(out.len(), 0.0);
                self.coalesced.read(task * rows, floats)?;
                convert(floats, out).map_err(|value| Error::Quantization { tensor, value })
            })
            .sum()
    }
}
