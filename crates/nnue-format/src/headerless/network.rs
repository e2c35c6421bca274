//! A headerless net's tensors, and its file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use bytemuck::Pod;

use super::segments::{SegmentContent, TransposedShape, to_packed_index};
use super::{Architecture, Header, StoredTensor, Transposition};
use crate::endian::swap_if_big_endian;
use crate::part::for_any_type;
use crate::{ArchitectureError, LoadError, Part, ReadError, Tensor, ValueType, Values, ValuesMut};

/// Other trainers pad to a multiple of this regardless of the layout, and some engines strip the padding.
const DEFAULT_PADDING: u64 = 64;

/// A net's values in the types and scales of its file. In memory no tensor is transposed, and each
/// starts on a 64-byte boundary.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    architecture: Architecture,
    /// In the order of the layout.
    tensors: Vec<Tensor<u8>>,
}

impl Network {
    /// A net of zeros.
    ///
    /// # Errors
    ///
    /// Returns an error if `architecture` is invalid.
    pub fn zeroed(architecture: Architecture) -> Result<Self, ArchitectureError> {
        architecture.validate()?;
        let zeros = |stored| Tensor::zeroed(architecture.byte_len(stored) as usize);
        Ok(Self { tensors: architecture.layout.iter().map(zeros).collect(), architecture })
    }

