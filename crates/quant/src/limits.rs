//! The table of scales and limits, which training and export both read.

use std::ops::RangeInclusive;

use nnue_format::spec::{ClipRule, TensorSpec};
use nnue_format::{AnyNetwork, Architecture, NetworkSpec, Part, ValueType};

use crate::Quantiser;

/// The range that weights are clipped to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum WeightRange {
    /// The architecture's clip limits.
    #[default]
    Usual,
    /// All of -128 to 127, for a model that started as a net with integers beyond a [`ClipRule::Stored`].
    WholeByte,
    /// For a model that started as a net with a [`ClipRule::Magnitude`]: the maximum magnitudes of its table
    /// weights, dense weights and biases. No clip limit is below them.
    Holding([f32; 3]),
}

impl WeightRange {
    /// The narrowest range in which training clips no weight of `network`.
    pub fn from_network(network: &AnyNetwork) -> Self {
        let mut max_magnitudes = None;
        for TensorSpec { part, stored_scale, clip, .. } in network.to_spec().tensors {
            match clip {
                ClipRule::None | ClipRule::Saturate => {}
                ClipRule::Stored(limits) => {
                    let [min, max] = network.values(part).compute_extremes();
                    if min < f64::from(*limits.start()) || max > f64::from(*limits.end()) {
                        return Self::WholeByte;
                    }
                }
                ClipRule::Magnitude(_) => {
                    let max: &mut f32 = &mut max_magnitudes.get_or_insert([0.0; 3])[get_magnitude_index(part)];
                    *max = max.max((network.values(part).max_magnitude() / stored_scale) as f32);
                }
            }
        }
        max_magnitudes.map_or(Self::Usual, Self::Holding)
    }
}

/// The index of `part` in [`WeightRange::Holding`].
fn get_magnitude_index(part: Part) -> usize {
    match part {
        Part::Table(_) | Part::Psqt(_) => 0,
        Part::LayerWeights(_) => 1,
        Part::TransformerBias | Part::LayerBias(_) => 2,
    }
}

/// Whether a table has virtual rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    /// Real rows only, or not a table.
    Plain,
    /// Real and virtual rows, whose sum the net stores.
    Factorized,
}

/// What a tensor's clip limits apply to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClipTarget {
    /// Each value with all its factors added.
    Sum,
    /// Each real and each virtual row on its own. Their rounded sum saturates at 16 bits.
    EachRow,
}

/// The scales and limits of one tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TensorLimits {
    /// The range that each step clips to, in [training's units](NetworkSpec::get_training_scale).
    pub clip: Option<(f32, f32)>,
    /// What `clip` applies to.
    pub target: ClipTarget,
    /// How the tensor is exported.
    pub quantizer: Quantiser,
}

impl TensorLimits {
    /// The limits of `part`, which must be a tensor of `spec`.
    pub fn new(spec: &NetworkSpec, part: Part, rows: RowKind, range: WeightRange) -> Self {
        let tensor = spec.get_tensor(part);
        let (training_scale, stored_scale) = (spec.get_training_scale(part) as f32, tensor.stored_scale as f32);
        let type_range = tensor.value_type.range();
        let (clip, target, export_limits) = match (&tensor.clip, range) {
            (ClipRule::None, _) => (None, ClipTarget::Sum, None),
            (ClipRule::Saturate, _) => (None, ClipTarget::Sum, type_range.map(RangeInclusive::into_inner)),
            (ClipRule::Stored(limits), _) => {
                let widened = type_range.filter(|_| range == WeightRange::WholeByte);
                let (min, max) = widened.unwrap_or(limits.clone()).into_inner();
                let step = training_scale / stored_scale;
                (Some((min as f32 * step, max as f32 * step)), ClipTarget::Sum, Some((min, max)))
            }
            // Two rows of half the limit each would overflow a byte, so a table of bytes bounds the sum instead.
            (&ClipRule::Magnitude(magnitude), _)
                if rows == RowKind::Factorized && tensor.value_type != ValueType::I8 =>
            {
                let clip = scale_magnitude(tensor, magnitude / 2.0, range, training_scale);
                (Some(clip), ClipTarget::EachRow, Some((i16::MIN.into(), i16::MAX.into())))
            }
            (&ClipRule::Magnitude(magnitude), _) => {
                let [clip, (min, max)] =
                    [training_scale, stored_scale].map(|scale| scale_magnitude(tensor, magnitude, range, scale));
                (Some(clip), ClipTarget::Sum, Some((min.round_ties_even() as i32, max.round_ties_even() as i32)))
            }
        };
        Self { clip, target, quantizer: Quantiser { scale: stored_scale, limits: export_limits } }
    }
}

/// `±magnitude`, widened by `range` and narrowed to the tensor's type, in units where 1.0 is `scale`.
fn scale_magnitude(tensor: &TensorSpec, magnitude: f32, range: WeightRange, scale: f32) -> (f32, f32) {
    let limit = match range {
        WeightRange::Holding(magnitudes) => magnitude.max(magnitudes[get_magnitude_index(tensor.part)]) * scale,
        WeightRange::Usual | WeightRange::WholeByte => magnitude * scale,
    };
    let step = scale / tensor.stored_scale as f32;
    tensor.value_type.range().map_or((-limit, limit), |type_range| {
        ((*type_range.start() as f32 * step).max(-limit), (*type_range.end() as f32 * step).min(limit))
    })
}

impl Quantiser {
    /// The quantizer for `part` of a net for Stockfish. The transformer's two-byte tensors saturate
    /// at 16 bits, in training too; PSQT values and dense biases have no limits.
    pub fn stockfish(architecture: &Architecture, part: Part, range: WeightRange) -> Self {
        TensorLimits::new(&architecture.to_spec(), part, RowKind::Plain, range).quantizer
    }
}
