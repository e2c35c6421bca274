//! The tensors of any net, by name.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

/// One tensor of a net. A dense layer's copies for all buckets count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Part {
    /// The weights of one block of inputs, `[rows][l1]`.
    Table(usize),
    /// Its PSQT values, `[rows][PSQT buckets]`.
    Psqt(usize),
    /// The transformer's bias, `[1][l1]`.
    TransformerBias,
    /// A dense layer's weights, `[buckets * outputs][inputs]`.
    LayerWeights(usize),
    /// A dense layer's bias, `[1][buckets * outputs]`.
    LayerBias(usize),
}

impl Part {
    /// The tables, the transformer's bias, each layer's weights and bias, and then any PSQT values.
    pub(crate) fn all(tables: usize, layers: usize, psqt_buckets: usize) -> Vec<Self> {
        let dense = |layer| [Self::LayerWeights(layer), Self::LayerBias(layer)];
        (0..tables)
            .map(Self::Table)
            .chain([Self::TransformerBias])
            .chain((0..layers).flat_map(dense))
            .chain((0..tables).filter(|_| psqt_buckets > 0).map(Self::Psqt))
            .collect()
    }
}

/// The name in recipes and checkpoints.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Table(table) => format!("ft.{table}.weight"),
            Self::Psqt(table) => format!("ft.{table}.psqt"),
            Self::TransformerBias => "ft.bias".to_owned(),
            Self::LayerWeights(layer) => format!("fc{layer}.weight"),
            Self::LayerBias(layer) => format!("fc{layer}.bias"),
        })
    }
}

/// The storage type of a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs, reason = "they are Rust's types")]
pub enum ValueType {
    I8,
    I16,
    I32,
    F32,
}

impl ValueType {
    /// Every type.
    pub const ALL: [Self; 4] = [Self::I8, Self::I16, Self::I32, Self::F32];

    /// The name in Rust.
    pub const fn name(self) -> &'static str {
        ["i8", "i16", "i32", "f32"][self as usize]
    }

    /// Bytes in a value.
    pub const fn size(self) -> usize {
        [1, 2, 4, 4][self as usize]
    }

    /// The range of an integer type; `None` for floats.
    pub const fn range(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::I8 => Some(i8::MIN as i32..=i8::MAX as i32),
            Self::I16 => Some(i16::MIN as i32..=i16::MAX as i32),
            Self::I32 => Some(i32::MIN..=i32::MAX),
            Self::F32 => None,
        }
    }
}

/// A tensor's values, row by row and without padding.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "one for each `ValueType`")]
pub enum Values<'a> {
    I8(Cow<'a, [i8]>),
    I16(Cow<'a, [i16]>),
    I32(Cow<'a, [i32]>),
    F32(Cow<'a, [f32]>),
}

/// A tensor's values, mutably.
#[derive(Debug)]
#[allow(missing_docs, reason = "one for each `ValueType`")]
pub enum ValuesMut<'a> {
    I8(&'a mut [i8]),
    I16(&'a mut [i16]),
    I32(&'a mut [i32]),
    F32(&'a mut [f32]),
}

/// Runs the same code on the slice in any of the four variants.
macro_rules! for_any_type {
    ($enum:ident, $value:expr, $slice:ident => $body:expr) => {
        match $value {
            $enum::I8($slice) => $body,
            $enum::I16($slice) => $body,
            $enum::I32($slice) => $body,
            $enum::F32($slice) => $body,
        }
    };
}
pub(crate) use for_any_type;

impl Values<'_> {
    /// The number of values.
    pub fn len(&self) -> usize {
        for_any_type!(Self, self, values => values.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The largest magnitude.
    pub fn max_magnitude(&self) -> f64 {
        let [min, max] = self.compute_extremes();
        max.max(-min)
    }

    /// The minimum and the maximum of the values and zero.
    pub fn compute_extremes(&self) -> [f64; 2] {
        fn compute<T: Copy + Default + PartialOrd + Into<f64>>(values: &[T]) -> [f64; 2] {
            let min = values.iter().fold(T::default(), |min, &value| if value < min { value } else { min });
            let max = values.iter().fold(T::default(), |max, &value| if value > max { value } else { max });
            [min.into(), max.into()]
        }
        for_any_type!(Self, self, values => compute(values))
    }

    /// Each value divided by `scale`.
    pub fn to_floats(&self, scale: f64) -> Vec<f32> {
        for_any_type!(Self, self, values => {
            values.iter().map(|&value| (f64::from(value) / scale) as f32).collect()
        })
    }
}
