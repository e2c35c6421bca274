//! Reading entries in file order.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{chunk, decode};
use crate::error::DecodeError;
use crate::sink::Collector;
use crate::{Entry, Error, FormatError};

/// Entries decoded per refill; they fit in the L1 cache.
const ENTRIES_PER_CHUNK: usize = 128;

/// The entries of a binpack stream, in order. It holds one chunk at a time and ends after an error.
pub struct Reader<R> {
    /// `None` once it has ended or failed.
    input: Option<R>,
    name: String,
    payload: Vec<u8>,
    /// The stream offset of `payload`, and the number of its bytes that have been decoded.
    payload_offset: u64,
    consumed_bytes: usize,
    decoded: Collector,
    next_index: usize,
}

impl Reader<File> {
    /// Opens a file.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if `path` cannot be opened.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| Error::io(&name, error))?;
        Ok(Self::new(name, file))
    }
}

impl<R: Read> Reader<R> {
    /// Reads from `input`, which needs no buffering. `name` identifies it in errors.
    pub fn new(name: impl Into<String>, input: R) -> Self {
        Self {
            input: Some(input),
            name: name.into(),
            payload: Vec::new(),
            payload_offset: 0,
            consumed_bytes: 0,
            decoded: Collector::with_min_count(ENTRIES_PER_CHUNK),
            next_index: 0,
        }
    }

    /// Decodes some more entries, and returns whether there were any.
    #[inline(never)]
    fn refill(&mut self) -> Result<bool, Box<Error>> {
        let Some(mut input) = self.input.take() else {
            return Ok(false);
        };
        while self.consumed_bytes == self.payload.len() {
            let offset = self.payload_offset + self.payload.len() as u64;
            let Some(length) = chunk::read_header(&mut input, &self.name, offset)? else {
                return Ok(false);
            };
            (self.payload_offset, self.consumed_bytes) = (offset + chunk::HEADER_BYTES, 0);
            self.payload.clear();
            let read = input.by_ref().take(length).read_to_end(&mut self.payload);
            let bytes_read = read.map_err(|error| Error::io(&self.name, error))? as u64;
            if bytes_read < length {
                let [required_bytes, remaining_bytes] = [length, bytes_read].map(|bytes| chunk::HEADER_BYTES + bytes);
                return Err(FormatError::Truncated { required_bytes, remaining_bytes }
                    .into_error(&self.name, offset)
                    .into());
            }
        }
        self.decoded.entries.clear();
        self.next_index = usize::MAX;
        let offset = self.payload_offset + self.consumed_bytes as u64;
        self.consumed_bytes += decode(&self.payload[self.consumed_bytes..], offset, &mut self.decoded)
            .map_err(|DecodeError(byte_index, damage)| damage.into_error(&self.name, offset + byte_index as u64))?;
        (self.input, self.next_index) = (Some(input), 0);
        Ok(true)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Entry, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(&entry) = self.decoded.entries.get(self.next_index) {
                self.next_index += 1;
                return Some(Ok(entry));
            }
            match self.refill() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(*error)),
            }
        }
    }
}
