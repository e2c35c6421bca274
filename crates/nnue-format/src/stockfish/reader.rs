//! A reader that checks every access against the file's length.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use bytemuck::Pod;

use super::leb128::{self, Decoder};
use super::section::Section;
use crate::endian::swap_if_big_endian;
use crate::{Architecture, Encoding, ReadError};

/// Compressed bytes pass through a buffer that stays in the cache.
const BUFFER_LEN: u64 = 1 << 18;

pub(crate) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

pub(crate) struct NetReader<'a> {
    input: &'a mut dyn ReadSeek,
    pub(crate) len: u64,
}

/// The byte range of a section's values in a file.
pub(crate) struct Extent {
    pub(crate) section: Section,
    pub(crate) name: String,
    pub(crate) bytes: Range<u64>,
    encoding: Encoding,
}

pub(crate) fn new_damaged_error(section: &str, offset: u64, expected: impl Into<String>) -> ReadError {
    ReadError::Damaged { section: section.to_owned(), offset, expected: expected.into() }
}

impl<'a> NetReader<'a> {
    pub(crate) fn new(input: &'a mut dyn ReadSeek) -> Result<Self, ReadError> {
        Ok(Self { len: input.seek(SeekFrom::End(0))?, input })
    }

    pub(crate) fn check_len(&self, end: u64, section: &str) -> Result<(), ReadError> {
        if end > self.len {
            let section = section.to_owned();
            return Err(ReadError::Truncated { section, required_len: end, len: self.len });
        }
        Ok(())
    }

    /// Fills `values` with raw integers, and returns the offset after them.
    pub(crate) fn read_raw<T: Pod>(&mut self, offset: u64, values: &mut [T], section: &str) -> Result<u64, ReadError> {
        let end = offset + size_of_val(values) as u64;
        self.check_len(end, section)?;
        self.input.seek(SeekFrom::Start(offset))?;
        let bytes = bytemuck::cast_slice_mut(values);
        self.input.read_exact(bytes)?;
        swap_if_big_endian(bytes, size_of::<T>());
        Ok(end)
    }

    pub(crate) fn read_bytes(&mut self, range: Range<u64>, section: &str) -> Result<Vec<u8>, ReadError> {
        self.check_len(range.end, section)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_raw(range.start, &mut bytes, section)?;
        Ok(bytes)
    }

    pub(crate) fn read_u32(&mut self, offset: u64, section: &str) -> Result<u32, ReadError> {
        let mut word = [0];
        self.read_raw(offset, &mut word, section)?;
        Ok(word[0])
    }

    /// How the tensor at `offset` is stored.
    pub(crate) fn detect_encoding(&mut self, offset: u64, section: &str) -> Result<Encoding, ReadError> {
        let start = self.read_bytes(offset..offset + leb128::MAGIC.len() as u64, section)?;
        Ok(if start == leb128::MAGIC { Encoding::Leb128 } else { Encoding::Raw })
    }

    /// Finds each tensor of a transformer that starts at `offset`, without reading its values.
    pub(crate) fn locate_sections(
        &mut self,
        architecture: &Architecture,
        encoding: Encoding,
        mut offset: u64,
    ) -> Result<Vec<Extent>, ReadError> {
        let mut extents = Vec::new();
        for section in architecture.sections() {
            let name = section.name(architecture);
            let encoding = if section.value_size(architecture) == 1 { Encoding::Raw } else { encoding };
            let len = match encoding {
                Encoding::Raw => section.raw_len(architecture),
                Encoding::Leb128 => {
                    if self.detect_encoding(offset, &name)? != encoding {
                        return Err(new_damaged_error(&name, offset, "the text COMPRESSED_LEB128"));
                    }
                    offset += leb128::MAGIC.len() as u64 + 4;
                    let len = u64::from(self.read_u32(offset - 4, &name)?);
                    let (rows, columns) = section.shape(architecture);
                    if len < rows * columns {
                        let expected = format!("a length of at least {}, not {len}", rows * columns);
                        return Err(new_damaged_error(&name, offset - 4, expected));
                    }
                    len
                }
            };
            self.check_len(offset + len, &name)?;
            extents.push(Extent { section, name, bytes: offset..offset + len, encoding });
            offset += len;
        }
        Ok(extents)
    }

    /// Calls `consume` with the offset and bytes of each chunk of `extent`.
    fn for_each_chunk(
        &mut self,
        extent: &Extent,
        mut consume: impl FnMut(u64, &[u8]) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let Range { start, end } = extent.bytes;
        let mut buffer = vec![0; BUFFER_LEN.min(end - start) as usize];
        for offset in (start..end).step_by(BUFFER_LEN as usize) {
            let chunk = &mut buffer[..BUFFER_LEN.min(end - offset) as usize];
            self.read_raw(offset, chunk, &extent.name)?;
            consume(offset, chunk)?;
        }
        Ok(())
    }

    /// The number of values in a compressed extent.
    pub(crate) fn count_compressed(&mut self, extent: &Extent) -> Result<u64, ReadError> {
        let mut count = 0;
        self.for_each_chunk(extent, |_, chunk| {
            count += u64::from(chunk.iter().map(|&byte| u32::from(byte < 0x80)).sum::<u32>());
            Ok(())
        })?;
        Ok(count)
    }

    /// Fills `slices`, one after the other, with the extent's values.
    pub(crate) fn read_values<T: leb128::Value>(
        &mut self,
        extent: &Extent,
        slices: Vec<&mut [T]>,
    ) -> Result<(), ReadError> {
        let name = &extent.name;
        if extent.encoding == Encoding::Raw {
            let read = |offset, slice| self.read_raw(offset, slice, name);
            return slices.into_iter().try_fold(extent.bytes.start, read).map(drop);
        }
        let count: usize = slices.iter().map(|slice| slice.len()).sum();
        let mut slices = slices.into_iter();
        let mut unfilled = slices.next();
        let mut decoder = Decoder::default();
        self.for_each_chunk(extent, |mut offset, mut chunk| {
            while !chunk.is_empty() {
                let values =
                    unfilled.take().ok_or_else(|| new_damaged_error(name, offset, format!("only {count} values")))?;
                let (read, written) = decoder.decode(chunk, values).map_err(|index| {
                    let expected = format!("a value of {} bits", 8 * size_of::<T>());
                    new_damaged_error(name, offset + index as u64, expected)
                })?;
                let rest = &mut values[written..];
                unfilled = if rest.is_empty() { slices.next() } else { Some(rest) };
                chunk = &chunk[read..];
                offset += read as u64;
            }
            Ok(())
        })?;
        match unfilled {
            Some(_) => Err(new_damaged_error(name, extent.bytes.end, format!("{count} values, not fewer"))),
            None => Ok(()),
        }
    }
}
