//! The shape and integer scales of a network, as the kernels see it.
//!
//! Parameters are stored as floats. The forward pass multiplies them by their scales and works in the engine's
//! units throughout, so rounding wherever the engine does yields its integers.

mod activation;
mod stack;
mod table;

use std::ops::Range;

pub use self::activation::*;
pub use self::stack::*;
pub use self::table::*;
use crate::Error;

/// A sparse transformer for two perspectives, followed by one of several dense stacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    /// The sparse first layer.
    pub transformer: Transformer,
    /// The dense layers.
    pub stack: Stack,
    /// The raw output that corresponds to a float output of 1; also the scale of PSQT weights.
    pub output_scale: f32,
    /// The score, in the units of the training data, that corresponds to a float output of 1.
    pub score_scale: f32,
    /// Which of the engine's roundings the forward pass applies.
    pub precision: Precision,
}

/// Which of the engine's roundings the forward pass applies. The backward pass ignores them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    /// Weights and biases, once their virtual rows or factorizers are added.
    pub weights: Rounding,
    /// Activations and outputs.
    pub activations: Rounding,
}

impl Precision {
    /// Quantization-aware: outputs are the engine's integers.
    pub const QUANTISED: Self = Self { weights: Rounding::Engine, activations: Rounding::Engine };
    /// No rounding anywhere.
    pub const FLOAT: Self = Self { weights: Rounding::None, activations: Rounding::None };
}

/// Whether a kind of value is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Rounded as in the engine.
    Engine,
    /// Not rounded.
    None,
}

/// The sparse layer that both perspectives share.
#[derive(Clone, Debug, PartialEq)]
pub struct Transformer {
    /// Feature indices run through the real rows of these tables, in order.
    pub tables: Vec<Table>,
    /// Accumulator columns of one perspective.
    pub width: usize,
    /// The scale of the weights and the bias.
    pub scale: f32,
    /// Accumulators are clamped to `0..=max`. No gradient passes at or beyond either end.
    pub max: u16,
    /// Clip limits of the bias.
    pub bias_limits: Option<Limits>,
    /// The operation that follows the clamp.
    pub pooling: Pooling,
    /// PSQT columns per row; 0 for none.
    pub psqt_buckets: usize,
}

/// How the clamped accumulator of one perspective becomes input to the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Unchanged.
    None,
    /// Each value squared and shifted right.
    Square {
        /// Bits dropped from each square.
        shift: u32,
    },
    /// The first half times the second half, shifted right.
    Product {
        /// Bits dropped from each product.
        shift: u32,
    },
}

impl Transformer {
    /// The number of feature indices.
    pub fn rows(&self) -> usize {
        self.tables.iter().map(|table| table.rows).sum()
    }

    /// The feature indices of each table.
    pub fn index_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.tables.iter().scan(0, |next, table| {
            let start = std::mem::replace(next, *next + table.rows);
            Some(start..*next)
        })
    }

    /// The number of values that one perspective passes to the stack.
    pub fn outputs(&self) -> usize {
        match self.pooling {
            Pooling::None | Pooling::Square { .. } => self.width,
            Pooling::Product { .. } => self.width / 2,
        }
    }
}

impl Topology {
    /// The number of inputs of a dense layer.
    pub fn count_inputs(&self, layer: usize) -> usize {
        match layer {
            0 => 2 * self.transformer.outputs(),
            _ => self.stack.count_inputs(layer),
        }
    }

    /// The maximum value that a dense layer multiplies by a weight, rounded as in the engine.
    pub(crate) fn get_max_input(&self, layer: usize) -> f32 {
        let max = f32::from(self.transformer.max);
        match self.transformer.pooling {
            _ if layer > 0 => self.stack.get_max_input(layer),
            Pooling::None => max,
            Pooling::Square { shift } | Pooling::Product { shift } => (max * max * shift_to_factor(shift)).floor(),
        }
    }

    /// Checks the kernels' preconditions. Every backend does so on creation.
    ///
    /// # Errors
    ///
    /// [`Error::Topology`], with the constraint that is violated.
    pub fn validate(&self) -> Result<(), Error> {
        let Self { transformer, stack, .. } = self;
        let require = |condition: bool, rule| condition.then_some(()).ok_or(Error::Topology(rule));
        let layers = || (0..stack.layer_count()).map(|layer| stack.dense(layer));
        let tables = || transformer.tables.iter();

        require(transformer.rows() > 0, "there must be at least one feature")?;
        require(transformer.rows() <= 1 << 24, "there can be at most 2^24 features")?;
        require(tables().all(|table| table.band > 0), "a band needs at least one row")?;
        require(tables().all(|table| table.factors.is_in_range()), "a factor names a virtual row that does not exist")?;
        require(stack.factors.is_in_range(), "a stack names a group that does not exist")?;
        require(transformer.outputs() > 0, "the transformer needs at least one output")?;
        require(
            !matches!(transformer.pooling, Pooling::Product { .. }) || transformer.width.is_multiple_of(2),
            "product pooling needs an even width",
        )?;
        require(
            (1..=256).contains(&stack.buckets) && transformer.psqt_buckets <= 256,
            "there must be 1 to 256 stacks and at most 256 PSQT buckets",
        )?;
        require((1..=i16::MAX as u16).contains(&transformer.max), "accumulators must saturate at 1 to 32767")?;
        stack.validate()?;
        let scales = layers().flat_map(|dense| [dense.weight_scale, dense.bias_scale]);
        require(
            scales
                .chain([transformer.scale, stack.output_divisor, self.output_scale, self.score_scale])
                .all(|scale| scale.is_finite() && scale > 0.0),
            "scales must be positive",
        )?;
        let limits = self.tensors().into_iter().map(|tensor| self.limits(tensor));
        require(limits.flatten().all(|limits| limits.min <= 0.0 && limits.max >= 0.0), "clip limits must include zero")
    }
}
