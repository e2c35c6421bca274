//! One file of a data set.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::adjustment::{AdjustingSink, Adjustment};
use super::anomalies::{AnomalyLog, Total};
use super::settings::Share;
use super::{Chunk, Content, content};
use crate::binpack::chunk::HEADER_BYTES;
use crate::formats::{Anomaly, AnomalyKind, Cause, Decoder};
use crate::sink::Sink;
use crate::{Error, Filters, Format, FormatError, SourceDescription};

/// A warning names a later location by its offset, since counting lines reads all that precedes it.
const MAX_LINE_COUNT_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(crate) struct InputFile {
    pub(crate) name: String,
    pub(crate) description: SourceDescription,
    /// The size on disk, in bytes.
    pub(crate) size: u64,
    /// An estimate, if the file is compressed and long.
    pub(super) decompressed_size: u64,
    pub(super) has_utf16_bom: bool,
    pub(super) decoder: Decoder,
    /// The factor on the stored scores.
    pub(super) score_scale: f64,
    /// Whether the user stated that the stored results are placeholders.
    pub(super) ignores_results: bool,
    /// They replace the filters that the data set is read with.
    pub(super) filters: Option<Arc<Filters>>,
    /// The keys and values after the path that override filter options.
    pub(super) filter_settings: Vec<(String, String)>,
    pub(super) share: Option<Share>,
    pub(super) content: Arc<Content>,
    pub(super) anomalies: Arc<Mutex<AnomalyLog>>,
    pub(super) fingerprint: Arc<std::sync::OnceLock<u64>>,
}

impl Deref for InputFile {
    type Target = SourceDescription;

    fn deref(&self) -> &SourceDescription {
        &self.description
    }
}

impl InputFile {
    /// Whether an offset can be reached only by reading all that precedes it.
    pub(crate) fn is_sequential(&self) -> bool {
        self.compression.is_some() || self.is_transcoded() || self.content.has_unknown_size()
    }

    fn is_transcoded(&self) -> bool {
        self.has_utf16_bom && self.format.is_text()
    }

    /// The bytes that offsets refer to, from the start.
    pub(super) fn open_decompressed(&self) -> io::Result<Box<dyn Read + Send>> {
        let input = self.content.open_decompressed(self.compression)?;
        Ok(match self.is_transcoded() {
            true => content::transcode(input),
            false => input,
        })
    }

    /// See [`Format::bytes_per_unit`].
    pub(crate) fn unit_count(&self) -> u64 {
        self.decompressed_size.div_ceil(self.format.bytes_per_unit())
    }

    /// The approximate stored size of `chunks`.
    pub(crate) fn stored_bytes(&self, chunks: &[Chunk]) -> u64 {
        let decompressed_bytes: u64 = chunks.iter().map(Chunk::len).sum();
        (u128::from(decompressed_bytes) * u128::from(self.size) / u128::from(self.decompressed_size)) as u64
    }

    pub(crate) fn read(&self, start: u64, end: u64, buffer: &mut Vec<u8>) -> Result<(), Error> {
        let len = (end - start) as usize;
        // New memory is zero already, so this saves filling it.
        if buffer.capacity() < len {
            *buffer = vec![0; len];
        }
        buffer.resize(len, 0);
        let read = self.content.open_raw(start).read_exact(buffer);
        read.map_err(|error| Error::io(&self.name, error))
    }

    /// The bytes of `chunk` from `start` on.
    pub(super) fn read_chunk<'a>(
        &self,
        chunk: &'a Chunk,
        start: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Error> {
        match &chunk.bytes {
            Some(bytes) => Ok(&bytes[(start - chunk.start) as usize..]),
            None => self.read(start, chunk.payload.end, buffer).map(|()| &buffer[..]),
        }
    }