    /// The architecture.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The values of one of the architecture's [parts](Architecture::parts), always borrowed.
    pub fn values(&self, part: Part) -> Values<'_> {
        match self.architecture.get_stored_tensor(part).value_type {
            ValueType::I8 => Values::I8(self.slice(part).into()),
            ValueType::I16 => Values::I16(self.slice(part).into()),
            ValueType::I32 => Values::I32(self.slice(part).into()),
            ValueType::F32 => Values::F32(self.slice(part).into()),
        }
    }

    fn slice<T: Pod>(&self, part: Part) -> &[T] {
        bytemuck::cast_slice(&self.tensors[self.architecture.get_layout_index(part)])
    }

    /// The values of one part, mutably.
    pub fn values_mut(&mut self, part: Part) -> ValuesMut<'_> {
        let bytes = &mut self.tensors[self.architecture.get_layout_index(part)];
        match self.architecture.get_stored_tensor(part).value_type {
            ValueType::I8 => ValuesMut::I8(bytemuck::cast_slice_mut(bytes)),
            ValueType::I16 => ValuesMut::I16(bytemuck::cast_slice_mut(bytes)),
            ValueType::I32 => ValuesMut::I32(bytemuck::cast_slice_mut(bytes)),
            ValueType::F32 => ValuesMut::F32(bytemuck::cast_slice_mut(bytes)),
        }
    }

    /// Reads a file, with or without its padding.
    ///
    /// # Errors
    ///
    /// Returns an error if `path` cannot be read or does not match a valid `architecture`.
    pub fn load(path: impl AsRef<Path>, architecture: Architecture) -> Result<Self, LoadError> {
        let read = || {
            let file = File::open(&path)?;
            let metadata = file.metadata()?;
            architecture.validate()?;
            if metadata.is_file() {
                check_len(&architecture, metadata.len())?;
            }
            Self::from_reader(file, architecture)
        };
        read().map_err(|reason| LoadError { path: path.as_ref().to_owned(), reason })
    }

    /// Reads a net that ends where `reader` does.
    ///
    /// # Errors
    ///
    /// Returns an error if reading fails, `architecture` is invalid, the size or header differs or a float is not finite.
    pub fn from_reader(mut reader: impl Read, architecture: Architecture) -> Result<Self, ReadError> {
        let mut network = Self::zeroed(architecture)?;
        let (architecture, mut len) = (&network.architecture, 0);
        for segment in architecture.list_segments() {
            let mut input = reader.by_ref().take(segment.len);
            match segment.content {
                SegmentContent::Header => check_header(&architecture.header, &mut input)?,
                SegmentContent::Padding => {}
                SegmentContent::Tensor { index, start } => {
                    let stored = &architecture.layout[index];
                    let bytes = &mut network.tensors[index][start as usize..][..segment.len as usize];
                    io::copy(&mut input, &mut &mut bytes[..])?;
                    swap_if_big_endian(bytes, stored.value_type.size());
                    check_finite(stored, bytes, len)?;
                }
            }
            io::copy(&mut input, &mut io::sink())?;
            len += segment.len - input.limit();
        }
        for (stored, bytes) in architecture.layout.iter().zip(&mut network.tensors) {
            if let Some(shape) = architecture.get_transposed_shape(stored) {
                *bytes = transpose_tensor(bytes, TransposedShape { rows: shape.columns, columns: shape.rows, ..shape });
            }
            if stored.transposition == Transposition::PackedFours {
                *bytes = permute_values(stored, bytes, |index| [to_packed_index(index), index]);
            }
        }
        let max_trailing_len = architecture.padding as u64 + DEFAULT_PADDING;
        len += io::copy(&mut reader.take(max_trailing_len), &mut io::sink())?;
        check_len(architecture, len)?;
        Ok(network)
    }

    /// Writes the header and the tensors, with zeros as padding.
    ///
    /// # Errors
    ///
    /// Returns any I/O error of `writer`.
    pub fn write(&self, mut writer: impl Write) -> io::Result<()> {
        let architecture = &self.architecture;
        let convert_to_file_order = |(stored, bytes): (&StoredTensor, &Tensor<u8>)| {
            let mut copy = match architecture.get_transposed_shape(stored) {
                Some(shape) if stored.transposition == Transposition::PackedFours => {
                    transpose_tensor(&permute_values(stored, bytes, |index| [index, to_packed_index(index)]), shape)
                }
                Some(shape) => transpose_tensor(bytes, shape),
                None => cfg!(target_endian = "big").then(|| bytes.clone())?,
            };
            swap_if_big_endian(&mut copy, stored.value_type.size());
            Some(copy)
        };
        let copies: Vec<_> = architecture.layout.iter().zip(&self.tensors).map(convert_to_file_order).collect();
        for segment in architecture.list_segments() {
            let bytes = match segment.content {
                SegmentContent::Header => &architecture.header.bytes[..],
                SegmentContent::Padding => &[],
                SegmentContent::Tensor { index, start } => {
                    &copies[index].as_ref().unwrap_or(&self.tensors[index])[start as usize..][..segment.len as usize]
                }
            };
            writer.write_all(bytes)?;
            writer.write_all(&vec![0; segment.len as usize - bytes.len()])?;
        }
        let padding = architecture.file_len() - architecture.tensors_len();
        writer.write_all(&vec![0; padding as usize])
    }

    /// Converts to the types that an engine computes with: the transformer in `i8` or `i16`, the
    /// other [integer tensors](Architecture::integer_scale) in `i32`, and floats at the scale 1.
    ///
    /// Floats that the engine needs as integers are rounded half to even, as in training.
    pub fn into_compute_types(mut self) -> Self {
        for index in 0..self.tensors.len() {
            let StoredTensor { part, value_type, .. } = self.architecture.layout[index];
            let integer_scale = self.architecture.integer_scale(part);
            let target_type = match (part, integer_scale) {
                (Part::Table(_), _) if value_type == ValueType::I8 => continue,
                (Part::Table(_) | Part::TransformerBias, _) => ValueType::I16,
                (_, Some(_)) => ValueType::I32,
                (_, None) => ValueType::F32,
            };
            if target_type == value_type && target_type != ValueType::F32 {
                continue;
            }
            let (values, scale) = (self.values(part), self.architecture.stored_scale(part));
            let integers = |target_scale: f64| -> Vec<i32> {
                let round = |&float: &f32| (float * target_scale as f32).round_ties_even() as i32;
                match &values {
                    Values::F32(_) => values.to_floats(scale).iter().map(round).collect(),
                    _ => for_any_type!(Values, &values, values => {
                        values.iter().map(|&value| f64::from(value) as i32).collect()
                    }),
                }
            };
            let saturate = |value: i32| value.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            self.tensors[index] = match integer_scale.map(integers) {
                None => to_byte_tensor(values.to_floats(scale)),
                Some(integers) if target_type == ValueType::I32 => to_byte_tensor(integers),
                Some(integers) => to_byte_tensor(integers.into_iter().map(saturate).collect()),
            };
            let stored = &mut self.architecture.layout[index];
            (stored.value_type, stored.scale) = (target_type, None);
        }
        self
    }
}

