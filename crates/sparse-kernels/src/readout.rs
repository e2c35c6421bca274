//! Computes a position's outputs from the last layer's sum, the skip path and the PSQT sums.

use crate::{Rounding, Skip, Topology};

impl Rounding {
    /// Rounds a quotient as the engine's right shift does.
    #[inline(always)]
    pub(crate) fn floor(self, value: f64) -> f64 {
        match self {
            Self::Engine => value.floor(),
            Self::None => value,
        }
    }

    /// Rounds a quotient as the engine's signed division does.
    #[inline(always)]
    pub(crate) fn trunc(self, value: f64) -> f64 {
        match self {
            Self::Engine => value.trunc(),
            Self::None => value,
        }
    }
}

impl Topology {
    /// The last layer's output, from its sum of products and its bias.
    #[inline(always)]
    pub(crate) fn compute_output_sum(&self, products: f64, bias: f32) -> f64 {
        let divided = products / f64::from(self.stack.output_divisor);
        self.get_stack_rounding().trunc(divided) + f64::from(bias)
    }

    /// The rounding of values within the stack.
    #[inline(always)]
    pub(crate) fn get_stack_rounding(&self) -> Rounding {
        if self.stack.has_float_tail() { Rounding::None } else { self.precision.activations }
    }

    /// The positional output, from the last layer's sum and the first layer's outputs.
    #[inline(always)]
    pub(crate) fn compute_positional<T: Copy + Into<f64>>(&self, sum: f64, first: &[T]) -> f64 {
        let (rounding, output_scale) = (self.precision.activations, f64::from(self.output_scale));
        let rescale = |sum: f64| rounding.trunc(sum * output_scale / f64::from(self.stack.output.bias_scale));
        let from_end = |offset: usize| -> f64 { first[first.len() - offset].into() };
        match self.stack.skip {
            Skip::None => rescale(sum),
            Skip::Difference => {
                let gain = self.stack.output.bias_scale / self.stack.dense(0).bias_scale;
                rescale(sum + (from_end(2) - from_end(1)) * f64::from(gain))
            }
            Skip::Neuron => {
                let product = match rounding {
                    Rounding::Engine => f64::from((from_end(1) * output_scale) as i64 as i32),
                    Rounding::None => from_end(1) * output_scale,
                };
                rescale(sum) + rounding.trunc(product / f64::from(self.stack.dense(0).bias_scale))
            }
        }
    }

    /// The derivative of the positional output with respect to the last layer's sum.
    #[inline(always)]
    pub(crate) fn get_sum_derivative(&self) -> f32 {
        self.output_scale / self.stack.output.bias_scale
    }

    /// The derivatives of the positional output with respect to the first layer's last two neurons, along the skip
    /// path.
    #[inline(always)]
    pub(crate) fn get_skip_derivatives(&self) -> Option<[f32; 2]> {
        let derivative = self.output_scale / self.stack.dense(0).bias_scale;
        match self.stack.skip {
            Skip::None => None,
            Skip::Difference => Some([derivative, -derivative]),
            Skip::Neuron => Some([0.0, derivative]),
        }
    }
}
