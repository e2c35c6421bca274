//! The architecture of a headerless net.

use std::fmt;

use super::{Activation, Header, Inputs, IntegerLayer, StoredTensor};
use crate::spec::{LayerInputs, LayerStackSelector, PieceCountBuckets};
use crate::{Layer, Part};

pub(super) const LAYER_NAMES: [&str; 3] = ["fc0", "fc1", "fc2"];

/// Everything about a headerless net but its weights.
///
/// Start from [`simple`](Self::simple) and change fields. If that adds or removes tensors, rebuild
/// the layout with [`with_layout`](Self::with_layout).
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Architecture {
    /// The blocks of inputs.
    pub inputs: Vec<Inputs>,
    /// Width of one perspective's accumulator.
    pub l1: usize,
    /// The activation between an accumulator and fc0.
    pub activation: Activation,
    /// The neurons of up to two hidden layers. If there are any, everything after fc0's products is computed in
    /// floats, unless there is an [integer head](Self::integer_head).
    pub hidden: Vec<usize>,
    /// The activation of each hidden layer, unless [`l3_activation`](Self::l3_activation) is set.
    pub hidden_activation: Activation,
    /// Output buckets: sets of dense layers, chosen by piece count or by the [selector](Self::stack_selector).
    pub stacks: usize,
    /// PSQT values per feature, chosen by piece count; 0 for none.
    pub psqt_buckets: usize,
    /// The units of the integer arithmetic.
    pub scales: Scales,
    /// The largest magnitude that training gives a weight or a bias.
    pub clip: f32,
    /// Each tensor, in the order of the file.
    pub layout: Vec<StoredTensor>,
    /// The file's length is a multiple of this.
    pub padding: usize,
    /// The activation of the second hidden layer, if it differs from the first one's.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub l3_activation: Option<Activation>,
    /// Which activations fc2 reads.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub output_inputs: LayerInputs,
    /// The choice of the output bucket, if it is not the default. Set it with [`Self::with_stack_selector`].
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub stack_selector: Option<LayerStackSelector>,
    /// The scales and shifts of each dense layer, if all of them compute in integers; else empty.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub integer_head: Vec<IntegerLayer>,
    /// What precedes the tensors in the file.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub header: Header,
    /// If set, the dense tensors are stored bucket after bucket, each bucket padded to a multiple of this many bytes.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub bucket_padding: Option<usize>,
}

/// The units of the integer arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Scales {
    /// QA, the scale of the accumulators.
    pub transformer: i32,
    /// QB, the scale of fc0's weights. An integer head has its own.
    pub fc0_weight: i32,
    /// The right shift of the transformer's squares or products, ahead of a hidden layer.
    pub shift: u32,
    /// SCALE, the score that a float output of 1 represents.
    pub score: i32,
}

impl Architecture {
    /// Raw output units in one unit of score, in a net with hidden layers in floats.
    pub const RAW_PER_SCORE: i32 = 16;

    /// Replaces the choice of the output bucket, and with it the number of buckets.
    pub fn with_stack_selector(mut self, selector: LayerStackSelector) -> Self {
        (self.stacks, self.stack_selector) = (selector.stack_count(), None);
        self.stack_selector = Some(selector).filter(|selector| *selector != self.get_stack_selector());
        self
    }

    /// The choice of the output bucket. By default it is `(pieces - 2) / ceil(32 / stacks)`.
    pub fn get_stack_selector(&self) -> LayerStackSelector {
        let build_default = || LayerStackSelector::from_piece_count(PieceCountBuckets::equal_width(self.stacks));
        self.stack_selector.clone().unwrap_or_else(build_default)
    }

    /// The activation of the hidden layer at index `layer`.
    pub fn get_hidden_activation(&self, layer: usize) -> Activation {
        self.l3_activation.filter(|_| layer == 1).unwrap_or(self.hidden_activation)
    }

    /// The number of values that the hidden layer at index `layer` passes on.
    pub(super) fn count_activations(&self, layer: usize) -> usize {
        self.hidden[layer] * self.get_hidden_activation(layer).functions().len()
    }

    /// Every tensor, in the default order.
    pub fn parts(&self) -> Vec<Part> {
        Part::all(self.inputs.len(), self.hidden.len() + 1, self.psqt_buckets)
    }

    /// The rows and columns of a tensor.
    pub fn shape(&self, part: Part) -> [usize; 2] {
        let neurons = |layer: usize| self.stacks * self.layers()[layer].outputs;
        match part {
            Part::Table(table) => [self.inputs[table].rows(), self.l1],
            Part::Psqt(table) => [self.inputs[table].rows(), self.psqt_buckets],
            Part::TransformerBias => [1, self.l1],
            Part::LayerWeights(layer) => [neurons(layer), self.layers()[layer].inputs],
            Part::LayerBias(layer) => [1, neurons(layer)],
        }
    }

