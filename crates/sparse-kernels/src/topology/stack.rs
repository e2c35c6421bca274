//! The dense layers and the connections between them.

use std::ops::Range;

use super::activation::{ActivationFunction, Arithmetic, Branch, Shifts, shift_to_factor};
use super::table::{Factors, Limits};
use crate::Error;

/// The dense layers, of which each bucket has its own copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    /// The number of copies.
    pub buckets: usize,
    /// Whether the first layer also has a weight and a bias that are added to every bucket's.
    pub shared: bool,
    /// The groups of each stack. Every layer has a weight and a bias per group, which are added to the stack's own.
    pub factors: Factors,
    /// The layers before the output.
    pub hidden: Vec<Hidden>,
    /// The last layer, which has one output.
    pub output: Dense,
    /// The inputs of the last layer.
    pub output_inputs: OutputInputs,
    /// The divisor of the last layer's sum of products, which is truncated before the bias is added. It is 1 except
    /// for engines that feed squared accumulators directly into the output.
    pub output_divisor: f32,
    /// The skip connection from the first hidden layer to the output.
    pub skip: Skip,
}

/// An affine layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dense {
    /// Outputs per bucket, a skip neuron included.
    pub outputs: usize,
    /// The scale of the weights.
    pub weight_scale: f32,
    /// The scale of the bias, and so of the sum that it is added to.
    pub bias_scale: f32,
    /// Clip limits of the weights. With factorizers, they apply to the sum.
    pub limits: Option<Limits>,
    /// Clip limits of the bias, likewise.
    pub bias_limits: Option<Limits>,
}

/// An affine layer and its activation.
#[derive(Clone, Debug, PartialEq)]
pub struct Hidden {
    /// The affine part.
    pub dense: Dense,
    /// The number type. Either all hidden layers of a stack compute in integers, or none does.
    pub arithmetic: Arithmetic,
    /// Each branch gives one value per activated neuron, and their results are concatenated.
    pub activation: Vec<Branch>,
}

impl Hidden {
    /// Whether the second half of the outputs multiplies the activations of the first half.
    pub(crate) fn is_gated(&self) -> bool {
        self.activation.iter().any(|branch| branch.function == ActivationFunction::GatedHardSwish)
    }

    /// The factor that converts the layer's sum, with its bias and shifts, to the argument of its activation.
    pub(crate) fn get_argument_factor(&self) -> f32 {
        match self.arithmetic {
            Arithmetic::Integer(_) => 1.0,
            Arithmetic::Float => self.dense.bias_scale.recip(),
        }
    }

    /// The derivative of that argument with respect to the sum of products.
    pub(crate) fn get_argument_derivative(&self) -> f32 {
        match self.arithmetic {
            Arithmetic::Integer(shifts) => shift_to_factor(shifts.products + shifts.outputs),
            Arithmetic::Float => self.get_argument_factor(),
        }
    }
}

/// The inputs of the output layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputInputs {
    /// The activations of the layer before it.
    Last,
    /// The activations of all hidden layers, in order.
    AllHidden,
    /// The activations of all hidden layers, the last layer's first.
    AllHiddenReversed,
    /// The element-wise sum of the activations of all hidden layers.
    Sum,
}

/// Activations that are added to consecutive inputs of a layer.
pub(crate) struct InputRange {
    /// A range of the concatenated activations of all hidden layers.
    pub(crate) activations: Range<usize>,
    pub(crate) first_input: usize,
}

/// The skip connection from the first hidden layer to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// No skip connection.
    None,
    /// Its last neuron, which is not activated. The engine rescales it in wrapping 32 bits.
    Neuron,
    /// Its second-to-last neuron minus its last, added before the output is rescaled.
    Difference,
}

impl Stack {
    /// The maximum number of branches in an activation.
    pub const MAX_BRANCHES: usize = 4;
    /// The maximum number of hidden layers that the output layer can add or reverse.
    pub const MAX_INPUT_RANGES: usize = 2;

    /// The number of layers, the output included.
    pub fn layer_count(&self) -> usize {
        self.hidden.len() + 1
    }

    /// Layer `layer`, counting the output last.
    pub fn dense(&self, layer: usize) -> &Dense {
        self.hidden.get(layer).map_or(&self.output, |hidden| &hidden.dense)
    }

    /// The scale of the first layer's inputs.
    pub fn get_input_scale(&self) -> f64 {
        let first = self.dense(0);
        let divisor = self.output_divisor / shift_to_factor(self.get_shifts(0).products);
        f64::from(first.bias_scale) * f64::from(divisor) / f64::from(first.weight_scale)
    }

    /// The shifts of `layer`. Only hidden integer layers have any.
    pub(crate) fn get_shifts(&self, layer: usize) -> Shifts {
        match self.hidden.get(layer) {
            Some(&Hidden { arithmetic: Arithmetic::Integer(shifts), .. }) => shifts,
            _ => Shifts::default(),
        }
    }

    /// Whether the engine continues in floats after the first layer's products.
    pub fn has_float_tail(&self) -> bool {
        self.hidden.iter().any(|hidden| hidden.arithmetic == Arithmetic::Float)
    }

