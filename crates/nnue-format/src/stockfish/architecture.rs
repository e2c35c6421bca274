//! The architecture of a net.

use std::fmt;

use crate::spec::LayerStackSelector;
use crate::spec::{Accumulation, ValueRule};
use crate::{Block, Part, Scales};

/// Everything about a net but its weights.
///
/// Start from a [`Preset`](crate::Preset) or [`Architecture::for_blocks`], change fields, then call
/// [`canonical`](Self::canonical) and [`validate`](Self::validate).
///
/// ```
/// use nnue_format::{Architecture, Block};
///
/// let narrow = Architecture { l1: 1024, ..Architecture::for_blocks(&[Block::HalfKaV2Hm]) };
/// assert_eq!(narrow.canonical().preset_name(), Some("sfnnv5"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Architecture {
    /// The feature blocks. A feature's index is its row plus the rows of the blocks before.
    pub blocks: Vec<Block>,
    /// Width of one perspective's accumulator.
    pub l1: usize,
    /// The activation between an accumulator and fc0.
    pub activation: Activation,
    /// The connectivity of the dense layers.
    pub head: Head,
    /// Outputs of fc0, without the skip neuron of the skip and squared heads.
    pub l2: usize,
    /// Outputs of fc1.
    pub l3: usize,
    /// The number of stored sets of dense layers.
    pub stacks: usize,
    /// The stack keys and the stack table; `None` if the piece count alone selects one of `stacks`.
    /// Set it with [`with_stack_selector`](Self::with_stack_selector).
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub stack_selector: Option<LayerStackSelector>,
    /// PSQT values per feature, chosen by piece count; 0 for none.
    pub psqt_buckets: usize,
    /// How floats map to integers.
    pub scales: Scales,
    /// The order of the tensors in a file.
    pub layout: Layout,
    /// The bit width at which the engine's accumulators wrap.
    pub accumulation: Accumulation,
    /// How the engine rounds its two outputs into one value.
    pub value_rule: ValueRule,
}

/// The transformer's activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Activation {
    /// `clamp(a, 0, max)` of every accumulator.
    Clipped {
        /// The value at which an accumulator saturates.
        max: i32,
    },
    /// `clamp(a, 0, max) * clamp(b, 0, max) >> shift`, with `b` half the width after `a`.
    Pairwise {
        /// The value at which an accumulator saturates.
        max: i32,
        /// The product's right shift.
        shift: u32,
    },
}

impl Activation {
    /// The value at which an accumulator saturates.
    pub const fn max(self) -> i32 {
        let (Self::Clipped { max } | Self::Pairwise { max, .. }) = self;
        max
    }
}

/// The connectivity of the dense layers; `y` is fc0's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Head {
    /// `fc2(clip(fc1(clip(y))))`.
    Plain,
    /// As plain, but the last of `y` bypasses fc1 and is added to the output.
    Skip,
    /// As skip, but fc1 reads `square(y) ++ clip(y)`.
    Squared,
    /// fc1 reads `h = square(y) ++ clip(y)` and gives `z`; fc2 reads `h ++ square(z) ++ clip(z)`.
    /// The second-to-last value of `y` is added to the output, and the last subtracted.
    Concat,
}

impl Head {
    /// Every head.
    pub const ALL: [Self; 4] = [Self::Plain, Self::Skip, Self::Squared, Self::Concat];

    /// The head's name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Skip => "skip",
            Self::Squared => "squared",
            Self::Concat => "concat",
        }
    }

    /// Outputs of fc0 beyond L2, which only the skip connection reads.
    pub const fn extra_outputs(self) -> usize {
        match self {
            Self::Plain | Self::Concat => 0,
            Self::Skip | Self::Squared => 1,
        }
    }
}

