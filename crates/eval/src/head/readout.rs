//! The positional output, from the last layer's output and the skip connection.

use nnue_format::NetworkSpec;
use nnue_format::spec::{DenseLayerSpec, SkipConnection};

pub(crate) struct Readout {
    skip: SkipConnection,
    raw_scale: i32,
    fc0_outputs: usize,
    fc0_scale: f64,
    /// The scale at which the output and a skip difference are added.
    sum_scale: f64,
    /// The factors that convert the output and a skip difference to `sum_scale`.
    factors: [i32; 2],
}

fn get_output_scale(layer: &DenseLayerSpec) -> f64 {
    layer.bias_scale / f64::from(layer.output_shift).exp2()
}

impl Readout {
    pub(super) fn new(spec: &NetworkSpec) -> Self {
        let (fc0, last) = (&spec.layers[0], &spec.layers[spec.layers.len() - 1]);
        let (fc0_scale, last_scale) = (get_output_scale(fc0), get_output_scale(last));
        let sum_scale = match spec.output.skip {
            SkipConnection::Difference => last_scale.max(fc0_scale),
            _ => last_scale,
        };
        Self {
            skip: spec.output.skip,
            raw_scale: spec.output.raw_scale,
            fc0_outputs: fc0.outputs,
            fc0_scale,
            sum_scale,
            factors: [last_scale, fc0_scale].map(|scale| (sum_scale / scale) as i32),
        }
    }

    /// `fc0` holds that layer's outputs before their activation.
    #[inline(always)]
    pub(super) fn compute_from_integers(&self, fc0: &[i32], output: i32) -> i32 {
        // Each product is below 2^53, so the quotient truncates as an integer division does.
        let to_raw = |sum: i32| (f64::from(sum) * f64::from(self.raw_scale) / self.sum_scale) as i64 as i32;
        let from_end = |offset: usize| fc0[self.fc0_outputs - offset];
        match self.skip {
            SkipConnection::None => to_raw(output),
            SkipConnection::Neuron => {
                // This product wraps in the engines, and an official net overflows it.
                let product = from_end(1).wrapping_mul(self.raw_scale);
                to_raw(output).wrapping_add((f64::from(product) / self.fc0_scale) as i32)
            }
            SkipConnection::Difference => {
                let difference = from_end(2).wrapping_sub(from_end(1));
                to_raw(output.wrapping_mul(self.factors[0]).wrapping_add(difference.wrapping_mul(self.factors[1])))
            }
        }
    }

    /// As [`Self::compute_from_integers`], for outputs at the scale 1.
    #[inline(always)]
    pub(super) fn compute_from_floats(&self, fc0: &[f32], output: f32) -> i32 {
        let from_end = |offset: usize| fc0[self.fc0_outputs - offset];
        let sum = match self.skip {
            SkipConnection::None => output,
            SkipConnection::Neuron => output + from_end(1),
            SkipConnection::Difference => output + (from_end(2) - from_end(1)),
        };
        (sum * self.raw_scale as f32) as i32
    }
}