    /// Decodes a chunk from the chain at `start`, and returns the offset at which decoding stopped.
    ///
    /// Damage is skipped and counted, and is an error once it exceeds the file's `max_damage`.
    pub(crate) fn decode(
        &self,
        chunk: &Chunk,
        start: u64,
        buffer: &mut Vec<u8>,
        sink: &mut impl Sink,
    ) -> Result<u64, Error> {
        let bytes = self.read_chunk(chunk, start, buffer)?;
        let mut anomalies = Vec::new();
        if let Some(damage) = &chunk.header_damage
            && start == chunk.payload.start
        {
            anomalies.push(Anomaly {
                offset: chunk.start,
                skipped_bytes: HEADER_BYTES,
                cause: Cause::FormatError(FormatError::clone(damage)),
            });
        }
        let decoder = &self.decoder;
        let consumed_bytes = match Adjustment::new(self, self.ignores_results, self.score_scale) {
            None => decoder.decode_skipping_damage(bytes, start, sink, &mut anomalies),
            Some(adjustment) => {
                let sink = &mut AdjustingSink { adjustment, sink };
                decoder.decode_skipping_damage(bytes, start, sink, &mut anomalies)
            }
        };
        if !anomalies.is_empty() {
            self.record_anomalies(chunk, anomalies)?;
        }
        Ok(start + consumed_bytes as u64)
    }

    fn lock_anomalies(&self) -> MutexGuard<'_, AnomalyLog> {
        let locked = self.anomalies.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn record_anomalies(&self, chunk: &Chunk, anomalies: Vec<Anomaly>) -> Result<(), Error> {
        let damaged_bytes = {
            let mut log = self.lock_anomalies();
            log.record(chunk.start, &anomalies);
            log.damaged_bytes()
        };
        let file_bytes = self.decompressed_size.max(chunk.payload.end);
        if damaged_bytes as f64 <= self.max_damage * file_bytes as f64 || self.max_damage == 1.0 {
            return Ok(());
        }
        match anomalies.into_iter().find_map(Anomaly::into_damage) {
            None => Ok(()),
            Some((offset, damage)) => {
                let damage = FormatError::OverLimit {
                    first: Box::new(damage),
                    damaged_bytes,
                    max_percent: (self.max_damage * 1e8).round() / 1e6,
                };
                Err(self.locate(offset, damage))
            }
        }
    }

    /// A message for each kind of anomaly of which more were found since the last call.
    pub(super) fn take_warnings(&self) -> Vec<String> {
        let changed = self.lock_anomalies().take_changed();
        let describe = |(kind, total)| self.describe_anomalies(kind, &total);
        changed.into_iter().map(describe).collect()
    }

    fn describe_anomalies(&self, kind: AnomalyKind, total: &Total) -> String {
        let Total { count, bytes, .. } = *total;
        let plural = if count == 1 { "" } else { "s" };
        let summary = match kind {
            AnomalyKind::FormatError => {
                let noun = match self.format {
                    Format::Pgn => "game",
                    Format::Binpack | Format::Viri => "section",
                    format if format.has_one_entry_per_line() => "line",
                    _ => "record",
                };
                format!("skipped {count} damaged {noun}{plural} ({bytes} bytes)")
            }
            AnomalyKind::Variant => format!("skipped {count} game{plural} of another variant"),
            AnomalyKind::UnreadableScore => {
                format!("found no readable score in the comments of {count} move{plural}")
            }
            AnomalyKind::UnknownPointOfView => format!(
                "ignored Black's scores in {count} game{plural} whose point of view cannot be established; add :score-pov=white or :score-pov=mover to the path"
            ),
        };
        let example_count = match kind {
            AnomalyKind::FormatError => total.examples.len(),
            _ => 1,
        };
        let mut message = format!("{}: {summary}", self.name);
        for (&offset, detail) in total.examples.iter().take(example_count) {
            let counts_lines = self.format.is_text() && offset <= MAX_LINE_COUNT_BYTES;
            message += &match counts_lines.then(|| self.get_line_number(offset)) {
                Some(Ok(line)) => format!("\n  line {line}: {detail}"),
                _ => format!("\n  offset {offset}: {detail}"),
            };
        }
        message
    }

    /// Attaches the location of `offset` to an error. Lines are counted on demand, since chunks are
    /// decoded in parallel.
    pub(super) fn locate(&self, offset: u64, damage: FormatError) -> Error {
        let name = self.name.clone();
        match self.format.is_text().then(|| self.get_line_number(offset)) {
            Some(Ok(line)) => Error::InvalidLine { name, line, damage: Box::new(damage) },
            _ => damage.into_error(&name, offset),
        }
    }

    fn get_line_number(&self, offset: u64) -> io::Result<u64> {
        let mut before = BufReader::new(self.open_decompressed()?.take(offset));
        let mut line = 1;
        while let bytes @ [_, ..] = before.fill_buf()? {
            line += memchr::memchr_iter(b'\n', bytes).count() as u64;
            before.consume(before.buffer().len());
        }
        Ok(line)
    }
}
