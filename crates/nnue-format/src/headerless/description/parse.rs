//! The parser of a [`LayoutDescription`](super::LayoutDescription).
//!
//! The values are extracted from the text, and the description of the resulting architecture must
//! then match the text. So every line is validated, not only those that are parsed.

use std::fmt;

use super::formula::parse_integer_head;
use super::inputs::parse_inputs;
use super::lines::{Lines, parse_number_after};
use super::stack_selector::{has_stack_keys, parse_stack_selector};
use super::{BUCKET_STRIDE_PREFIX, HEADER_BYTES_MARKER, HEADER_PREFIX};
use crate::headerless::validate::MAX_PADDING;
use crate::headerless::{Activation, Architecture, Header, Inputs, KingBuckets, StoredTensor, Transposition};
use crate::spec::LayerInputs;
use crate::{ArchitectureError, Part, ValueType};

const LAYOUT_HEADING: &str = "LAYOUT: ";
const SHAPE_MARKER: &str = ")x2 -> ";

/// Why a layout description cannot be used.
#[derive(Debug)]
#[non_exhaustive]
pub enum LayoutDescriptionError {
    /// The named value is missing or malformed.
    Missing(&'static str),
    /// A line that follows from the other lines is missing or different.
    Inconsistent {
        /// That line.
        expected: String,
    },
    /// The values exceed a limit.
    Architecture(ArchitectureError),
    /// The caller requested a different architecture.
    Mismatch {
        /// The first line that differs.
        described: String,
        /// That line for the caller's architecture.
        requested: String,
    },
}

impl fmt::Display for LayoutDescriptionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the description of the net ")?;
        match self {
            Self::Missing(value) => write!(f, "is damaged: expected {value}")?,
            Self::Inconsistent { expected } => {
                write!(f, "is damaged: expected the line {expected:?}")?;
            }
            Self::Architecture(error) => write!(f, "is damaged: {error}")?,
            Self::Mismatch { described, requested } => {
                return write!(
                    f,
                    "says {described:?}, but the recipe or flags say {requested:?}; leave those out, or \
                     remove this file if it describes another net"
                );
            }
        }
        f.write_str("; export the net again, or remove this file and give the recipe")
    }
}

impl std::error::Error for LayoutDescriptionError {}

impl Architecture {
    /// The architecture that a [layout description](Self::describe_layout) specifies, with the
    /// default clip limit. `None` if `text` is not a layout description. Spacing and additional
    /// lines are ignored.
    ///
    /// # Errors
    ///
    /// Returns an error if a value is missing or invalid, or the lines are inconsistent.
    pub fn from_layout_description(text: &str) -> Result<Option<Self>, LayoutDescriptionError> {
        let lines = Lines::new(text);
        if !lines.0.iter().any(|line| line.starts_with(LAYOUT_HEADING) || is_shape_line(line)) {
            return Ok(None);
        }
        let mut architecture =
            parse_shape(&lines).ok_or(LayoutDescriptionError::Missing("a line such as (768 -> 128)x2 -> 1, SCReLU"))?;
        let tensor_lines: Vec<_> =
            lines.0.iter().filter_map(|line| TensorLine::parse(line, &architecture.parts())).collect();
        for (table, inputs) in architecture.inputs.iter_mut().enumerate() {
            let tensor_line = tensor_lines.iter().find(|line| line.part == Part::Table(table));
            *inputs =
                parse_inputs(&lines, table, tensor_line.and_then(|line| parse_number_after(line.shape, "[row: ")))
                    .ok_or(LayoutDescriptionError::Missing("the active rows of each table"))?;
        }
        if has_stack_keys(&lines) {
            let selector =
                parse_stack_selector(&lines).ok_or(LayoutDescriptionError::Missing("the keys of the bucket"))?;
            architecture = architecture.with_stack_selector(selector);
        }
        architecture.header =
            parse_header(&lines).ok_or(LayoutDescriptionError::Missing("the header's size and bytes"))?;
        parse_scales(&mut architecture, &lines, &tensor_lines)
            .ok_or(LayoutDescriptionError::Missing("the scales of the tensors and of the formula"))?;
        architecture.layout = tensor_lines.iter().map(|line| line.to_stored_tensor(&architecture)).collect();
        let stride_line = lines.find_after(BUCKET_STRIDE_PREFIX);
        architecture.bucket_padding = stride_line.map(|_| 1);
        architecture.validate().map_err(LayoutDescriptionError::Architecture)?;
        if let Some(unpadded_stride) = architecture.get_bucket_stride() {
            let stride = stride_line.and_then(|line| parse_number_after(line, " * "));
            let padding = stride.and_then(|stride| find_padding(unpadded_stride, stride));
            architecture.bucket_padding = Some(padding.ok_or(LayoutDescriptionError::Missing("the size of a bucket"))?);
        }
        let file_len = lines.find_after(LAYOUT_HEADING).and_then(|line| line.split(' ').next()?.parse().ok());
        architecture.padding = file_len
            .and_then(|file_len| find_padding(architecture.tensors_len(), file_len))
            .ok_or(LayoutDescriptionError::Missing("a LAYOUT line with the size of the tensors and their padding"))?;

        let mut remaining = lines.0.iter();
        for expected in Lines::from_architecture(&architecture).0 {
            if !remaining.any(|line| *line == expected) {
                return Err(LayoutDescriptionError::Inconsistent { expected });
            }
        }
        Ok(Some(architecture))
    }