    /// How many leading neurons of a hidden layer are activated.
    pub fn count_activated_neurons(&self, layer: usize) -> usize {
        let hidden = &self.hidden[layer];
        match hidden.is_gated() {
            true => hidden.dense.outputs / 2,
            false => hidden.dense.outputs - usize::from(layer == 0 && self.skip == Skip::Neuron),
        }
    }

    /// The range of a hidden layer's activations within the concatenated activations of all layers.
    pub fn get_activation_range(&self, layer: usize) -> Range<usize> {
        let count = |layer: usize| self.count_activated_neurons(layer) * self.hidden[layer].activation.len();
        let start = (0..layer).map(count).sum();
        start..start + count(layer)
    }

    /// The activations that `layer` reads. `layer` must be at least 1.
    pub(crate) fn list_input_ranges(&self, layer: usize) -> Vec<InputRange> {
        let previous = self.get_activation_range(layer - 1);
        let all_layers = (0..layer).map(|source| self.get_activation_range(source));
        match if layer == self.hidden.len() { self.output_inputs } else { OutputInputs::Last } {
            OutputInputs::Last => vec![InputRange { activations: previous, first_input: 0 }],
            OutputInputs::AllHidden => vec![InputRange { activations: 0..previous.end, first_input: 0 }],
            OutputInputs::AllHiddenReversed => {
                let reverse =
                    |activations: Range<usize>| InputRange { first_input: previous.end - activations.end, activations };
                all_layers.map(reverse).collect()
            }
            OutputInputs::Sum => all_layers.map(|activations| InputRange { activations, first_input: 0 }).collect(),
        }
    }

    /// The number of inputs of `layer`, which must be at least 1.
    pub(super) fn count_inputs(&self, layer: usize) -> usize {
        let ranges = self.list_input_ranges(layer);
        ranges.iter().map(|range| range.first_input + range.activations.len()).max().unwrap_or(0)
    }

    /// The maximum activation that `layer` multiplies by a weight. `layer` must be at least 1.
    pub(super) fn get_max_input(&self, layer: usize) -> f32 {
        let reads_all = layer == self.hidden.len() && self.output_inputs != OutputInputs::Last;
        let sources = &self.hidden[if reads_all { 0 } else { layer - 1 }..layer];
        let max = sources.iter().flat_map(|hidden| &hidden.activation).map(|branch| branch.max).fold(0.0, f32::max);
        max * shift_to_factor(self.get_shifts(layer).inputs)
    }

    /// Checks the kernels' preconditions on the dense layers.
    pub(super) fn validate(&self) -> Result<(), Error> {
        let require = |condition: bool, rule| condition.then_some(()).ok_or(Error::Topology(rule));
        let layers = || (0..self.layer_count()).map(|layer| self.dense(layer));

        require(layers().all(|dense| dense.outputs > 0), "a layer needs at least one output")?;
        require(self.output.outputs == 1, "the last layer must have one output")?;
        require(
            self.skip == Skip::None || self.dense(0).outputs >= 2,
            "a skip path needs a hidden layer of at least two neurons",
        )?;
        require(
            self.skip == Skip::None || (self.get_shifts(0) == Shifts::default() && !self.hidden[0].is_gated()),
            "a skip path cannot start at a layer that shifts or is gated",
        )?;
        require(self.get_shifts(0).inputs == 0, "the first layer cannot shift its inputs")?;
        for (layer, hidden) in self.hidden.iter().enumerate() {
            let (Shifts { inputs, products, outputs }, branches) = (self.get_shifts(layer), &hidden.activation);
            let is_float = hidden.arithmetic == Arithmetic::Float;
            require(is_float == self.has_float_tail(), "a stack cannot mix integer and float hidden layers")?;
            require((1..=Self::MAX_BRANCHES).contains(&branches.len()), "an activation must have 1 to 4 branches")?;
            require(
                !hidden.is_gated() || (branches.len() == 1 && hidden.dense.outputs.is_multiple_of(2)),
                "a gated layer must have one branch and an even number of outputs",
            )?;
            require(inputs.max(products).max(outputs) < 32, "a layer's shifts must be below 32 bits")?;
            for branch in branches {
                let is_swish =
                    matches!(branch.function, ActivationFunction::HardSwish | ActivationFunction::GatedHardSwish);
                require(branch.max > 0.0, "an activation's upper bound must be positive")?;
                require(branch.shift > -32, "an activation's left shift must be below 32 bits")?;
                require(is_float || !is_swish, "hard-swish needs a float layer")?;
                require(
                    is_float || branch.is_exact_in_floats(),
                    "an integer activation and its argument must saturate by 2^24; shift the layer's outputs further",
                )?;
            }
        }
        if matches!(self.output_inputs, OutputInputs::AllHiddenReversed | OutputInputs::Sum) {
            let count = self.hidden.len();
            require(count <= Self::MAX_INPUT_RANGES, "the output layer can add or reverse at most 2 hidden layers")?;
            let has_equal_len = |layer| self.get_activation_range(layer).len() == self.get_activation_range(0).len();
            require(
                self.output_inputs != OutputInputs::Sum || (0..count).all(has_equal_len),
                "hidden layers that are added must have equally many activations",
            )?;
        }
        require(
            self.output_divisor == 1.0 || self.hidden.is_empty(),
            "only a stack without hidden layers can divide its sum",
        )
    }
}