    /// The value at which an accumulator saturates.
    pub const fn accumulator_max(&self) -> i32 {
        match self.activation.saturates() {
            false => i16::MAX as i32,
            true => self.scales.transformer,
        }
    }

    /// The divisor of the sum of fc0's products, applied with truncation before an integer bias is added.
    pub fn divisor(&self) -> i32 {
        match self.hidden.is_empty() && self.activation.multiplies() {
            true => self.scales.transformer,
            false => 1,
        }
    }

    /// Raw output units in a float output of 1, which is also the scale of the PSQT values.
    pub fn raw_output(&self) -> i32 {
        match self.integer_head.last() {
            Some(output_layer) => output_layer.bias_scale as i32,
            None if self.hidden.is_empty() => self.scales.transformer * self.scales.fc0_weight,
            None => self.scales.score * Self::RAW_PER_SCORE,
        }
    }

    /// The value that represents 1.0 among the inputs of the dense layer at index `layer`, before any input shift.
    pub fn get_input_scale(&self, layer: usize) -> f64 {
        let qa = f64::from(self.scales.transformer);
        match layer.checked_sub(1) {
            Some(previous) => self.integer_head.get(previous).map_or(1.0, |layer| layer.activation_scale.into()),
            None if self.activation.multiplies() => qa * qa / f64::from(self.scales.shift).exp2(),
            None => qa,
        }
    }

    /// The dense layers, with the scales that they compute in.
    pub fn layers(&self) -> Vec<Layer> {
        let qb = f64::from(self.scales.fc0_weight);
        let describe_layer = |(index, name)| {
            let (weight_scale, bias_scale) = match self.integer_head.get(index) {
                Some(IntegerLayer { weight_scale, bias_scale, .. }) => (*weight_scale, *bias_scale),
                None if index == 0 => (qb, qb * self.get_input_scale(0) / f64::from(self.divisor())),
                None => (1.0, 1.0),
            };
            let inputs = match (index, self.output_inputs) {
                (0, _) if self.activation == Activation::Pairwise => self.l1,
                (0, _) => 2 * self.l1,
                (2, LayerInputs::Concatenated | LayerInputs::ConcatenatedReversed) => {
                    self.count_activations(0) + self.count_activations(1)
                }
                _ => self.count_activations(index - 1),
            };
            let outputs_per_neuron = self.get_hidden_activation(index).outputs_per_neuron();
            let outputs = self.hidden.get(index).map_or(1, |neurons| neurons * outputs_per_neuron);
            Layer { name, inputs, outputs, weight_scale, bias_scale, shift: 0 }
        };
        (0..=self.hidden.len()).zip(LAYER_NAMES).map(describe_layer).collect()
    }

    /// The scale of a tensor that the engine computes with in integers; `None` for floats.
    pub fn integer_scale(&self, part: Part) -> Option<f64> {
        let is_integer_head = !self.integer_head.is_empty();
        match part {
            Part::Table(_) | Part::TransformerBias => Some(self.scales.transformer.into()),
            Part::Psqt(_) => Some(self.raw_output().into()),
            Part::LayerWeights(0) if !is_integer_head => Some(self.scales.fc0_weight.into()),
            Part::LayerBias(0) if self.hidden.is_empty() => Some(self.raw_output().into()),
            Part::LayerWeights(layer) => self.integer_head.get(layer).map(|layer| layer.weight_scale),
            Part::LayerBias(layer) => self.integer_head.get(layer).map(|layer| layer.bias_scale),
        }
    }

    /// The inputs' names joined with `+`.
    pub fn feature_names(&self) -> String {
        let names: Vec<_> = self.inputs.iter().map(Inputs::to_string).collect();
        names.join("+")
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} -> {})x2", self.feature_names(), self.l1)?;
        self.hidden.iter().try_for_each(|outputs| write!(f, " -> {outputs}"))?;
        write!(f, " -> 1, {:?}", self.activation)?;
        if !self.hidden.is_empty() {
            write!(f, " then {:?}", self.hidden_activation)?;
        }
        if self.get_hidden_activation(1) != self.hidden_activation {
            write!(f, " then {:?}", self.get_hidden_activation(1))?;
        }
        if self.output_inputs != LayerInputs::Previous {
            write!(f, ", fc2 reads {}", self.output_inputs.formula())?;
        }
        if !self.integer_head.is_empty() {
            write!(f, ", integer head")?;
        }
        if self.stacks > 1 {
            write!(f, ", {} output buckets", self.stacks)?;
        }
        match self.psqt_buckets {
            0 => Ok(()),
            1 => write!(f, ", PSQT"),
            buckets => write!(f, ", {buckets} PSQT buckets"),
        }
    }
}
