//! The text file that accompanies a net: its exact layout and formula.

mod formula;
mod inputs;
mod lines;
mod parse;
mod stack_selector;

use std::fmt::{self, Formatter};

pub use parse::LayoutDescriptionError;

use super::{Architecture, StoredTensor, Transposition};
use crate::Part;

const HEADER_PREFIX: &str = "0 header of ";
const HEADER_BYTES_MARKER: &str = ", starting with ";
const BUCKET_STRIDE_PREFIX: &str = "The dense tensors are stored bucket after bucket";

/// Displays all that an engine needs to load and evaluate a net.
pub struct LayoutDescription<'a>(&'a Architecture);

impl Architecture {
    /// The exact layout and formula, as text.
    pub fn describe_layout(&self) -> LayoutDescription<'_> {
        LayoutDescription(self)
    }
}

impl fmt::Display for LayoutDescription<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0)?;
        self.write_layout(f)?;
        inputs::write_inputs(f, &self.0.inputs)?;
        formula::write_formula(f, self.0)
    }
}

impl LayoutDescription<'_> {
    fn write_layout(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let architecture = self.0;
        let len = architecture.file_len();
        let header = &architecture.header;
        writeln!(f, "\nLAYOUT: {len} bytes, little-endian, {} header", if header.len > 0 { "with a" } else { "no" })?;
        writeln!(f, "      offset  tensor       type  1.0 is  shape")?;
        match (header.len, header.to_hex().as_str()) {
            (0, _) => {}
            (len, "") => writeln!(f, "  {:>10}  header of {len} bytes", 0)?,
            (len, hex) => writeln!(f, "  {:>10}  header of {len} bytes{HEADER_BYTES_MARKER}{hex}", 0)?,
        }
        for stored in &architecture.layout {
            let (part, name) = (stored.part, stored.value_type.name());
            let (scale, shape) = (architecture.stored_scale(part), self.format_shape(stored));
            let offset = architecture.get_byte_offset(part, 0, 0);
            writeln!(f, "  {offset:>10}  {part:<12} {name:<4}  {scale:>6}  {shape}")?;
        }
        let offset = architecture.tensors_len();
        if offset < len {
            writeln!(f, "  {offset:>10}  padding of {} zeros", len - offset)?;
        }
        if architecture.layout.iter().any(|stored| stored.transposition == Transposition::PackedFours) {
            writeln!(f, "  packed = input / 64 * 64 + input % 32 / 8 * 16 + input / 32 % 2 * 8 + input % 8")?;
        }
        if let Some(stride) = architecture.get_bucket_stride() {
            writeln!(f, "  {BUCKET_STRIDE_PREFIX}: those of bucket b are at these offsets + b * {stride}")?;
        }
        for stored in &architecture.layout {
            let (part, scale) = (stored.part, architecture.stored_scale(stored.part));
            match (stored.value_type.range(), architecture.integer_scale(part)) {
                (None, Some(required_scale)) => {
                    writeln!(f, "  On loading: {part} = round(stored / {scale} * {required_scale}), ties to even")?
                }
                (_, None) if scale != 1.0 => {
                    writeln!(f, "  On loading: {part} = stored / {scale}, as a float")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn format_shape(&self, stored: &StoredTensor) -> String {
        let ([rows, columns], stacks) = (self.0.shape(stored.part), self.0.stacks);
        let mut axes = match stored.part {
            Part::Table(_) => vec![("row", rows), ("neuron", columns)],
            Part::Psqt(_) => vec![("row", rows), ("column", columns)],
            Part::TransformerBias => vec![("neuron", columns)],
            Part::LayerBias(_) => vec![("bucket", stacks), ("output", columns / stacks)],
            Part::LayerWeights(_) => vec![("bucket", stacks), ("output", rows / stacks), ("input", columns)],
        };
        match stored.transposition {
            Transposition::None => {}
            Transposition::Whole => axes.rotate_right(1),
            Transposition::PerBucket => axes.swap(1, 2),
            Transposition::Fours => axes = vec![axes[0], ("input / 4", columns / 4), axes[1], ("input % 4", 4)],
            Transposition::PackedFours => axes = vec![axes[0], ("packed / 4", columns / 4), axes[1], ("packed % 4", 4)],
        }
        let axis = |(name, len)| format!("[{name}: {len}]");
        axes.into_iter().map(axis).collect()
    }
}
