//! The order in which one file is read, and the position in that order.
//!
//! A file is divided into *segments* of about equal length, which start where a chunk can. The
//! seed permutes them. Every pass has the same order, so a position recurs only after all others.
//! No index is built: a segment's bounds are searched for when it is reached.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::binpack::chunk::HEADER_BYTES;
use crate::dataset::{Chunk, ChunkFinder, InputFile, MIN_TASK_UNITS};
use crate::{Error, Format, mix_seed};

/// A file has this many segments, as far as the limits on their length allow.
const TARGET_SEGMENT_COUNT: u64 = 256;
/// Long enough that the search for a segment's start adds little to the bytes that are read.
const MAX_SEGMENT_UNITS: u64 = 8 << 20;
/// The typical length of a binpack chunk.
const MIN_BINPACK_SEGMENT_UNITS: u64 = 1 << 20;

/// The position in one file, which is read cyclically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    size: u64,
    pass: u64,
    /// The offset of the current chunk, and of the next game in it if it has been begun.
    chunk: u64,
    next: u64,
    /// Missing in checkpoint format 1.
    pub(super) fingerprint: Option<u64>,
    /// Without it, the file is read from start to end.
    order: Option<SegmentOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SegmentOrder {
    seed: u64,
    /// The segments that have been begun in this pass, and the sum of their lengths.
    begun_count: u64,
    begun_bytes: u64,
    /// The offset at which the current segment ends.
    end: u64,
}

/// The games that start in a byte range of one chunk.
#[derive(Clone)]
pub(super) struct Slice {
    pub(super) file: usize,
    pub(super) pass: u64,
    pub(super) chunk: Chunk,
    pub(super) range: Range<u64>,
}

impl Cursor {
    /// Without a `seed`, or if the file cannot seek, the order is that of the file.
    pub(super) fn new(source: &InputFile, fingerprint: u64, seed: Option<u64>) -> Self {
        let order = seed.filter(|_| !source.is_sequential()).map(|seed| SegmentOrder {
            seed,
            begun_count: 0,
            begun_bytes: 0,
            end: 0,
        });
        Self { size: source.size, pass: 0, chunk: 0, next: 0, fingerprint: Some(fingerprint), order }
    }

    pub(super) fn belongs_to(&self, source: &InputFile, fingerprint: u64) -> bool {
        self.size == source.size && self.fingerprint.is_none_or(|saved| saved == fingerprint)
    }

    /// Whether the offsets of a saved cursor are possible in `source`.
    pub(super) fn is_valid(&self, source: &InputFile) -> Result<bool, Error> {
        // No file is that long, and offsets must not overflow when advanced.
        if self.chunk > self.next || self.next > u64::MAX / 2 {
            return Ok(false);
        }
        if let Some(order) = self.order {
            let is_in_range = self.next <= order.end && order.end <= self.size && !source.is_sequential();
            if !is_in_range || self.next == order.end {
                return Ok(is_in_range);
            }
        }
        // Reaching the offset in a compressed file takes too long to do it twice.
        Ok(source.is_sequential()
            || (self.chunk < self.size
                && self.next < ChunkFinder::default().find_chunk(source, self.chunk)?.payload.end))
    }

    pub(super) fn has_finished_first_pass(&self) -> bool {
        self.pass > 0
    }

    /// The finished passes, plus the fraction of the current one.
    pub(super) fn count_passes(&self, source: &InputFile) -> f64 {
        let fraction = match self.order {
            Some(order) => order.begun_bytes.saturating_sub(order.end - self.next) as f64 / self.size as f64,
            None => self.next as f64 / (source.unit_count() * source.format.bytes_per_unit()) as f64,
        };
        self.pass as f64 + fraction.min(1.0)
    }

    /// Takes the next slices of `byte_count` bytes in all, and calls `visit` with each and its length.
    /// If `is_single_pass`, it stops at the end of the first pass.
    pub(super) fn take_slices(
        &mut self,
        (file, source): (usize, &InputFile),
        finder: &mut ChunkFinder,
        mut byte_count: u64,
        is_single_pass: bool,
        mut visit: impl FnMut(Slice, u64),
    ) -> Result<(), Error> {
        while byte_count > 0 {
            self.begin_next_segment(source)?;
            if is_single_pass && self.has_finished_first_pass() {
                break;
            }
            let mut chunk = finder.find_chunk(source, self.chunk)?;
            if let Some(order) = self.order {
                chunk.payload = chunk.payload.start.min(order.end)..chunk.payload.end.min(order.end);
                chunk.is_last = chunk.payload.end == self.size;
            }
            let start = self.next.clamp(chunk.payload.start, chunk.payload.end);
            let end = (self.next + byte_count).max(start + 1).min(chunk.payload.end);
            let (length, pass) = (end.saturating_sub(self.next), self.pass);
            byte_count = byte_count.saturating_sub(length.max(1));
            self.advance(&chunk, end);
            visit(Slice { file, pass, chunk, range: start..end }, length);
        }
        Ok(())
    }

