//! One description of any net's arithmetic, whatever its file format.
//!
//! Both [`Architecture`](crate::Architecture) and [`headerless::Architecture`](crate::headerless::Architecture)
//! convert to a [`NetworkSpec`]. Quantization, training and evaluation read only that.
//!
//! ```
//! use nnue_format::Preset;
//! use nnue_format::spec::ActivationFunction::{Relu, Square};
//!
//! let spec = Preset::Sfnnv5.architecture().to_spec();
//! let functions: Vec<_> = spec.layers[0].activation.iter().map(|branch| branch.function).collect();
//! assert_eq!((spec.layers[0].neurons, functions), (15, vec![Square, Relu]));
//! assert_eq!(spec.stack_selector.stack_count(), 8);
//! ```

mod dense;
mod output;
mod stack_key;
mod stack_selector;
mod tensor;
mod transformer;

pub use dense::{ActivationBranch, ActivationFunction, Arithmetic, DenseLayerSpec, LayerInputs};
pub use output::{OutputSpec, SkipConnection, ValueRule};
pub use stack_key::{PieceCountBuckets, StackKey};
pub use stack_selector::{LayerStackSelector, StackSelectorError};
pub use tensor::{ClipRule, TensorSpec};
pub use transformer::{Accumulation, AccumulatorActivation, FeatureTransformerSpec};

use crate::Part;
use crate::headerless::Inputs;

/// A net's inputs, arithmetic and tensors. Only a valid architecture gives a consistent one.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkSpec {
    /// The feature blocks, each of which has a table.
    pub blocks: Vec<Inputs>,
    /// The accumulators and their activation.
    pub transformer: FeatureTransformerSpec,
    /// Which copy of the dense layers evaluates a position.
    pub stack_selector: LayerStackSelector,
    /// Which PSQT column a position reads; `None` without PSQT values.
    pub psqt: Option<PieceCountBuckets>,
    /// The dense layers. The last has one output and no activation.
    pub layers: Vec<DenseLayerSpec>,
    /// How the last layer's output becomes a value.
    pub output: OutputSpec,
    /// The type, scale and limits of each tensor, in the order of [`Self::parts`].
    pub tensors: Vec<TensorSpec>,
    /// The distribution of the initial weights.
    pub initialization: Initialization,
    /// Whether training adds one shared weight and bias to fc0 of every stack.
    pub has_fc0_factorizer: bool,
}

/// The distribution that the initial weights are drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initialization {
    /// Weights and biases uniform within `±1 / sqrt(inputs)` and equal in all stacks, as in nnue-pytorch.
    Uniform,
    /// Weights normal with the standard deviation `sqrt(2 / inputs)` and biases zero, as in bullet.
    HeNormal,
}

impl NetworkSpec {
    /// The maximum number of PSQT values per row.
    pub const MAX_PSQT_BUCKETS: usize = 32;

    /// Every tensor.
    pub fn parts(&self) -> Vec<Part> {
        self.tensors.iter().map(|tensor| tensor.part).collect()
    }

    /// The description of one of [`Self::parts`]. Panics for any other `part`.
    pub fn get_tensor(&self, part: Part) -> &TensorSpec {
        self.tensors.iter().find(|tensor| tensor.part == part).expect("the tensor belongs to the net")
    }

    /// PSQT values per row.
    pub fn psqt_buckets(&self) -> usize {
        self.psqt.as_ref().map_or(0, PieceCountBuckets::count)
    }

    /// The layers that have an activation.
    pub fn hidden_layers(&self) -> &[DenseLayerSpec] {
        &self.layers[..self.layers.len() - 1]
    }

    /// The factor that converts a tensor's float values to the units that training computes in.
    pub fn get_training_scale(&self, part: Part) -> f64 {
        match part {
            Part::Table(_) | Part::TransformerBias => self.transformer.scale.into(),
            Part::Psqt(_) => self.output.raw_scale.into(),
            Part::LayerWeights(layer) => self.layers[layer].weight_scale,
            Part::LayerBias(layer) => self.layers[layer].bias_scale,
        }
    }

    /// The scale of a tensor that the engine computes with in integers; `None` if it uses floats.
    pub fn get_integer_scale(&self, part: Part) -> Option<f64> {
        let is_integer = match part {
            Part::Table(_) | Part::TransformerBias | Part::Psqt(_) => true,
            Part::LayerWeights(layer) => self.layers[layer].arithmetic != Arithmetic::Float,
            Part::LayerBias(layer) => self.layers[layer].arithmetic == Arithmetic::Integer,
        };
        is_integer.then(|| self.get_training_scale(part))
    }

    /// A tensor's dimensions. For dense layers, the first is the stack count.
    pub fn get_dimensions(&self, part: Part) -> Vec<usize> {
        let (width, stacks) = (self.transformer.width, self.stack_selector.stack_count());
        match part {
            Part::Table(table) => vec![self.blocks[table].rows(), width],
            Part::Psqt(table) => vec![self.blocks[table].rows(), self.psqt_buckets()],
            Part::TransformerBias => vec![width],
            Part::LayerWeights(layer) => vec![stacks, self.layers[layer].outputs, self.layers[layer].inputs],
            Part::LayerBias(layer) => vec![stacks, self.layers[layer].outputs],
        }
    }

    /// Whether the same float weights compute the same function in `other`, apart from rounding: only scales,
    /// limits and storage types may differ.
    pub fn has_same_structure(&self, other: &Self) -> bool {
        self.blocks == other.blocks
            && self.transformer.has_same_structure(&other.transformer)
            && self.stack_selector == other.stack_selector
            && self.psqt == other.psqt
            && self.layers.len() == other.layers.len()
            && self.layers.iter().zip(&other.layers).all(|(layer, other)| layer.has_same_structure(other))
            && self.output.skip == other.output.skip
    }
}
