//! The limits of a headerless architecture.

mod integer_head;

use super::segments::is_dense;
use super::{Activation, Architecture, Inputs, KingBuckets, StoredTensor, Transposition};
use crate::spec::LayerInputs;
use crate::validate::{ValidationResult, check_l1, check_range, require};
use crate::{Architecture as Limits, ArchitectureError, Part};

const MAX_ROWS: usize = 1 << 24;
const MAX_WEIGHTS: u64 = 1 << 31;
pub(super) const MAX_PADDING: usize = 1 << 16;
const MAX_HEADER_BYTES: usize = 1 << 12;
const MAX_HEADER_LEN: usize = 1 << 26;

fn check_rule(condition: bool, message: impl FnOnce() -> String) -> ValidationResult {
    condition.then_some(()).ok_or_else(|| ArchitectureError::Rule(message()))
}

fn check_clip(clip: f32) -> ValidationResult {
    check_rule(clip > 0.0 && clip.is_finite(), || format!("the clip limit is {clip}, but must be above 0"))
}

impl KingBuckets {
    fn validate(&self) -> ValidationResult {
        let len = self.0.len();
        require(
            len == 32 || len == 64,
            "the length of the king-bucket map",
            len as i64,
            "64, or 32 for a mirrored board",
        )?;
        check_range("the highest king bucket", self.count() - 1, 0..=len - 1)
    }
}

impl Architecture {
    /// Checks the widths against the limits of [`crate::Architecture`], then the scales and layout.
    ///
    /// # Errors
    ///
    /// Returns an error for the first limit or rule that is violated.
    pub fn validate(&self) -> Result<(), ArchitectureError> {
        self.validate_inputs()?;
        self.validate_hidden_layers()?;
        match &self.stack_selector {
            None => check_range("the number of output buckets", self.stacks, 1..=Limits::MAX_BUCKETS)?,
            Some(selector) => {
                let count = selector.stack_count();
                check_range("the number of output buckets", self.stacks, count..=count)?;
            }
        }
        check_range("the number of PSQT buckets", self.psqt_buckets, 0..=Limits::MAX_BUCKETS)?;
        check_range("the padding", self.padding, 1..=MAX_PADDING)?;
        check_clip(self.clip)?;
        self.validate_scales()?;
        self.validate_integer_head()?;
        self.validate_layout()
    }

    fn validate_hidden_layers(&self) -> ValidationResult {
        check_range("the number of hidden layers", self.hidden.len(), 0..=2)?;
        for (layer, (name, &neurons)) in ["L2", "L3"].into_iter().zip(&self.hidden).enumerate() {
            let outputs_per_neuron = self.get_hidden_activation(layer).outputs_per_neuron();
            check_range(name, neurons, 1..=Limits::MAX_HIDDEN / outputs_per_neuron)?;
        }
        check_rule((0..2).all(|layer| self.get_hidden_activation(layer) != Activation::Pairwise), || {
            "a hidden layer's activation is relu, crelu, screlu, sqrrelu, dual, hard-swish or gated, not pairwise"
                .to_owned()
        })?;
        check_rule(self.activation.applies_to_accumulators(), || {
            format!("{:?} can follow a hidden layer, but not the accumulators", self.activation)
        })?;
        let requires_l3 = self.l3_activation.is_some() || self.output_inputs != LayerInputs::Previous;
        check_rule(!requires_l3 || self.hidden.len() == 2, || {
            "l3-activation and output-inputs need two hidden layers, l2 and l3".to_owned()
        })?;
        if self.output_inputs != LayerInputs::Sum {
            return Ok(());
        }
        let [h1, h2] = [0, 1].map(|layer| self.count_activations(layer));
        check_rule(h1 == h2, || format!("h2 + h1 needs equal widths, but h1 has {h1} values and h2 has {h2}"))
    }

    fn validate_inputs(&self) -> ValidationResult {
        let blocks = self.inputs.len();
        check_range("the number of input blocks", blocks, 1..=Limits::MAX_BLOCKS)?;
        for (index, inputs) in self.inputs.iter().enumerate() {
            if let Some(buckets) = inputs.king_buckets() {
                buckets.validate()?;
            }
            if let Inputs::Rotated(inputs) = inputs {
                check_rule(inputs.is_rotatable(), || format!("the inputs {inputs} cannot be rotated"))?;
            }
            if let Inputs::Clock(buckets) = inputs {
                check_rule(buckets.0.is_sorted_by(|a, b| a < b), || {
                    format!("the clock buckets are {:?}, but must ascend", buckets.0)
                })?;
            }
            check_range("the number of inputs", inputs.rows(), 1..=MAX_ROWS)?;
            check_rule(!self.inputs[..index].contains(inputs), || format!("the inputs {inputs} are named twice"))?;
        }
        check_l1(self.l1)?;
        let rows: usize = self.inputs.iter().map(Inputs::rows).sum();
        let weights = rows as u64 * self.l1 as u64;
        check_range("inputs times L1", weights, 1..=MAX_WEIGHTS)
    }