/// The order of the transformer's tensors in a file, and what precedes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Layout {
    /// As [`Layout::PsqtLast`], under the version word of Stockfish 12 and 13.
    Original,
    /// Each block's weights, then the PSQT values of all blocks as one tensor (Stockfish 14 to 18).
    PsqtLast,
    /// Each block's weights followed by its own PSQT values (Stockfish 19).
    PerBlock,
    /// As [`Layout::PerBlock`] and under its version word, with a stack table before the transformer (SFNNv20).
    StackTable,
}

/// How the transformer's 16- and 32-bit tensors are stored in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Little-endian integers.
    Raw,
    /// Signed LEB128.
    Leb128,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Raw => "raw",
            Self::Leb128 => "LEB128",
        })
    }
}

/// The shape and scales of one dense layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layer {
    /// `fc0`, `fc1` or `fc2`.
    pub name: &'static str,
    /// Inputs, without padding.
    pub inputs: usize,
    /// Outputs.
    pub outputs: usize,
    /// Scale of the weights.
    pub weight_scale: f64,
    /// Scale of the biases and the outputs.
    pub bias_scale: f64,
    /// The right shift from an output to an activation; 0 for fc2, which has no activation.
    pub shift: u32,
}

impl Layer {
    /// The length of a row of weights in a file.
    pub const fn padded_inputs(&self) -> usize {
        self.inputs.next_multiple_of(32)
    }
}

impl Architecture {
    /// The rows of all blocks together.
    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|block| block.rows()).sum()
    }

    /// A bound on the features active in one perspective.
    pub fn max_active(&self) -> usize {
        self.blocks.iter().map(|block| block.max_active()).sum()
    }

    /// The blocks' names joined with `+`.
    pub fn feature_names(&self) -> String {
        self.blocks.iter().map(|block| block.name_among(&self.blocks)).collect::<Vec<_>>().join("+")
    }

    /// fc0, fc1 and fc2.
    pub fn layers(&self) -> [Layer; 3] {
        let Self { l1, l2, l3, scales, .. } = *self;
        let fc0_inputs = match self.activation {
            Activation::Clipped { .. } => 2 * l1,
            Activation::Pairwise { .. } => l1,
        };
        let (fc1_inputs, fc2_inputs) = match self.head {
            Head::Plain | Head::Skip => (l2, l3),
            Head::Squared => (2 * l2, l3),
            Head::Concat => (2 * l2, 2 * l2 + 2 * l3),
        };
        let hidden = f64::from(scales.hidden);
        let hidden_layer = |name, inputs, outputs, scale: i32| Layer {
            name,
            inputs,
            outputs,
            weight_scale: f64::from(scale),
            bias_scale: f64::from(scale) * hidden,
            shift: scale.trailing_zeros(),
        };
        let fc2_scale = scales.fc2_weight.map_or(scales.raw_output(), |s| s * scales.hidden);
        [
            hidden_layer("fc0", fc0_inputs, l2 + self.head.extra_outputs(), scales.fc0_weight),
            hidden_layer("fc1", fc1_inputs, l3, scales.fc1_weight),
            Layer {
                name: "fc2",
                inputs: fc2_inputs,
                outputs: 1,
                weight_scale: f64::from(fc2_scale) / hidden,
                bias_scale: f64::from(fc2_scale),
                shift: 0,
            },
        ]
    }

    /// The stored value that represents 1.0 in a tensor.
    pub fn stored_scale(&self, part: Part) -> f64 {
        match part {
            Part::Table(_) | Part::TransformerBias => self.scales.transformer.into(),
            Part::Psqt(_) => self.scales.raw_output().into(),
            Part::LayerWeights(layer) => self.layers()[layer].weight_scale,
            Part::LayerBias(layer) => self.layers()[layer].bias_scale,
        }
    }
}

/// The preset's name, if any, then the features and widths.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({}, L1 {}, L2 {}, L3 {}, {} head)",
            self.preset_name().unwrap_or("custom"),
            self.feature_names(),
            self.l1,
            self.l2,
            self.l3,
            self.head.name()
        )
    }
}