    /// Moves to `end`, in or at the end of the current chunk.
    pub(super) fn advance(&mut self, chunk: &Chunk, end: u64) {
        self.next = end;
        if end == chunk.payload.end && chunk.is_last && self.order.is_none() {
            (self.pass, self.chunk, self.next) = (self.pass.wrapping_add(1), 0, 0);
        } else if end == chunk.payload.end {
            self.chunk = end;
        }
    }

    /// If the current segment is exhausted, moves to the next that is not empty.
    fn begin_next_segment(&mut self, source: &InputFile) -> Result<(), Error> {
        let Some(order) = &mut self.order else {
            return Ok(());
        };
        let segment_bytes = compute_segment_bytes(source);
        let segment_count = self.size.div_ceil(segment_bytes);
        while self.next >= order.end {
            if order.begun_count >= segment_count {
                (self.pass, order.begun_count, order.begun_bytes) = (self.pass.wrapping_add(1), 0, 0);
            }
            let offset = permute_index(order.begun_count, segment_count, order.seed) * segment_bytes;
            let start = find_segment_start(source, offset)?;
            order.end = match start < offset + segment_bytes {
                true => find_segment_start(source, offset + segment_bytes)?.max(start),
                false => start,
            };
            order.begun_count += 1;
            order.begun_bytes = order.begun_bytes.saturating_add(order.end - start);
            (self.chunk, self.next) = (start, start);
        }
        Ok(())
    }
}

fn compute_segment_bytes(source: &InputFile) -> u64 {
    let min_units = match source.format {
        Format::Binpack => MIN_BINPACK_SEGMENT_UNITS,
        _ => MIN_TASK_UNITS,
    };
    let units = (source.unit_count() / TARGET_SEGMENT_COUNT).clamp(min_units, MAX_SEGMENT_UNITS);
    units * source.format.bytes_per_unit()
}

/// The first chunk start from `offset` on, or the file's size.
fn find_segment_start(source: &InputFile, offset: u64) -> Result<u64, Error> {
    let mut start = source.find_chunk_start(offset)?;
    while source.format == Format::Binpack && 0 < start && start < source.size && !is_followed_by_header(source, start)?
    {
        start = source.find_chunk_start(start + 1)?;
    }
    Ok(start)
}

/// In hundreds of gigabytes, the bytes of a binpack header also occur by chance inside chunks.
fn is_followed_by_header(source: &InputFile, chunk_start: u64) -> Result<bool, Error> {
    let read_header = |start: u64| -> Result<Option<[u8; HEADER_BYTES as usize]>, Error> {
        let mut bytes = Vec::new();
        if start + HEADER_BYTES <= source.size {
            source.read(start, start + HEADER_BYTES, &mut bytes)?;
        }
        Ok(bytes.try_into().ok())
    };
    let Some(header @ [_, _, _, _, length @ ..]) = read_header(chunk_start)? else {
        return Ok(false);
    };
    let end = chunk_start + HEADER_BYTES + u64::from(u32::from_le_bytes(length));
    Ok(end == source.size || read_header(end)?.is_some_and(|next| next[..4] == header[..4]))
}

/// A permutation of `0..count` in constant memory: a Feistel network with cycle walking.
fn permute_index(mut index: u64, count: u64, seed: u64) -> u64 {
    let half_bits = count.next_power_of_two().ilog2().div_ceil(2).max(4);
    let mask = (1 << half_bits) - 1;
    loop {
        let (mut high, mut low) = (index >> half_bits, index & mask);
        for round in 0..4 {
            (high, low) = (low, high ^ (mix_seed(&[seed, round, low]) & mask));
        }
        index = high << half_bits | low;
        if index < count {
            return index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permute_index_is_a_permutation() {
        for count in [1, 2, 3, 16, 17, 256, 257, 5000] {
            let mut order: Vec<_> = (0..count).map(|index| permute_index(index, count, 7)).collect();
            assert!(count < 16 || !order.is_sorted());
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count));
        }
    }
}
