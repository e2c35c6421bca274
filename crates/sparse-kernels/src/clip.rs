//! Clipping weights to their limits.

use crate::quantization::{add_virtual_rows, clamp};
use crate::{Clipping, Parameters, Tensor, Topology};

/// A tensor's limits as floats.
#[derive(Clone, Copy)]
pub(crate) struct Clip {
    pub(crate) min: f32,
    pub(crate) max: f32,
    /// Whether the limits apply to the sum of a weight and its addends: its virtual rows or its factorizers.
    pub(crate) binds_sum: bool,
}

impl Clip {
    pub(crate) fn new(topology: &Topology, tensor: Tensor) -> Option<Self> {
        let binds_sum = match tensor {
            Tensor::Table(table) => {
                let table = &topology.transformer.tables[table];
                table.clipping == Clipping::SummedRow && table.factors.count() > 0
            }
            _ => topology.list_factorizer_tensors(tensor).next().is_some(),
        };
        let (limits, scale) = (topology.limits(tensor)?, topology.scale(tensor));
        Some(Self { min: limits.min / scale, max: limits.max / scale, binds_sum })
    }

    /// `addends` has the sum of each weight's addends, and is read only if the limits apply to the sum.
    #[inline(always)]
    pub(crate) fn apply(clip: Option<Self>, addends: &[f32], weights: &mut [f32]) {
        let Some(Self { min, max, binds_sum }) = clip else {
            return;
        };
        if !binds_sum {
            for weight in weights {
                *weight = clamp(*weight, min, max);
            }
            return;
        }
        // Few weights are out of range, and memory that is only read need not be written back.
        let mut is_out_of_range = false;
        for (&weight, addend) in weights.iter().zip(addends) {
            is_out_of_range |= (weight < min - addend) | (weight > max - addend);
        }
        if is_out_of_range {
            for (weight, addend) in weights.iter_mut().zip(addends) {
                *weight = clamp(*weight, min - addend, max - addend);
            }
        }
    }
}

impl Topology {
    /// Clips weights as a training step does. Where limits apply to a sum, the addends do not change.
    pub fn clip(&self, weights: &mut Parameters) {
        for tensor in self.tensors() {
            let (clip, [_, columns]) = (Clip::new(self, tensor), self.shape(tensor));
            if !clip.is_some_and(|clip| clip.binds_sum) {
                Clip::apply(clip, &[], &mut weights[tensor]);
                continue;
            }
            let mut addends = vec![0.0; self.count_real_rows(tensor) * columns];
            if let Tensor::Table(table) = tensor {
                let virtual_rows = &weights[tensor][addends.len()..];
                add_virtual_rows(&self.transformer.tables[table].factors, virtual_rows, columns, 0, &mut addends);
            } else if let Some(factorizers) = self.get_factorizers(tensor, |tensor| &weights[tensor]) {
                factorizers.add_to(0, &mut addends);
            }
            Clip::apply(clip, &addends, &mut weights[tensor]);
        }
    }
}
