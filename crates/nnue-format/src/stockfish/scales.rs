//! How floats map to integers.

use std::ops::RangeInclusive;

/// The fixed-point scales of a net: `integer = round(float * scale)`.
///
/// The scales of biases and of each dense layer follow from these; see
/// [`Architecture::layers`](crate::Architecture::layers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Scales {
    /// Scale of the transformer's weights and bias.
    pub transformer: i32,
    /// The integer that represents an activation of 1.0.
    pub hidden: i32,
    /// The value at which the activations after fc0 and fc1 saturate.
    pub hidden_max: i32,
    /// A squared activation is shifted right by this, besides twice its layer's shift.
    pub square_shift: u32,
    /// Scale of fc0's weights, a power of two.
    pub fc0_weight: i32,
    /// Scale of fc1's weights, a power of two.
    pub fc1_weight: i32,
    /// Scale of fc2's weights in the concat head, a power of two. The other heads have none:
    /// their fc2 gives raw output directly, which fixes its scale at `raw_output() / hidden`.
    pub fc2_weight: Option<i32>,
    /// The largest magnitude that training may give a dense weight.
    pub dense_weight_max: i32,
    /// Internal units in a float output of 1.0.
    pub score: i32,
    /// Raw output units in one internal unit.
    pub output: i32,
}

impl Scales {
    /// The scales of Stockfish 12 to 17.1, and of the small net of 18.
    pub const CLASSIC: Self = Self {
        transformer: 127,
        hidden: 127,
        hidden_max: 127,
        square_shift: 7,
        fc0_weight: 64,
        fc1_weight: 64,
        fc2_weight: None,
        dense_weight_max: 127,
        score: 600,
        output: 16,
    };

    /// The scales of Stockfish 19.
    pub const POWERS_OF_TWO: Self =
        Self { transformer: 256, hidden: 128, fc0_weight: 128, fc2_weight: Some(128), ..Self::CLASSIC };

    /// Raw output units in a float output of 1.0, which is also the scale of the PSQT weights.
    pub const fn raw_output(&self) -> i32 {
        self.score * self.output
    }

    /// The range of a quantized dense weight in training.
    pub const fn dense_weight_limits(&self) -> RangeInclusive<i32> {
        -self.dense_weight_max..=self.dense_weight_max
    }
}
