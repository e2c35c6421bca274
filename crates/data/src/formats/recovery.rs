//! Finding where decoding can continue: after damage, or in the middle of a file.

use std::ops::ControlFlow;

use super::{Anomaly, Decoder, pgn, plain, text, viri};
use crate::error::DecodeError;
use crate::sink::Sink;
use crate::{Entry, Format, binpack};

/// A chain after damage is trusted if this many decode in a row, or all that the chunk has left.
const CONFIRMING_CHAINS: usize = 2;
/// Each candidate may be a long chain, so without a limit the search could take quadratic time.
const MAX_REJECTED_CANDIDATES: usize = 256;

impl Format {
    /// How many bytes before a boundary [`Decoder::find_boundary`] needs to recognize it.
    pub(crate) fn boundary_prefix_bytes(self) -> u64 {
        match self {
            Self::Viri => viri::END_OF_GAME.len() as u64,
            _ => self.is_text().into(),
        }
    }
}

impl Decoder {
    /// The first index at which a chunk can start, in `bytes` that start and end anywhere in a file.
    pub(crate) fn find_boundary(&self, bytes: &[u8]) -> Option<usize> {
        if self.format == Format::Binpack {
            return binpack::chunk::find_header(bytes);
        }
        if self.format == Format::Viri {
            return (0..bytes.len()).find(|&index| {
                bytes[..index].ends_with(&viri::END_OF_GAME)
                    && viri::may_start_game(&bytes[index..])
                    && self.scan_chains(&bytes[index..], 0).1
            });
        }
        let first_line = memchr::memchr(b'\n', bytes)? + 1;
        let lines = text::get_complete_lines(&bytes[first_line..]);
        let index = match self.format {
            Format::Plain => plain::find_entry_end(lines)?,
            Format::Pgn => pgn::find_game_start(lines)?,
            _ => 0,
        };
        Some(first_line + index)
    }

    /// [`Decoder::decode`], except that damage is skipped and added to `anomalies`.
    pub(crate) fn decode_skipping_damage(
        &self,
        bytes: &[u8],
        offset: u64,
        sink: &mut impl Sink,
        anomalies: &mut Vec<Anomaly>,
    ) -> usize {
        let mut start = 0;
        loop {
            let (rest, rest_offset) = (&bytes[start..], offset + start as u64);
            let DecodeError(index, damage) = match self.decode(rest, rest_offset, sink, anomalies) {
                Ok(consumed_bytes) => return start + consumed_bytes,
                Err(error) => error,
            };
            let suspect_chain = self.find_suspect_chain(rest);
            if suspect_chain.is_some() {
                sink.discard_chain();
            }
            let end = self.find_resume_index(rest, index);
            anomalies.push(Anomaly {
                offset: rest_offset + index as u64,
                skipped_bytes: (end - suspect_chain.unwrap_or(index)) as u64,
                cause: damage.into(),
            });
            start += end;
        }
    }

    /// The start of the last chain that was begun before the damage in `bytes`.
    ///
    /// Damaged bytes can decode as moves or labels, so that only the next chain or record is invalid.
    #[cold]
    fn find_suspect_chain(&self, bytes: &[u8]) -> Option<usize> {
        let is_binary = !self.format.is_text();
        is_binary.then(|| self.scan_chains(bytes, usize::MAX).0)?
    }

    /// Decodes up to `max_count` chains. Returns the start of the last, and whether all were valid.
    fn scan_chains(&self, bytes: &[u8], max_count: usize) -> (Option<usize>, bool) {
        let mut scanner = ChainScanner { remaining_count: max_count, last_start: None };
        let is_valid = self.decode(bytes, 0, &mut scanner, &mut Vec::new()).is_ok();
        (scanner.last_start, is_valid)
    }

    /// The first index after `damage_index` at which decoding can continue.
    #[cold]
    fn find_resume_index(&self, bytes: &[u8], damage_index: usize) -> usize {
        let find_chain = |may_start: fn(&[u8]) -> bool| {
            (damage_index + 1..bytes.len())
                .filter(|&index| may_start(&bytes[index..]))
                .take(MAX_REJECTED_CANDIDATES)
                .find(|&index| self.scan_chains(&bytes[index..], CONFIRMING_CHAINS).1)
        };
        let rest = &bytes[damage_index..];
        let index = match (self.format, self.format.record_bytes()) {
            (_, Some(record_bytes)) => Some(damage_index + record_bytes as usize),
            (Format::Binpack, _) => find_chain(binpack::may_start_chain),
            (Format::Viri, _) => find_chain(viri::may_start_game),
            (Format::Plain, _) => plain::find_entry_end(rest).map(|end| damage_index + end),
            _ => memchr::memchr(b'\n', rest).map(|end| damage_index + end + 1),
        };
        index.map_or(bytes.len(), |index| index.min(bytes.len()))
    }
}

struct ChainScanner {
    remaining_count: usize,
    last_start: Option<usize>,
}

impl Sink for ChainScanner {
    fn begin_chain(&mut self, offset: u64, _: &Entry, _: Option<&Entry>) -> ControlFlow<()> {
        if self.remaining_count == 0 {
            return ControlFlow::Break(());
        }
        self.remaining_count -= 1;
        self.last_start = Some(offset as usize);
        ControlFlow::Continue(())
    }

    fn push(&mut self, _: &Entry) {}

    fn discard_chain(&mut self) {}
}
