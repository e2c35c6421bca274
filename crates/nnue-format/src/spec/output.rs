//! From the last layer's output to the engine's value.

/// The units of a net's two raw outputs, and how they are combined.
///
/// The positional output is the last layer's, converted to `raw_scale` and truncated, plus the skip connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputSpec {
    /// The path from fc0 to the output.
    pub skip: SkipConnection,
    /// Raw output units in a float output of 1, which is also the scale of the PSQT values.
    pub raw_scale: i32,
    /// The score that a float output of 1 represents.
    pub score_scale: i32,
    /// Where the conversion to a score truncates.
    pub value_rule: ValueRule,
}

/// A path from fc0's outputs, before their activation, to the net's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipConnection {
    /// No such path.
    None,
    /// The last output, which is not activated. It is converted to raw units in wrapping 32 bits.
    Neuron,
    /// The second-to-last output minus the last, added before the conversion to raw units.
    Difference,
}

/// How the raw PSQT and positional outputs become a value in internal units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum ValueRule {
    /// Divide their sum (Stockfish 12 to 16.1).
    DivideSum,
    /// Divide each, then add (Stockfish 17 on).
    DivideEach,
}

impl OutputSpec {
    /// The value in internal units, from the two raw outputs.
    #[inline]
    pub fn compute_value(&self, psqt: i32, positional: i32) -> i32 {
        let to_score = |raw: i32| (i64::from(raw) * i64::from(self.score_scale) / i64::from(self.raw_scale)) as i32;
        match self.value_rule {
            ValueRule::DivideSum => to_score(psqt.wrapping_add(positional)),
            ValueRule::DivideEach => to_score(psqt).wrapping_add(to_score(positional)),
        }
    }
}