    /// Checks that a file of this architecture has the same values when it is read as `requested`.
    ///
    /// # Errors
    ///
    /// Returns [`LayoutDescriptionError::Mismatch`] with the first line that differs.
    pub fn check_same_layout_description(&self, requested: &Self) -> Result<(), LayoutDescriptionError> {
        let [described, requested] = [self, requested].map(|architecture| {
            let unpadded = Self { padding: 1, ..architecture.clone() };
            Lines::from_architecture(&unpadded).0
        });
        match described.into_iter().zip(requested).find(|(a, b)| a != b) {
            Some((described, requested)) => Err(LayoutDescriptionError::Mismatch { described, requested }),
            None => Ok(()),
        }
    }
}

fn is_shape_line(line: &str) -> bool {
    line.starts_with('(') && line.contains(SHAPE_MARKER) && line.contains(" 1, ")
}

/// Widths, activations and buckets, with a placeholder for each block of inputs.
fn parse_shape(lines: &Lines) -> Option<Architecture> {
    let line = lines.0.iter().find(|line| is_shape_line(line))?;
    let (transformer, rest) = line.rsplit_once(SHAPE_MARKER)?;
    let mut architecture = Architecture::simple(parse_number_after(transformer, " -> ")?);
    let block_count = (0..=crate::Architecture::MAX_BLOCKS)
        .take_while(|table| lines.find_after(&format!("ft.{table}: ")).is_some())
        .count();
    architecture.inputs = vec![Inputs::Pieces(KingBuckets::none()); block_count.max(1)];

    let mut fields = rest.split(", ");
    let widths = fields.next()?.split(" -> ").take(4).map(|width| width.parse().ok());
    architecture.hidden = widths.collect::<Option<_>>()?;
    architecture.hidden.pop();
    let mut activations = fields
        .next()?
        .split(" then ")
        .map(|name| Activation::ALL.into_iter().find(|activation| format!("{activation:?}") == name));
    architecture.activation = activations.next()??;
    architecture.hidden_activation = activations.next().unwrap_or(Some(Activation::SCReLU))?;
    architecture.l3_activation = activations.next().flatten();
    for field in fields {
        match field.split_once(' ') {
            Some((count, "output buckets")) => architecture.stacks = count.parse().ok()?,
            Some((count, "PSQT buckets")) => architecture.psqt_buckets = count.parse().ok()?,
            Some(("integer", "head")) => architecture.integer_head = parse_integer_head(lines)?,
            Some(("fc2", text)) => {
                let formula = text.strip_prefix("reads ")?;
                architecture.output_inputs = LayerInputs::ALL.into_iter().find(|inputs| inputs.formula() == formula)?;
            }
            None if field == "PSQT" => architecture.psqt_buckets = 1,
            _ => return None,
        }
    }
    Some(architecture)
}