fn to_byte_tensor<T: Pod>(values: Vec<T>) -> Tensor<u8> {
    bytemuck::cast_slice(&values).into()
}

fn check_len(architecture: &Architecture, len: u64) -> Result<(), ReadError> {
    let required_len = architecture.tensors_len();
    let padded = architecture.file_len().max(required_len.next_multiple_of(DEFAULT_PADDING));
    if (required_len..=padded).contains(&len) {
        return Ok(());
    }
    let architecture = architecture.to_string();
    Err(ReadError::WrongSize { architecture, required_len, len })
}

/// A file that ends within the header is left to [`check_len`].
fn check_header(header: &Header, input: impl Read) -> Result<(), ReadError> {
    let mut actual = Vec::new();
    input.take(header.bytes.len() as u64).read_to_end(&mut actual)?;
    actual.iter().zip(&header.bytes).position(|(actual, expected)| actual != expected).map_or(Ok(()), |offset| {
        Err(ReadError::Damaged {
            section: "header".to_owned(),
            offset: offset as u64,
            expected: format!("the byte {:02x}, not {:02x}", header.bytes[offset], actual[offset]),
        })
    })
}

fn check_finite(stored: &StoredTensor, bytes: &[u8], start: u64) -> Result<(), ReadError> {
    let floats: &[f32] = match stored.value_type {
        ValueType::F32 => bytemuck::cast_slice(bytes),
        _ => &[],
    };
    floats.iter().position(|value| !value.is_finite()).map_or(Ok(()), |index| {
        Err(ReadError::Damaged {
            section: stored.part.to_string(),
            offset: start + 4 * index as u64,
            expected: "a finite number, if the recipe's layout is that of the file".to_owned(),
        })
    })
}

/// `get_indices` gives a value's source and destination, for each index.
fn permute_values(stored: &StoredTensor, bytes: &[u8], get_indices: impl Fn(usize) -> [usize; 2]) -> Tensor<u8> {
    let (mut out, size) = (Tensor::zeroed(bytes.len()), stored.value_type.size());
    for [source, destination] in (0..bytes.len() / size).map(get_indices) {
        out[destination * size..][..size].copy_from_slice(&bytes[source * size..][..size]);
    }
    out
}

/// Transposes each of the matrices of `shape` that `bytes` consists of.
fn transpose_tensor(bytes: &[u8], shape: TransposedShape) -> Tensor<u8> {
    fn transpose<T: Pod>(input: &[u8], output: &mut [u8], TransposedShape { rows, columns, .. }: TransposedShape) {
        /// Rows that are read together, so that each cache line is fully used.
        const ROWS_PER_BLOCK: usize = 32;
        let input = bytemuck::cast_slice::<_, T>(input).chunks(rows * columns);
        for (input, output) in input.zip(bytemuck::cast_slice_mut(output).chunks_mut(rows * columns)) {
            for (row_block, input) in input.chunks(ROWS_PER_BLOCK * columns).enumerate() {
                for (column, output) in output.chunks_mut(rows).enumerate() {
                    let values = input[column..].iter().step_by(columns);
                    output[row_block * ROWS_PER_BLOCK..]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(output, &value)| *output = value);
                }
            }
        }
    }
    let mut out = Tensor::zeroed(bytes.len());
    match shape.element_size {
        1 => transpose::<u8>(bytes, &mut out, shape),
        2 => transpose::<u16>(bytes, &mut out, shape),
        4 => transpose::<u32>(bytes, &mut out, shape),
        8 => transpose::<u64>(bytes, &mut out, shape),
        _ => transpose::<[u64; 2]>(bytes, &mut out, shape),
    }
    out
}
