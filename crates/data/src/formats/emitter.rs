//! Passing decoded entries to a sink.

use super::anomaly::{Anomaly, Cause};
use crate::error::DecodeError;
use crate::sink::Sink;
use crate::{Entry, FormatError};

/// A sink, and the state passed to it at the start of each chain.
pub(super) struct ChainEmitter<'a, S> {
    pub(super) sink: &'a mut S,
    offset: u64,
    previous: Option<Entry>,
    anomalies: &'a mut Vec<Anomaly>,
}

/// An entry of a text, and where it starts.
pub(super) type ParsedEntry = Result<(usize, Entry), DecodeError>;

impl<'a, S: Sink> ChainEmitter<'a, S> {
    /// For bytes that start at the file offset `offset`.
    #[inline(always)]
    pub(super) fn new(sink: &'a mut S, offset: u64, anomalies: &'a mut Vec<Anomaly>) -> Self {
        Self { sink, offset, previous: None, anomalies }
    }

    /// Passes on the first entry of the chain at `byte_index`, and returns false if the sink stops instead.
    #[inline(always)]
    pub(super) fn begin(&mut self, byte_index: usize, first: &Entry) -> bool {
        let offset = self.offset + byte_index as u64;
        let flow = self.sink.begin_chain(offset, first, self.previous.as_ref());
        if flow.is_continue() {
            self.push(first);
        }
        flow.is_continue()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, entry: &Entry) {
        self.sink.push(entry);
        self.previous = Some(*entry);
    }

    /// Reports an anomaly at `index` of the bytes that are being decoded.
    pub(super) fn report(&mut self, index: usize, skipped_bytes: usize, cause: Cause) {
        self.anomalies.push(Anomaly { offset: self.offset + index as u64, skipped_bytes: skipped_bytes as u64, cause });
    }

    #[inline(always)]
    pub(super) fn decode_records<const BYTES: usize>(
        &mut self,
        bytes: &[u8],
        read: impl Fn(&[u8; BYTES]) -> Result<Entry, FormatError>,
    ) -> Result<usize, DecodeError> {
        let (records, rest) = bytes.as_chunks();
        for (index, record) in records.iter().enumerate() {
            let byte_index = index * BYTES;
            if !self.begin(byte_index, &read(record).map_err(|damage| DecodeError(byte_index, damage))?) {
                return Ok(byte_index);
            }
        }
        match rest.len() {
            0 => Ok(bytes.len()),
            trailing_bytes => Err(DecodeError(bytes.len() - trailing_bytes, FormatError::IncompleteItem)),
        }
    }

    pub(super) fn emit_parsed(
        &mut self,
        length: usize,
        entries: &mut dyn Iterator<Item = ParsedEntry>,
    ) -> Result<usize, DecodeError> {
        for parsed in entries {
            let (byte_index, entry) = parsed?;
            if !self.begin(byte_index, &entry) {
                return Ok(byte_index);
            }
        }
        Ok(length)
    }
}
