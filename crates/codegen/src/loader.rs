//! The expressions that read each tensor from a file.

use nnue_format::headerless::Architecture;
use nnue_format::{AnyNetwork, NetworkSpec, Part, ValueType};

use crate::template::Context;
use crate::{Error, Language};

/// Other trainers pad to a multiple of this, whatever the layout says.
const COMMON_PADDING: u64 = 64;
/// A table's rows are evenly spaced, so this many suffice to verify an offset formula.
const VERIFIED_INDICES: usize = 1 << 13;

pub(crate) struct Loader<'a> {
    /// The layout, as the description beside the net states it.
    architecture: Architecture,
    spec: &'a NetworkSpec,
    pub(crate) language: Language,
    /// Whether an expression so far calls `saturate`.
    saturates_values: bool,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(network: &AnyNetwork, spec: &'a NetworkSpec, language: Language) -> Result<Self, Error> {
        let description = network.architecture().describe_file().layout_description.ok_or(Error::HasHeader)?;
        let architecture = Architecture::from_layout_description(&description).ok().flatten();
        let architecture = architecture.ok_or_else(|| Error::Unsupported("this file layout".to_owned()))?;
        Ok(Self { architecture, spec, language, saturates_values: false })
    }

    /// Call this after the last [`format_value`](Self::format_value).
    pub(crate) fn describe_file(&self, context: &mut Context) {
        let (min_size, header) = (self.architecture.tensors_len(), &self.architecture.header.bytes);
        context.set("min_file_size", min_size);
        context.set("max_file_size", self.architecture.file_len().max(min_size.next_multiple_of(COMMON_PADDING)));
        context.set_flag("saturates_values", self.saturates_values);
        if !header.is_empty() {
            context.set("header", self.language.format_array(header.iter().map(|byte| format!("{byte:#04x}"))));
        }
    }

    /// The expression for one value of `part` as `target`, converted as the evaluator converts it.
    ///
    /// Its variables are `row` and `column` for the transformer, and `bucket`, `output` and `input` for a layer.
    pub(crate) fn format_value(&mut self, part: Part, target: ValueType) -> Result<String, Error> {
        let (tensor, language) = (self.spec.get_tensor(part), self.language);
        let (stored, target_name) = (tensor.value_type, target.name());
        let value = language.format_read(stored, &self.format_offset(part)?);
        let float = match (language, tensor.stored_scale) {
            (_, 1.0) if stored == ValueType::F32 => value.clone(),
            (Language::Cpp, scale) => format!("static_cast<float>({value} / {scale:?})"),
            (Language::Rust, scale) => format!("(f64::from({value}) / {scale:?}) as f32"),
        };
        let Some(scale) = self.spec.get_integer_scale(part) else {
            return Ok(float);
        };
        let scaled = format!("{float} * {}", language.format_float(scale as f32));
        let is_lossless = stored != ValueType::F32 && stored.size() <= target.size();
        self.saturates_values |= !is_lossless;
        Ok(match (language, stored) {
            (Language::Cpp, _) if is_lossless => value,
            (Language::Cpp, ValueType::F32) => {
                format!("saturate<{}>(std::nearbyint({scaled}))", language.format_type(target_name))
            }
            (Language::Cpp, _) => format!("saturate<{}>({value})", language.format_type(target_name)),
            (Language::Rust, _) if stored == target => value,
            (Language::Rust, _) if is_lossless => format!("{target_name}::from({value})"),
            (Language::Rust, ValueType::F32) => format!("({scaled}).round_ties_even() as {target_name}"),
            (Language::Rust, _) => {
                format!("{value}.clamp({target_name}::MIN.into(), {target_name}::MAX.into()) as {target_name}")
            }
        })
    }

    /// The byte offset of a value, as a sum of one formula for each variable.
    fn format_offset(&self, part: Part) -> Result<String, Error> {
        let dimensions = self.spec.get_dimensions(part);
        // Each variable, with the rows and columns of the architecture's shape that one step of it passes.
        let variables: &[(&str, [usize; 2])] = match part {
            Part::Table(_) | Part::Psqt(_) => &[("row", [1, 0]), ("column", [0, 1])],
            Part::TransformerBias => &[("column", [0, 1])],
            Part::LayerWeights(_) => &[("bucket", [dimensions[1], 0]), ("output", [1, 0]), ("input", [0, 1])],
            Part::LayerBias(_) => &[("bucket", [0, dimensions[1]]), ("output", [0, 1])],
        };
        let start = self.architecture.get_byte_offset(part, 0, 0);
        let mut terms = Vec::from_iter((start > 0).then(|| start.to_string()));
        for (&(name, [rows, columns]), &len) in variables.iter().zip(&dimensions) {
            let get_offset = |index| self.architecture.get_byte_offset(part, index * rows, index * columns) - start;
            let offsets: Vec<u64> = (0..len.min(VERIFIED_INDICES)).map(get_offset).collect();
            terms.extend(
                derive_terms(name, &offsets).ok_or_else(|| Error::Unsupported(format!("the order of {part}")))?,
            );
        }
        Ok(terms.join(" + "))
    }
}

/// Terms such as `name / 4 % 2 * 64` whose sum is `offsets[name]`; `None` if no mixed-radix formula fits.
fn derive_terms(name: &str, offsets: &[u64]) -> Option<Vec<String>> {
    let (mut terms, mut sums, mut divisor) = (Vec::new(), vec![0; offsets.len()], 1);
    while let Some(&stride) = offsets.get(divisor) {
        let digits = offsets.iter().step_by(divisor).zip(0..);
        let radix = digits.take_while(|&(&offset, digit)| offset == digit * stride).count();
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum += (index / divisor % radix) as u64 * stride;
        }
        let operations = [
            (divisor > 1).then(|| format!(" / {divisor}")),
            (divisor * radix < offsets.len()).then(|| format!(" % {radix}")),
            (stride > 1).then(|| format!(" * {stride}")),
        ];
        terms.push(operations.into_iter().flatten().fold(name.to_owned(), |term, operation| term + &operation));
        divisor *= radix;
    }
    (sums == offsets).then_some(terms)
}

#[cfg(test)]
mod tests {
    use super::derive_terms;

    #[test]
    fn offsets_become_mixed_radix_terms() {
        assert_eq!(derive_terms("i", &[0]).unwrap(), [""; 0]);
        assert_eq!(derive_terms("i", &[0, 2, 4]).unwrap(), ["i * 2"]);
        assert_eq!(derive_terms("i", &[0, 1, 64, 65, 8, 9, 72, 73]).unwrap(), ["i % 2", "i / 2 % 2 * 64", "i / 4 * 8"]);
        assert_eq!(derive_terms("i", &[0, 1, 8, 10]), None);
    }
}
