//! Splitting a file into independently decodable chunks.
//!
//! Binpack files are stored as chunks. Any other format is split after the last complete item (game,
//! record or line) within a fixed length, so the boundaries depend only on the file.

use std::io::{self, Read};
use std::iter;
use std::sync::Arc;

use super::{Chunk, InputFile};
use crate::binpack::chunk::{self as binpack, HEADER_BYTES};
use crate::{Error, Format, FormatError};

/// A multiple of every record's size.
const TARGET_CHUNK_BYTES: usize = 320 << 10;
const MAX_CHUNK_BYTES: usize = 20 << 20;
/// Enough for the piece-count filter to converge within a task.
pub(crate) const MIN_TASK_UNITS: u64 = 1 << 18;

/// Finds the chunks of one file. For a compressed file only sequential access is fast.
#[derive(Default)]
pub(crate) struct ChunkFinder {
    current: Option<(Stream, Chunk)>,
}

impl ChunkFinder {
    /// `start` is 0, or where a chunk other than the last ends.
    pub(crate) fn find_chunk(&mut self, source: &InputFile, start: u64) -> Result<Chunk, Error> {
        if !source.is_sequential() {
            return locate_seekable_chunk(source, start);
        }
        let is_compressed = source.compression.is_some();
        self.read_sequential_chunk(source, start).map_err(|error| match error {
            // An error without an OS error code comes from the decompressor.
            Error::Io { name, source } if is_compressed && source.raw_os_error().is_none() => {
                FormatError::Compressed(source.to_string()).into_error(&name, start)
            }
            error => error,
        })
    }

    fn read_sequential_chunk(&mut self, source: &InputFile, start: u64) -> Result<Chunk, Error> {
        let (stream, chunk) = match self.current.take() {
            Some((stream, chunk)) if chunk.start == start => (stream, chunk),
            previous => {
                let mut stream = match previous {
                    Some((stream, chunk)) if chunk.payload.end == start => stream,
                    _ => Stream::open_at(source, start).map_err(|error| Error::io(&source.name, error))?,
                };
                let chunk = stream.next_chunk(source, start)?;
                (stream, chunk)
            }
        };
        Ok(self.current.insert((stream, chunk)).1.clone())
    }
}

fn locate_seekable_chunk(source: &InputFile, start: u64) -> Result<Chunk, Error> {
    let input = || source.content.open_raw(start);
    let scan = || {
        let chunk = Stream::new(Box::new(input())).next_chunk(source, start);
        chunk.map(|chunk| (chunk.payload, chunk.header_damage))
    };
    let (payload, header_damage) = match source.format {
        Format::Binpack => match binpack::find_chunk_end(input(), &source.name, source.size, start) {
            Ok(end) => (start + HEADER_BYTES..end, None),
            Err(Error::Damaged { .. }) => scan()?,
            Err(error) => return Err(error),
        },
        format if format.record_bytes().is_some() => (start..source.size.min(start + TARGET_CHUNK_BYTES as u64), None),
        _ => scan()?,
    };
    Ok(Chunk { start, is_last: payload.end >= source.size, payload, bytes: None, header_damage })
}

struct Stream {
    input: Box<dyn Read + Send>,
    /// What has been read of the next chunk.
    buffer: Vec<u8>,
}

impl Stream {
    fn new(input: Box<dyn Read + Send>) -> Self {
        let buffer = Vec::new();
        Self { input, buffer }
    }

    fn open_at(source: &InputFile, start: u64) -> io::Result<Self> {
        let mut input = source.open_decompressed()?;
        io::copy(&mut input.by_ref().take(start), &mut io::sink())?;
        Ok(Self::new(input))
    }

