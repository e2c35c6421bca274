//! Dense layers and their activations.

use crate::Layer;

/// One affine layer and its activation. Each layer stack has its own weights.
///
/// In integers, with arithmetic shifts and a truncating division:
/// `y = ((products / product_divisor >> product_shift) + bias) >> output_shift`, where `products` is the sum of
/// `(input >> input_shift) * weight`.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseLayerSpec {
    /// `fc0`, `fc1` or `fc2`.
    pub name: &'static str,
    /// Which activations the layer reads.
    pub source: LayerInputs,
    /// The number of inputs.
    pub inputs: usize,
    /// The number of outputs.
    pub outputs: usize,
    /// How many leading outputs are activated. The others are a skip neuron or the second half of a gated layer.
    pub neurons: usize,
    /// The number types that the layer computes in.
    pub arithmetic: Arithmetic,
    /// The scale of the weights; 1 for floats.
    pub weight_scale: f64,
    /// The scale of the sum that the bias is added to; 1 in a float layer.
    pub bias_scale: f64,
    /// The right shift of each input of an integer layer after fc0.
    pub input_shift: u32,
    /// The divisor of the sum of products.
    pub product_divisor: i32,
    /// The right shift of the sum of products, before the bias is added.
    pub product_shift: u32,
    /// The right shift after the bias is added.
    pub output_shift: u32,
    /// Each branch gives one value per neuron, and their results are concatenated. Empty in the last layer.
    pub activation: Vec<ActivationBranch>,
}

/// The inputs of a dense layer; `h1` and `h2` are the activations of fc0 and fc1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum LayerInputs {
    /// The activations of the layer before it, or for fc0 the transformer's.
    #[default]
    Previous,
    /// `h1 ++ h2`.
    Concatenated,
    /// `h2 ++ h1`.
    ConcatenatedReversed,
    /// `h2 + h1`, element by element.
    Sum,
}

impl LayerInputs {
    /// Every variant.
    pub const ALL: [Self; 4] = [Self::Previous, Self::Concatenated, Self::ConcatenatedReversed, Self::Sum];

    /// The inputs of fc2 as a formula, in which `++` concatenates.
    pub const fn formula(self) -> &'static str {
        ["h2", "h1 ++ h2", "h2 ++ h1", "h2 + h1"][self as usize]
    }
}

/// The number types of a dense layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// Integers throughout. The result wraps at 32 bits.
    Integer,
    /// Integer products, then `y = products / bias_scale + bias` in `f32`.
    IntegerProducts,
    /// `f32`: the bias, then each product in the order of the inputs.
    Float,
}

/// One part of a layer's activation: `min(function(y) * 2^-shift, max)`, rounded down in an integer layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ActivationBranch {
    /// The function.
    pub function: ActivationFunction,
    /// The right shift of the function's result; negative for a left shift. 0 for floats.
    pub shift: i32,
    /// The upper bound; infinite for none.
    pub max: f64,
}

/// A function of a neuron's output `y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActivationFunction {
    /// `max(y, 0)`.
    Relu,
    /// `y^2`, also of a negative `y`.
    Square,
    /// `max(y, 0)^2`.
    SquaredRelu,
    /// `y * clamp(y + 3, 0, 6) / 6`. For floats only.
    HardSwish,
    /// The hard-swish of `y`, times the output that is `neurons` after it. For floats only.
    GatedHardSwish,
}

impl ActivationFunction {
    /// The name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Relu => "linear",
            Self::Square | Self::SquaredRelu => "squared",
            Self::HardSwish => "hard-swish",
            Self::GatedHardSwish => "gated",
        }
    }
}

impl DenseLayerSpec {
    /// A layer of the shape and scales of `layer` that reads the previous one, with no shifts and no activation.
    pub fn new(layer: &Layer, arithmetic: Arithmetic) -> Self {
        Self {
            name: layer.name,
            source: LayerInputs::Previous,
            inputs: layer.inputs,
            outputs: layer.outputs,
            neurons: layer.outputs,
            arithmetic,
            weight_scale: layer.weight_scale,
            bias_scale: layer.bias_scale,
            input_shift: 0,
            product_divisor: 1,
            product_shift: 0,
            output_shift: 0,
            activation: Vec::new(),
        }
    }

    /// The number of values that the activation gives.
    pub fn activation_len(&self) -> usize {
        self.neurons * self.activation.len()
    }

    pub(super) fn has_same_structure(&self, other: &Self) -> bool {
        let describe = |layer: &Self| {
            let branches = layer.activation.iter().map(|branch| (branch.function, branch.max.is_finite()));
            (layer.source, [layer.inputs, layer.outputs, layer.neurons], branches.collect::<Vec<_>>())
        };
        describe(self) == describe(other)
    }
}