/// A row of the layout table.
struct TensorLine<'a> {
    part: Part,
    value_type: ValueType,
    scale: f64,
    shape: &'a str,
}

impl<'a> TensorLine<'a> {
    fn parse(line: &'a str, parts: &[Part]) -> Option<Self> {
        let mut words = line.splitn(5, ' ');
        let _offset: u64 = words.next()?.parse().ok()?;
        let (part, value_type) = (words.next()?, words.next()?);
        Some(Self {
            part: *parts.iter().find(|known| known.to_string() == part)?,
            value_type: ValueType::ALL.into_iter().find(|known| known.name() == value_type)?,
            scale: words.next()?.parse().ok()?,
            shape: words.next()?,
        })
    }

    fn to_stored_tensor(&self, architecture: &Architecture) -> StoredTensor {
        let default_scale = match self.value_type.range() {
            Some(_) => architecture.integer_scale(self.part),
            None => Some(1.0),
        };
        let mut axes = self.shape.split('[').skip(1).map(|axis| axis.split(':').next());
        let transposition = match (self.part, axes.next().flatten(), axes.next().flatten()) {
            (Part::Table(_) | Part::Psqt(_), _, Some("row")) | (Part::LayerWeights(_), Some("input"), _) => {
                Transposition::Whole
            }
            (Part::LayerWeights(_), _, Some("input")) => Transposition::PerBucket,
            (Part::LayerWeights(_), _, Some("input / 4")) => Transposition::Fours,
            (Part::LayerWeights(_), _, Some("packed / 4")) => Transposition::PackedFours,
            _ => Transposition::None,
        };
        StoredTensor {
            part: self.part,
            value_type: self.value_type,
            scale: Some(self.scale).filter(|&scale| Some(scale) != default_scale),
            transposition,
            clip: None,
        }
    }
}

fn parse_header(lines: &Lines) -> Option<Header> {
    let Some(text) = lines.find_after(HEADER_PREFIX) else {
        return Some(Header::default());
    };
    let hex = text.split_once(HEADER_BYTES_MARKER).map_or("", |(_, hex)| hex);
    Some(Header { len: text.split(' ').next()?.parse().ok()?, ..Header::from_hex(hex)? })
}

fn parse_scales(architecture: &mut Architecture, lines: &Lines, tensors: &[TensorLine<'_>]) -> Option<()> {
    let find_integer_scale = |part: Part| match lines.find_after(&format!("On loading: {part} = round(")) {
        Some(conversion) => parse_number_after(conversion, " * "),
        None => Some(tensors.iter().find(|line| line.part == part)?.scale as i32),
    };
    let scales = &mut architecture.scales;
    scales.transformer = find_integer_scale(Part::TransformerBias)?;
    if architecture.integer_head.is_empty() {
        scales.fc0_weight = find_integer_scale(Part::LayerWeights(0))?;
    }
    scales.shift = parse_number_after(lines.find_after("a[i] = ")?, " >> ").unwrap_or(0);
    scales.score = parse_number_after(lines.find_after("eval = ")?, " * ")?;
    if !architecture.hidden.is_empty() && architecture.psqt_buckets > 0 {
        scales.score /= Architecture::RAW_PER_SCORE;
    }
    // `integer_scale` multiplies them before the architecture is validated.
    let is_small = |scale: i32| (0..=i32::from(i16::MAX) + 1).contains(&scale);
    [scales.transformer, scales.fc0_weight, scales.score].into_iter().all(is_small).then_some(())
}

/// A layout description gives the padded size only, which several paddings may fit.
fn find_padding(len: u64, padded_len: u64) -> Option<usize> {
    let mut candidates = [64].into_iter().chain(1..=MAX_PADDING);
    candidates.find(|&padding| len.next_multiple_of(padding as u64) == padded_len)
}
