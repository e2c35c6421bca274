//! The lowering of a hidden layer's arithmetic and activation, and of the output layer's inputs.

use nnue_format::spec::{self, ActivationBranch, DenseLayerSpec, LayerInputs};
use nnue_sparse_kernels::{ActivationFunction, Arithmetic, Branch, Dense, Hidden, OutputInputs, Shifts};

pub(crate) fn build_hidden_layer(layer: &DenseLayerSpec, dense: Dense) -> Hidden {
    let shifts = Shifts { inputs: layer.input_shift, products: layer.product_shift, outputs: layer.output_shift };
    let arithmetic = match layer.arithmetic {
        spec::Arithmetic::Integer => Arithmetic::Integer(shifts),
        spec::Arithmetic::IntegerProducts | spec::Arithmetic::Float => Arithmetic::Float,
    };
    Hidden { dense, arithmetic, activation: layer.activation.iter().map(build_branch).collect() }
}

fn build_branch(branch: &ActivationBranch) -> Branch {
    let function = match branch.function {
        spec::ActivationFunction::Relu => ActivationFunction::Relu,
        spec::ActivationFunction::Square => ActivationFunction::Square,
        spec::ActivationFunction::SquaredRelu => ActivationFunction::SquaredRelu,
        spec::ActivationFunction::HardSwish => ActivationFunction::HardSwish,
        spec::ActivationFunction::GatedHardSwish => ActivationFunction::GatedHardSwish,
    };
    Branch { function, shift: branch.shift, max: branch.max as f32 }
}

pub(crate) fn to_output_inputs(source: LayerInputs) -> OutputInputs {
    match source {
        LayerInputs::Previous => OutputInputs::Last,
        LayerInputs::Concatenated => OutputInputs::AllHidden,
        LayerInputs::ConcatenatedReversed => OutputInputs::AllHiddenReversed,
        LayerInputs::Sum => OutputInputs::Sum,
    }
}
