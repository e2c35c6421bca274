//! The dense layers as `head.cu` takes them.

use super::arguments::{self, Layer, MAX_BRANCHES, MAX_INPUT_RANGES};
use crate::quantization::Quantizer;
use crate::topology::{MAX_EXACT_INTEGER, shift_to_factor};
use crate::{ActivationFunction, Branch, Rounding, Stack, Tensor, Topology};

const _: () = assert!(MAX_BRANCHES == Stack::MAX_BRANCHES && MAX_INPUT_RANGES == Stack::MAX_INPUT_RANGES);

/// The outputs of the dense layers before `layer`.
pub(super) fn count_neurons_before(topology: &Topology, layer: usize) -> usize {
    (0..layer).map(|before| topology.stack.dense(before).outputs).sum()
}

/// Whether a sum of `term_count` products of `layer` can exceed the integers that are exact in a float.
pub(super) fn can_exceed_floats(topology: &Topology, layer: usize, term_count: usize) -> bool {
    let Quantizer { min, max, .. } = Quantizer::new(topology, Tensor::Weight(layer));
    term_count as f32 * topology.get_max_input(layer) * max.max(-min) > MAX_EXACT_INTEGER
}

/// All of a [`Layer`] but the pointers and strides of its tensors.
pub(super) fn describe_arithmetic(topology: &Topology, layer: usize) -> Layer {
    let stack = &topology.stack;
    let (dense, shifts) = (stack.dense(layer), stack.get_shifts(layer));
    let is_rounded = topology.get_stack_rounding() == Rounding::Engine;
    let is_inexact = is_rounded && can_exceed_floats(topology, layer, arguments::EXACT_TERMS);
    let mut description = Layer {
        // The first layer has one empty range, for its bias.
        input_range_count: 1,
        first_neuron: count_neurons_before(topology, layer) as u32,
        outputs: dense.outputs as u32,
        needs_wide_products: (is_inexact || shifts.inputs > 0).into(),
        input_shift: shifts.inputs,
        product_shift: shifts.products,
        output_shift: shifts.outputs,
        input_factor: shift_to_factor(shifts.inputs),
        product_factor: shift_to_factor(shifts.products),
        output_factor: shift_to_factor(shifts.outputs),
        weight_scale: dense.weight_scale,
        bias_scale: dense.bias_scale / shift_to_factor(shifts.products),
        ..Layer::default()
    };
    if layer > 0 {
        let ranges = stack.list_input_ranges(layer);
        description.input_range_count = ranges.len() as u32;
        for (target, range) in description.input_ranges.iter_mut().zip(ranges) {
            *target = arguments::InputRange {
                first_activation: range.activations.start as u32,
                first_input: range.first_input as u32,
                count: range.activations.len() as u32,
            };
        }
    }
    if let Some(hidden) = stack.hidden.get(layer) {
        description.first_activation = stack.get_activation_range(layer).start as u32;
        description.activated = stack.count_activated_neurons(layer) as u32;
        description.is_gated = hidden.is_gated().into();
        description.argument_factor = hidden.get_argument_factor();
        description.argument_derivative = hidden.get_argument_derivative();
        description.branch_count = hidden.activation.len() as u32;
        for (target, &branch) in description.branches.iter_mut().zip(&hidden.activation) {
            *target = describe_branch(branch);
        }
    }
    description
}

fn describe_branch(Branch { function, shift, max }: Branch) -> arguments::Branch {
    arguments::Branch {
        function: match function {
            ActivationFunction::Relu => arguments::ActivationFunction::Relu,
            ActivationFunction::Square => arguments::ActivationFunction::Square,
            ActivationFunction::SquaredRelu => arguments::ActivationFunction::SquaredRelu,
            ActivationFunction::HardSwish => arguments::ActivationFunction::HardSwish,
            ActivationFunction::GatedHardSwish => arguments::ActivationFunction::GatedHardSwish,
        },
        right_shift: shift.clamp(0, 63) as u32,
        left_shift: shift.min(0).unsigned_abs(),
        factor: shift_to_factor(shift),
        max,
        integer_max: max as i32,
    }
}