    /// Fills the buffer, and returns whether it holds more than `length` bytes.
    fn fill_beyond(&mut self, source: &InputFile, length: usize) -> Result<bool, Error> {
        let mut filled = self.buffer.len();
        let step = source.size.clamp(4096, 2 * TARGET_CHUNK_BYTES as u64) as usize;
        while filled <= length {
            // The buffer grows with the bytes actually read, not with the length in a header.
            self.buffer.resize((length + 1).min(filled + step).max(self.buffer.len()), 0);
            match self.input.read(&mut self.buffer[filled..]) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) => return Err(Error::io(&source.name, error)),
            }
        }
        self.buffer.truncate(filled);
        Ok(filled > length)
    }

    fn next_chunk(&mut self, source: &InputFile, start: u64) -> Result<Chunk, Error> {
        let (header, length, header_damage) = match source.format {
            Format::Binpack => match self.read_binpack_length(source, start) {
                Ok(length) => (HEADER_BYTES, length, None),
                Err(Error::Damaged { damage, .. }) => {
                    let length = self.find_next_header(source)?;
                    (HEADER_BYTES.min(length as u64), length, Some(damage.into()))
                }
                Err(error) => return Err(error),
            },
            _ => (0, self.measure_complete_items(source, start)?, None),
        };
        let is_last = !self.fill_beyond(source, length)?;
        let rest = self.buffer.split_off(length);
        Ok(Chunk {
            start,
            payload: start + header..start + length as u64,
            is_last,
            bytes: Some(Arc::new(std::mem::replace(&mut self.buffer, rest))),
            header_damage,
        })
    }

    fn read_binpack_length(&mut self, source: &InputFile, start: u64) -> Result<usize, Error> {
        self.fill_beyond(source, HEADER_BYTES as usize)?;
        let payload = binpack::read_header(&self.buffer[..], &source.name, start)?;
        let required_bytes = HEADER_BYTES + payload.unwrap_or(0);
        self.fill_beyond(source, required_bytes as usize)?;
        match self.buffer.len() as u64 {
            remaining_bytes if remaining_bytes < required_bytes => {
                Err(FormatError::Truncated { required_bytes, remaining_bytes }.into_error(&source.name, start))
            }
            _ => Ok(required_bytes as usize),
        }
    }

    /// The distance to the next binpack header, to the end, or to the limit on a chunk's length.
    fn find_next_header(&mut self, source: &InputFile) -> Result<usize, Error> {
        let mut limit = TARGET_CHUNK_BYTES;
        loop {
            let has_more = self.fill_beyond(source, limit)?;
            let bytes = &self.buffer[..limit.min(self.buffer.len())];
            match bytes.get(1..).and_then(binpack::find_header) {
                Some(index) => return Ok(1 + index),
                None if has_more && limit < MAX_CHUNK_BYTES => limit *= 2,
                None => return Ok(bytes.len()),
            }
        }
    }

    fn measure_complete_items(&mut self, source: &InputFile, start: u64) -> Result<usize, Error> {
        let mut limit = TARGET_CHUNK_BYTES;
        while self.fill_beyond(source, limit)? {
            match source.format.measure_complete_items(&self.buffer[..limit]) {
                0 if limit < MAX_CHUNK_BYTES => limit *= 2,
                0 => return Err(source.locate(start, FormatError::ItemTooLong)),
                length => return Ok(length),
            }
        }
        Ok(self.buffer.len())
    }
}

impl InputFile {
    /// The file's chunks, grouped into tasks of at least [`MIN_TASK_UNITS`], except for the last.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = Result<Vec<Chunk>, Error>> + Send {
        let min_task_bytes = MIN_TASK_UNITS * self.format.bytes_per_unit();
        let (mut finder, mut next) = (ChunkFinder::default(), Some(0));
        iter::from_fn(move || {
            let (mut chunks, first) = (Vec::new(), next?);
            while let Some(start) = next.take_if(|start| *start < first + min_task_bytes) {
                match finder.find_chunk(self, start) {
                    Ok(chunk) => {
                        next = (!chunk.is_last).then_some(chunk.payload.end);
                        chunks.push(chunk);
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
            Some(Ok(chunks))
        })
    }
}
