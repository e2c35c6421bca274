//! Finding item boundaries in each format, and choosing its decoder.

use super::emitter::ChainEmitter;
use super::{Anomaly, bin, bullet, csv, epd, lichess, lines, marlin, pgn, plain, text, viri};
use crate::error::DecodeError;
use crate::select::with_select;
use crate::sink::Sink;
use crate::{Format, PointOfView, SourceDescription, binpack};

impl Format {
    pub(crate) fn record_bytes(self) -> Option<u64> {
        match self {
            Self::Bullet => Some(bullet::BYTES as u64),
            Self::Bin => Some(bin::BYTES as u64),
            Self::Marlin => Some(marlin::BYTES as u64),
            _ => None,
        }
    }

    /// The length of the complete items (games, records or lines) at the start of `bytes`, a prefix of
    /// the remaining file. Binpack uses chunk headers instead.
    pub(crate) fn measure_complete_items(self, bytes: &[u8]) -> usize {
        match self {
            Self::Binpack => 0,
            Self::Bullet => bytes.len() / bullet::BYTES * bullet::BYTES,
            Self::Bin => bytes.len() / bin::BYTES * bin::BYTES,
            Self::Marlin => bytes.len() / marlin::BYTES * marlin::BYTES,
            Self::Viri => viri::measure_complete_games(bytes),
            Self::Plain => plain::measure_complete_entries(text::get_complete_lines(bytes)),
            Self::Pgn => pgn::measure_complete_games(text::get_complete_lines(bytes)),
            Self::BulletText | Self::Fens | Self::Csv | Self::LichessEvals => text::get_complete_lines(bytes).len(),
        }
    }

    /// A fast check of whether a valid file of `size` bytes can end in `tail`.
    pub(crate) fn can_end(self, size: u64, tail: &[u8]) -> bool {
        match self {
            Self::Viri => tail.ends_with(&viri::END_OF_GAME),
            Self::Plain => {
                // Unless it is the whole file, the tail may start inside a remark.
                let starts_anywhere = size > tail.len() as u64;
                let last = text::split_lines(tail).last();
                last.is_none_or(|(byte_index, line)| plain::is_end(line) || (byte_index == 0 && starts_anywhere))
            }
            _ => size.is_multiple_of(self.record_bytes().unwrap_or(1)),
        }
    }
}

/// A format, and what the start of a file or the user said about its dialect.
#[derive(Clone)]
pub(crate) struct Decoder {
    pub(super) format: Format,
    /// It overrides the conventions of the annotations in PGN and EPD, and of the columns in CSV.
    pub(crate) explicit_score_pov: Option<PointOfView>,
    pub(crate) final_positions_only: bool,
    pgn_conventions: pgn::SignConventions,
    csv_layout: csv::Layout,
}

impl Decoder {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            explicit_score_pov: None,
            final_positions_only: false,
            pgn_conventions: pgn::SignConventions::default(),
            csv_layout: csv::Layout::default(),
        }
    }

    /// Learns the dialect from the first chunk of a file, and updates the file's description.
    pub(crate) fn infer_dialect(
        &mut self,
        bytes: &[u8],
        description: &mut SourceDescription,
    ) -> Result<(), DecodeError> {
        match self.format {
            Format::Pgn => self.pgn_conventions = pgn::infer_conventions(bytes),
            Format::Csv => {
                self.csv_layout = csv::Layout::infer(bytes)?;
                self.csv_layout.describe(description);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the file has scores whose point of view is neither stated nor part of its dialect.
    pub(crate) fn lacks_score_pov(&self) -> bool {
        self.explicit_score_pov.is_none()
            && (self.pgn_conventions.is_undetermined() || self.csv_layout.lacks_score_pov())
    }

    /// Decodes complete items, which start at file offset `offset`, until the sink stops or a format
    /// error occurs. Returns the number of bytes consumed. Invalid PGN games are appended to
    /// `anomalies` instead.
    pub(crate) fn decode(
        &self,
        bytes: &[u8],
        offset: u64,
        sink: &mut impl Sink,
        anomalies: &mut Vec<Anomaly>,
    ) -> Result<usize, DecodeError> {
        let mut emitter = ChainEmitter::new(sink, offset, anomalies);
        match self.format {
            Format::Binpack => binpack::decode(bytes, offset, emitter.sink),
            Format::Viri => with_select!(select => viri::decode(select, bytes, emitter)),
            Format::Bullet => with_select!(select => emitter.decode_records(
                bytes,
                #[inline(always)]
                |record| bullet::read(select, record),
            )),
            #[expect(clippy::redundant_closure, reason = "only a closure can be forced inline")]
            Format::Bin => with_select!(_select => emitter.decode_records(
                bytes,
                #[inline(always)]
                |record| bin::read(record),
            )),
            Format::Plain => emitter.emit_parsed(bytes.len(), &mut plain::parse_entries(bytes)),
            Format::BulletText => emitter.emit_parsed(bytes.len(), &mut lines::parse_labeled(bytes)),
            Format::Marlin => with_select!(select => emitter.decode_records(
                bytes,
                #[inline(always)]
                |record| marlin::read(select, record),
            )),
            Format::Fens => {
                let parse = |line| epd::parse_line(line, self.explicit_score_pov);
                emitter.emit_parsed(bytes.len(), &mut lines::parse_each(bytes, parse))
            }
            Format::Csv => emitter
                .emit_parsed(bytes.len(), &mut self.csv_layout.parse_rows(bytes, offset, self.explicit_score_pov)),
            Format::LichessEvals => {
                emitter.emit_parsed(bytes.len(), &mut lines::parse_each(bytes, lichess::parse_line))
            }
            Format::Pgn => {
                let dialect = pgn::Dialect {
                    explicit_score_pov: self.explicit_score_pov,
                    final_positions_only: self.final_positions_only,
                    conventions: &self.pgn_conventions,
                };
                Ok(pgn::decode(&dialect, bytes, emitter))
            }
        }
    }
}
