//! How a file stores its header and each tensor.

use crate::{Part, ValueType};

/// One tensor in a file, in little-endian values.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct StoredTensor {
    /// The tensor.
    pub part: Part,
    /// The type of its values.
    pub value_type: ValueType,
    /// The stored value that represents 1.0. By default that is 1 for floats, and for integers the
    /// [scale that the engine computes in](super::Architecture::integer_scale).
    pub scale: Option<f64>,
    /// The order of its values.
    pub transposition: Transposition,
    /// The largest magnitude that training gives it, instead of [`Architecture::clip`](super::Architecture::clip).
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "super::is_default"))]
    pub clip: Option<f32>,
}

/// What precedes the tensors in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Header {
    /// The first bytes, which reading verifies.
    pub bytes: Vec<u8>,
    /// The size in bytes. What follows `bytes` is written as zeros, and ignored on reading.
    pub len: usize,
}

impl Header {
    /// A header of exactly the bytes in `hex`: two hexadecimal digits each, with any spaces. `None` if it is malformed.
    pub fn from_hex(hex: &str) -> Option<Self> {
        let digits = hex.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_digit(16));
        let digits: Vec<u32> = digits.collect::<Option<_>>()?;
        let (pairs, remainder) = digits.as_chunks();
        let bytes: Vec<u8> = pairs.iter().map(|[high, low]| (16 * high + low) as u8).collect();
        remainder.is_empty().then_some(Self { len: bytes.len(), bytes })
    }

    /// The first bytes in hexadecimal, with spaces between them.
    pub fn to_hex(&self) -> String {
        Vec::from_iter(self.bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
    }
}

/// The order of a tensor's values in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Transposition {
    /// Row by row: `[feature][neuron]`, or `[bucket][output][input]`.
    None,
    /// Column by column: `[neuron][feature]`, or `[input][bucket][output]`.
    Whole,
    /// For dense weights: `[bucket][input][output]`.
    PerBucket,
    /// For dense weights: `[bucket][input / 4][output][input % 4]`, as byte dot products read them.
    Fours,
    /// As [`Transposition::Fours`], with each 64 inputs in the order that AVX-512's `packus` leaves them: eight of the
    /// first 32, then eight of the second 32, and so on.
    PackedFours,
}