    fn validate_scales(&self) -> ValidationResult {
        let scales = &self.scales;
        check_range("QA", scales.transformer, 1..=4096)?;
        check_range("QB", scales.fc0_weight, 1..=4096)?;
        check_range("the evaluation's scale", scales.score, 1..=32_768)?;
        const SHIFT: &str = "the transformer's shift";
        if self.activation.multiplies() && !self.hidden.is_empty() {
            return check_range(SHIFT, scales.shift, 0..=scales.transformer.pow(2).ilog2());
        }
        let expected = "0 unless screlu, sqrrelu or pairwise feeds a hidden layer";
        require(scales.shift == 0, SHIFT, scales.shift.into(), expected)
    }

    fn validate_layout(&self) -> ValidationResult {
        let parts = self.parts();
        let count = |part: &Part| self.layout.iter().filter(|s| s.part == *part).count();
        let is_complete = self.layout.len() == parts.len() && parts.iter().all(|p| count(p) == 1);
        check_rule(is_complete, || {
            let names: Vec<_> = parts.iter().map(Part::to_string).collect();
            format!("the order must name each of {} once", names.join(", "))
        })?;
        check_range("the number of given header bytes", self.header.bytes.len(), 0..=MAX_HEADER_BYTES)?;
        check_range("the header's size", self.header.len, self.header.bytes.len()..=MAX_HEADER_LEN)?;
        self.validate_bucket_padding()?;
        self.layout.iter().try_for_each(|stored| self.validate_stored(stored))
    }

    fn validate_bucket_padding(&self) -> ValidationResult {
        let Some(padding) = self.bucket_padding else {
            return Ok(());
        };
        check_range("the padding of a bucket", padding, 1..=MAX_PADDING)?;
        let dense_run_count =
            self.layout.chunk_by(|a, b| is_dense(a) == is_dense(b)).filter(|run| is_dense(&run[0])).count();
        check_rule(dense_run_count == 1, || {
            "with bucket-padding, the dense tensors must follow each other".to_owned()
        })?;
        let transposed =
            self.layout.iter().find(|stored| is_dense(stored) && stored.transposition == Transposition::Whole);
        transposed.map_or(Ok(()), |StoredTensor { part, .. }| {
            Err(ArchitectureError::Rule(format!(
                "with bucket-padding, {part} cannot be transposed whole; use \"per-bucket\""
            )))
        })
    }

    fn validate_stored(&self, stored: &StoredTensor) -> ValidationResult {
        let (part, scale) = (stored.part, self.stored_scale(stored.part));
        check_rule((1e-6..=1e9).contains(&scale), || {
            format!("the scale of {part} is {scale}, but must be from 1e-6 to 1e9")
        })?;
        let is_transposable = match part {
            Part::LayerWeights(_) => true,
            Part::Table(_) | Part::Psqt(_) => {
                matches!(stored.transposition, Transposition::None | Transposition::Whole)
            }
            _ => stored.transposition == Transposition::None,
        };
        check_rule(is_transposable, || {
            format!("{part} cannot be transposed that way: a bias never, and a table only whole")
        })?;
        let [_, inputs] = self.shape(part);
        let multiple = match stored.transposition {
            Transposition::Fours => 4,
            Transposition::PackedFours => 64,
            _ => 1,
        };
        check_rule(inputs % multiple == 0, || {
            format!("{part} has {inputs} inputs, but needs a multiple of {multiple} to be stored in that order")
        })?;
        stored.clip.map_or(Ok(()), check_clip)?;
        check_rule(stored.clip.is_none() || !matches!(part, Part::Psqt(_)), || format!("{part} cannot be clipped"))?;
        let name = stored.value_type.name();
        match (stored.value_type.range(), self.integer_scale(part)) {
            (None, _) => Ok(()),
            (Some(_), None) => check_rule(stored.scale.is_some(), || {
                format!("{part} is used as floats, so storing it as {name} needs a scale")
            }),
            (Some(_), Some(required_scale)) => check_rule(scale == required_scale, || {
                format!(
                    "{part} joins integer sums at the scale {required_scale}, so as {name} it cannot have \
                     the scale {scale}; change QA, QB or the integer head instead, or store it as f32"
                )
            }),
        }
    }
}
