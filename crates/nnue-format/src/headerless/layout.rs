//! The default architecture and layouts, and the sizes and scales that follow from a layout.

use super::{Activation, Architecture, Header, Inputs, KingBuckets, Scales, StoredTensor, Transposition};
use crate::spec::LayerInputs;
use crate::{Part, ValueType};

/// The default layouts. All keep the order of [`Architecture::parts`], and PSQT values in `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayoutPreset {
    /// All in `i16`.
    SingleLayer,
    /// The transformer in `i16`, fc0's weights in `i8`, and the rest in `f32`.
    MultiLayer,
    /// The transformer in `i16`, fc0's weights in `i8`, and the rest in `i32`.
    Integer,
}

impl LayoutPreset {
    /// The default layout for `architecture`.
    pub fn default_for(architecture: &Architecture) -> Self {
        match architecture.hidden.is_empty() {
            true => Self::SingleLayer,
            false if architecture.integer_head.is_empty() => Self::MultiLayer,
            false => Self::Integer,
        }
    }

    /// The storage format of `part` in this layout.
    pub fn to_stored_tensor(self, part: Part) -> StoredTensor {
        let value_type = match (self, part) {
            (_, Part::Psqt(_)) => ValueType::I32,
            (Self::SingleLayer, _) | (_, Part::Table(_) | Part::TransformerBias) => ValueType::I16,
            (_, Part::LayerWeights(0)) => ValueType::I8,
            (Self::MultiLayer, _) => ValueType::F32,
            (Self::Integer, _) => ValueType::I32,
        };
        StoredTensor { part, value_type, scale: None, transposition: Transposition::None, clip: None }
    }
}

impl Architecture {
    /// `(768 -> l1)x2 -> 1` with SCReLU, in the default scales and layout.
    pub fn simple(l1: usize) -> Self {
        let without_layout = Self {
            inputs: vec![Inputs::Pieces(KingBuckets::none())],
            l1,
            activation: Activation::SCReLU,
            hidden: Vec::new(),
            hidden_activation: Activation::SCReLU,
            stacks: 1,
            psqt_buckets: 0,
            scales: Scales { transformer: 255, fc0_weight: 64, shift: 0, score: 400 },
            clip: 1.98,
            layout: Vec::new(),
            padding: 64,
            l3_activation: None,
            output_inputs: LayerInputs::Previous,
            stack_selector: None,
            integer_head: Vec::new(),
            header: Header::default(),
            bucket_padding: None,
        };
        without_layout.with_layout(LayoutPreset::SingleLayer)
    }

    /// Replaces the layout.
    pub fn with_layout(mut self, preset: LayoutPreset) -> Self {
        self.layout = self.parts().into_iter().map(|part| preset.to_stored_tensor(part)).collect();
        self
    }

    /// The storage format of `part`. Panics if the layout has no such tensor.
    pub fn get_stored_tensor(&self, part: Part) -> &StoredTensor {
        &self.layout[self.get_layout_index(part)]
    }

    /// The stored value that represents 1.0.
    pub fn stored_scale(&self, part: Part) -> f64 {
        let stored = self.get_stored_tensor(part);
        let integer = stored.value_type.range().and(self.integer_scale(part));
        stored.scale.or(integer).unwrap_or(1.0)
    }

    pub(super) fn get_layout_index(&self, part: Part) -> usize {
        self.layout.iter().position(|stored| stored.part == part).expect("the tensor belongs to the architecture")
    }

    pub(super) fn byte_len(&self, stored: &StoredTensor) -> u64 {
        let [rows, columns] = self.shape(stored.part);
        rows as u64 * columns as u64 * stored.value_type.size() as u64
    }
}
