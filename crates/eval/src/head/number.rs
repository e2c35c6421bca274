//! The arithmetic of dense layers, in integers and in floats.

use nnue_format::spec::{ActivationBranch, ActivationFunction, DenseLayerSpec};
use nnue_format::{AnyNetwork, Part};

use super::integers::read_integers;
use super::readout::Readout;

/// The type of a head's outputs and activations.
pub(crate) trait Number: Copy + Default + PartialEq {
    /// The type in which products are summed.
    type Sum: Copy + Default;

    fn read_tensor(network: &AnyNetwork, part: Part) -> Vec<Self>;

    /// An output of fc0, from its sum of integer products.
    fn from_products(layer: &DenseLayerSpec, products: i64, bias: Self) -> Self;

    fn shift_inputs(layer: &DenseLayerSpec, inputs: &mut [Self]);

    fn start_sum(bias: Self) -> Self::Sum;

    fn add_product(sum: Self::Sum, input: Self, weight: Self) -> Self::Sum;

    fn finish_sum(layer: &DenseLayerSpec, sum: Self::Sum, bias: Self) -> Self;

    fn add(self, other: Self) -> Self;

    /// Writes one value for each of the leading `outputs`.
    fn activate(branch: &ActivationBranch, outputs: &[Self], activations: &mut [Self]);

    fn compute_positional(readout: &Readout, fc0: &[Self], output: Self) -> i32;
}

#[inline(always)]
fn map_into<T: Copy>(inputs: &[T], outputs: &mut [T], function: impl Fn(T) -> T) {
    for (output, &input) in outputs.iter_mut().zip(inputs) {
        *output = function(input);
    }
}

impl Number for i32 {
    type Sum = i64;

    fn read_tensor(network: &AnyNetwork, part: Part) -> Vec<Self> {
        read_integers(network, part).expect("the evaluator has converted the net")
    }

    #[inline(always)]
    fn from_products(layer: &DenseLayerSpec, products: i64, bias: Self) -> Self {
        let divided = if layer.product_divisor == 1 { products } else { products / i64::from(layer.product_divisor) };
        ((divided >> layer.product_shift) as i32).wrapping_add(bias) >> layer.output_shift
    }

    #[inline(always)]
    fn shift_inputs(layer: &DenseLayerSpec, inputs: &mut [Self]) {
        inputs.iter_mut().for_each(|input| *input >>= layer.input_shift);
    }

    #[inline(always)]
    fn start_sum(_bias: Self) -> i64 {
        0
    }

    #[inline(always)]
    fn add_product(sum: i64, input: Self, weight: Self) -> i64 {
        sum.wrapping_add(i64::from(input) * i64::from(weight))
    }

    #[inline(always)]
    fn finish_sum(layer: &DenseLayerSpec, sum: i64, bias: Self) -> Self {
        Self::from_products(layer, sum, bias)
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn activate(branch: &ActivationBranch, outputs: &[Self], activations: &mut [Self]) {
        let max = i64::from(branch.max as i32);
        let (right, left) = (branch.shift.max(0), (-branch.shift).max(0));
        let scale = |value: i64| ((value >> right).min(max) << left).min(max) as i32;
        match branch.function {
            ActivationFunction::Relu => map_into(outputs, activations, |y| scale(y.max(0).into())),
            ActivationFunction::Square => map_into(outputs, activations, |y| scale(i64::from(y).pow(2))),
            ActivationFunction::SquaredRelu => map_into(outputs, activations, |y| scale(i64::from(y.max(0)).pow(2))),
            ActivationFunction::HardSwish | ActivationFunction::GatedHardSwish => {
                unreachable!("a valid architecture has no hard-swish in an integer layer")
            }
        }
    }

    #[inline(always)]
    fn compute_positional(readout: &Readout, fc0: &[Self], output: Self) -> i32 {
        readout.compute_from_integers(fc0, output)
    }
}

impl Number for f32 {
    type Sum = f32;

    fn read_tensor(network: &AnyNetwork, part: Part) -> Vec<Self> {
        network.values(part).to_floats(1.0)
    }

    #[inline(always)]
    fn from_products(layer: &DenseLayerSpec, products: i64, bias: Self) -> Self {
        products as f32 / layer.bias_scale as f32 + bias
    }

    #[inline(always)]
    fn shift_inputs(_layer: &DenseLayerSpec, _inputs: &mut [Self]) {}

    #[inline(always)]
    fn start_sum(bias: Self) -> f32 {
        bias
    }

    #[inline(always)]
    fn add_product(sum: f32, input: Self, weight: Self) -> f32 {
        sum + input * weight
    }

    #[inline(always)]
    fn finish_sum(_layer: &DenseLayerSpec, sum: f32, _bias: Self) -> Self {
        sum
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn activate(branch: &ActivationBranch, outputs: &[Self], activations: &mut [Self]) {
        let max = branch.max as f32;
        let hard_swish = |y: f32| y * (y + 3.0).clamp(0.0, 6.0) / 6.0;
        match branch.function {
            ActivationFunction::Relu => map_into(outputs, activations, |y| y.max(0.0).min(max)),
            ActivationFunction::Square => map_into(outputs, activations, |y| (y * y).min(max)),
            ActivationFunction::SquaredRelu => map_into(outputs, activations, |y| (y.max(0.0) * y.max(0.0)).min(max)),
            ActivationFunction::HardSwish => map_into(outputs, activations, |y| hard_swish(y).min(max)),
            ActivationFunction::GatedHardSwish => {
                let (gates, values) = outputs.split_at(activations.len());
                for (activation, (&gate, value)) in activations.iter_mut().zip(gates.iter().zip(values)) {
                    *activation = (hard_swish(gate) * value).min(max);
                }
            }
        }
    }

    #[inline(always)]
    fn compute_positional(readout: &Readout, fc0: &[Self], output: Self) -> i32 {
        readout.compute_from_floats(fc0, output)
    }
}
