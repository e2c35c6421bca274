//! A streaming decoder for chunks of any length.

use super::compact::compact_values;
use super::value::{BLOCK_LEN, Value};

/// Encodings need not be the shortest, but one with more bits than this is rejected.
const MAX_BITS: u32 = 63;

/// Holds a partially decoded value between chunks.
#[derive(Default)]
pub(crate) struct Decoder {
    partial: i64,
    bits: u32,
}

impl Decoder {
    /// Decodes until `bytes` or `values` runs out, and returns how many of each it used.
    /// The error is the index of a byte at which a value does not fit `T`.
    pub(crate) fn decode<T: Value>(&mut self, bytes: &[u8], values: &mut [T]) -> Result<(usize, usize), usize> {
        let (mut read, mut written) = (0, 0);
        while read < bytes.len() && written < values.len() {
            let (bytes, values) = (&bytes[read..], &mut values[written..]);
            let step = match self.decode_short_values(bytes, values) {
                Some(step) => step,
                None => {
                    let block = &bytes[..bytes.len().min(BLOCK_LEN)];
                    self.decode_scalar(block, values).map_err(|index| read + index)?
                }
            };
            read += step.0;
            written += step.1;
        }
        Ok((read, written))
    }

    fn decode_scalar<T: Value>(&mut self, bytes: &[u8], values: &mut [T]) -> Result<(usize, usize), usize> {
        let mut written = 0;
        for (index, &byte) in bytes.iter().enumerate() {
            self.partial |= i64::from(byte & 0x7F) << self.bits;
            self.bits += 7;
            if byte < 0x80 {
                let unused = 64 - self.bits;
                values[written] = T::try_from(self.partial << unused >> unused).map_err(|_| index)?;
                *self = Self::default();
                written += 1;
                if written == values.len() {
                    return Ok((index + 1, written));
                }
            } else if self.bits >= MAX_BITS {
                return Err(index);
            }
        }
        Ok((bytes.len(), written))
    }

    /// Decodes a whole block if none of its values has more than two bytes.
    fn decode_short_values<T: Value>(&self, bytes: &[u8], values: &mut [T]) -> Option<(usize, usize)> {
        let values = T::as_i16_slice(values)?.first_chunk_mut::<BLOCK_LEN>()?;
        let bytes = bytes.first_chunk::<BLOCK_LEN>().filter(|_| self.bits == 0)?;
        let mut previous = [0; BLOCK_LEN];
        previous[1..].copy_from_slice(&bytes[..BLOCK_LEN - 1]);
        if bytes.iter().zip(&previous).fold(0, |both, (a, b)| both | a & b) >= 0x80 {
            return None;
        }
        // What each byte would give if it ended a value.
        let mut candidates = [0i16; BLOCK_LEN];
        for ((candidate, &byte), &previous) in candidates.iter_mut().zip(bytes).zip(&previous) {
            let (top, low) = (i16::from(byte) << 9, i16::from(previous));
            *candidate = if low >= 0x80 { top >> 2 | low & 0x7F } else { top >> 9 };
        }
        let unfinished = usize::from(bytes[BLOCK_LEN - 1] >> 7);
        Some((BLOCK_LEN - unfinished, compact_values(&candidates, bytes, values)))
    }
}
