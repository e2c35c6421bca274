//! The activations of the hidden layers, for a block of positions.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::matmul::{Group, Panel};
use crate::simd::CacheLine;
use crate::topology::shift_to_factor;
use crate::{ActivationFunction, Branch, Rounding, Topology};

#[inline(always)]
pub(super) fn floor<S: Simd>(rounding: Rounding, value: f32x16<S>) -> f32x16<S> {
    if rounding == Rounding::Engine { value.floor() } else { value }
}

/// As [`floor`] of the exact product, which can have more than 24 bits.
#[inline(always)]
pub(super) fn floor_product<S: Simd>(rounding: Rounding, left: f32x16<S>, right: f32x16<S>) -> f32x16<S> {
    if rounding == Rounding::None {
        return left * right;
    }
    // The product may have been rounded up to an integer.
    let floored = (left * right).floor();
    left.mul_add_precise(right, -floored).simd_lt(0.0).select(floored - 1.0, floored)
}

/// The activation of a hidden layer. Its values fill one line for each branch and group of neurons.
pub(super) struct ActivationLayer {
    branches: Vec<Branch>,
    rounding: Rounding,
    /// The factor that converts the layer's outputs to the functions' argument.
    argument_factor: f32,
    /// The derivative of that argument with respect to the sum of products.
    argument_derivative: f32,
    /// The groups of activated neurons. A gated layer has twice as many groups of outputs.
    neuron_groups: usize,
    is_gated: bool,
}

impl ActivationLayer {
    pub(super) fn new(topology: &Topology, layer: usize, neuron_groups: usize) -> Self {
        let hidden = &topology.stack.hidden[layer];
        Self {
            branches: hidden.activation.clone(),
            rounding: topology.get_stack_rounding(),
            argument_factor: hidden.get_argument_factor(),
            argument_derivative: hidden.get_argument_derivative(),
            neuron_groups,
            is_gated: hidden.is_gated(),
        }
    }

    /// The lines of values per position.
    pub(super) fn line_count(&self) -> usize {
        self.branches.len() * self.neuron_groups
    }

    /// The lines of derivatives per position: a gated value has one for each of its two outputs.
    pub(super) fn derivative_count(&self) -> usize {
        self.line_count() << usize::from(self.is_gated)
    }

    /// Computes `values`, and their `derivatives` with respect to the layer's sums of products.
    pub(super) fn forward(&self, level: Level, outputs: &[Group], values: &mut [Panel], derivatives: &mut [Group]) {
        let Self { rounding, argument_factor, neuron_groups, .. } = *self;
        for (branch_index, &Branch { function, shift, max }) in self.branches.iter().enumerate() {
            let factor = shift_to_factor(shift);
            let gain = factor * self.argument_derivative;
            dispatch!(level, simd => for group in 0..neuron_groups {
                let (line, zero) = (branch_index * neuron_groups + group, f32x16::splat(simd, 0.0));
                let values = &mut values[line / 2];
                // Expands to one loop per function, so that no loop has to choose.
                macro_rules! activate {
                    (min = $min:expr, |$position:ident, $y:ident| $value_and_derivative:expr) => {
                        for ($position, [output]) in outputs[group].iter().enumerate() {
                            let $y = output.load(simd) * argument_factor;
                            let (value, derivative) = $value_and_derivative;
                            let clamped = value.max($min).min(max);
                            let derivative = clamped.simd_eq(value).select(derivative, zero);
                            values[$position][line % 2] = CacheLine::new(clamped);
                            derivatives[line][$position] = [CacheLine::new(derivative)];
                        }
                    };
                }
                match function {
                    ActivationFunction::Relu => activate!(min = 0.0, |position, y| (floor(rounding, y * factor), zero + gain)),
                    ActivationFunction::Square => activate!(min = 0.0, |position, y| {
                        (floor_product(rounding, y * factor, y), y * (2.0 * gain))
                    }),
                    ActivationFunction::SquaredRelu => activate!(min = 0.0, |position, y| {
                        let y = y.max(0.0);
                        (floor_product(rounding, y * factor, y), y * (2.0 * gain))
                    }),
                    ActivationFunction::HardSwish => activate!(min = f32::MIN, |position, y| {
                        let (swish, derivative) = compute_hard_swish(y);
                        (swish * factor, derivative * gain)
                    }),
                    ActivationFunction::GatedHardSwish => activate!(min = f32::MIN, |position, y| {
                        let (swish, derivative) = compute_hard_swish(y);
                        let multiplier = outputs[neuron_groups + group][position][0].load(simd) * argument_factor;
                        let value = swish * multiplier * factor;
                        let multiplier_derivative = value.simd_le(max).select(swish * gain, zero);
                        derivatives[neuron_groups + group][position] = [CacheLine::new(multiplier_derivative)];
                        (value, derivative * multiplier * gain)
                    }),
                }
            });
        }
    }

    /// The gradient of the layer's sums of products, from that of its values.
    pub(super) fn backward(&self, level: Level, d_values: &[Panel], derivatives: &[Group], d_outputs: &mut [Group]) {
        bytemuck::fill_zeroes(d_outputs);
        dispatch!(level, simd => for (index, derivatives) in derivatives.iter().enumerate() {
            let (line, group) = (index % self.line_count(), index % d_outputs.len());
            for (position, [d_output]) in d_outputs[group].iter_mut().enumerate() {
                d_output.add(d_values[line / 2][position][line % 2].load(simd) * derivatives[position][0].load(simd));
            }
        });
    }
}

/// The hard-swish of `y`, and its derivative.
#[inline(always)]
fn compute_hard_swish<S: Simd>(y: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    let sixth = y * (1.0 / 6.0);
    let gate = (sixth + 0.5).max(0.0).min(1.0);
    (y * gate, y.abs().simd_le(3.0).select(gate + sixth, gate))
}

/// Shifts the inputs of a layer right, by multiplying them with `factor`.
pub(super) fn shift_inputs(level: Level, rounding: Rounding, factor: f32, inputs: &[Panel], shifted: &mut [Panel]) {
    let (inputs, shifted) = (inputs.as_flattened().as_flattened(), shifted.as_flattened_mut().as_flattened_mut());
    dispatch!(level, simd => for (input, shifted) in inputs.iter().zip(shifted) {
        *shifted = CacheLine::new(floor(rounding, input.load(simd) * factor));
    });
}
