//! The accumulators and their activation.

/// The sparse first layer, which both perspectives share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureTransformerSpec {
    /// Columns of one perspective's accumulator.
    pub width: usize,
    /// The scale of the weights and the bias.
    pub scale: i32,
    /// Accumulators are clamped to `0..=max`; `i16::MAX` if they do not saturate.
    pub max: i32,
    /// The operation that follows the clamp.
    pub activation: AccumulatorActivation,
    /// The bit width at which accumulators wrap.
    pub accumulation: Accumulation,
}

/// How one perspective's clamped accumulator becomes input to fc0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccumulatorActivation {
    /// Unchanged.
    Identity,
    /// Each value squared.
    Square {
        /// The square's right shift.
        shift: u32,
    },
    /// The first half times the second half.
    Pairwise {
        /// The product's right shift.
        shift: u32,
    },
}

/// The bit width at which accumulators wrap. Both variants agree from -16384 to 16383.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Accumulation {
    /// At 16 bits.
    Plain,
    /// At 15 bits, because the engine doubles the transformer on loading (sfnnv9 and small).
    Doubled,
}

impl Accumulation {
    /// The number of high bits of an `i16` that an accumulator lacks.
    pub const fn dropped_bits(self) -> u32 {
        match self {
            Self::Plain => 0,
            Self::Doubled => 1,
        }
    }

    /// The minimum and maximum that an accumulator holds without wrapping.
    pub const fn limits(self) -> [i32; 2] {
        [i16::MIN as i32 >> self.dropped_bits(), i16::MAX as i32 >> self.dropped_bits()]
    }
}

impl FeatureTransformerSpec {
    /// The number of values that one perspective passes to fc0.
    pub const fn outputs(&self) -> usize {
        match self.activation {
            AccumulatorActivation::Pairwise { .. } => self.width / 2,
            _ => self.width,
        }
    }

    /// Whether accumulators are clamped from above too.
    pub const fn saturates(&self) -> bool {
        self.max < i16::MAX as i32
    }

    /// The right shift of the activation's product, if it multiplies.
    pub const fn product_shift(&self) -> Option<u32> {
        match self.activation {
            AccumulatorActivation::Identity => None,
            AccumulatorActivation::Square { shift } | AccumulatorActivation::Pairwise { shift } => Some(shift),
        }
    }

    /// The largest input of fc0.
    pub const fn max_output(&self) -> i32 {
        match self.product_shift() {
            Some(shift) => (self.max * self.max) >> shift,
            None => self.max,
        }
    }

    pub(super) fn has_same_structure(&self, other: &Self) -> bool {
        let describe = |spec: &Self| (spec.width, spec.saturates(), std::mem::discriminant(&spec.activation));
        describe(self) == describe(other)
    }
}
