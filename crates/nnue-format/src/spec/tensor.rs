//! The storage and limits of a tensor.

use std::ops::RangeInclusive;

use crate::{Part, ValueType};

/// How a file stores one tensor, and how training bounds it.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorSpec {
    /// The tensor.
    pub part: Part,
    /// The type of its values in a file.
    pub value_type: ValueType,
    /// The stored value that represents 1.0.
    pub stored_scale: f64,
    /// The bound on its values.
    pub clip: ClipRule,
}

/// How training bounds a tensor's values.
#[derive(Clone, Debug, PartialEq)]
pub enum ClipRule {
    /// No bound. A value that overflows the tensor's type cannot be exported.
    None,
    /// No clipping, but rounding saturates at the range of the tensor's type.
    Saturate,
    /// The stored integer, with all its factors added, is kept in this range.
    Stored(RangeInclusive<i32>),
    /// The float is kept within this magnitude, and within the range of the tensor's type.
    Magnitude(f32),
}
