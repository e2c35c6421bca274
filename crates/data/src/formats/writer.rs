//! Writing any format, on all of rayon's threads where entries are stored one by one.

use std::io::{self, Write};
use std::mem;

use nnue_features::{Color, Move};
use rayon::prelude::*;

use super::{ConversionLosses, Loss, bin, bullet, lines, marlin, plain, viri};
use crate::{Compression, Entry, Format, NO_SCORE, Outcome, WriteError, binpack};

/// The entries that one thread encodes and compresses at a time.
const CHUNK_ENTRIES: usize = 1 << 14;
/// Games are compressed and written once they take this much.
const CHUNK_BYTES: usize = 1 << 20;

type WriteRecord = fn(&Entry, &mut Vec<u8>, &mut ConversionLosses) -> io::Result<()>;

enum Encoder {
    Binpack(binpack::Writer<Vec<u8>>),
    Viri(viri::GameEncoder, Vec<u8>),
    Records(WriteRecord),
}

/// Writes entries in any [`Format`] that [is writable](Format::is_writable). Call [`Writer::finish`] at the end.
///
/// ```
/// use nnue_data::{Dataset, Entry, Format, Loss, Writer};
///
/// let entry = Entry { score: 25, ..Entry::unlabelled(nnue_features::Position::START) };
/// let mut bytes = Vec::new();
/// let mut writer = Writer::new(&mut bytes, Format::Bullet, None)?;
/// writer.write(&[entry])?;
/// assert_eq!(writer.finish()?.of(Loss::CastlingRights), 1);
///
/// let dataset = Dataset::from_bytes("example.bf", bytes)?;
/// assert_eq!(dataset.entries().next().unwrap()?.score, 25);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer<W> {
    output: W,
    compression: Option<Compression>,
    encoder: Encoder,
    losses: ConversionLosses,
}

impl<W: Write> Writer<W> {
    /// Writes to `output`, which needs no buffering.
    ///
    /// # Errors
    ///
    /// [`WriteError::ReadOnly`] if `format` is not writable.
    pub fn new(output: W, format: Format, compression: Option<Compression>) -> Result<Self, WriteError> {
        let encoder = match format {
            Format::Binpack => Encoder::Binpack(binpack::Writer::new(Vec::new())),
            Format::Viri => Encoder::Viri(viri::GameEncoder::default(), Vec::new()),
            Format::Bullet => Encoder::Records(write_bullet),
            Format::Bin => Encoder::Records(|entry, out, losses| {
                bin::write(entry, out, losses);
                Ok(())
            }),
            Format::Plain => Encoder::Records(|entry, out, _| plain::write(entry, out)),
            Format::BulletText => Encoder::Records(write_bullet_text),
            Format::Fens => Encoder::Records(write_fen),
            Format::Marlin => Encoder::Records(write_marlin),
            Format::Pgn | Format::Csv | Format::LichessEvals => {
                return Err(WriteError::ReadOnly(format));
            }
        };
        Ok(Self { output, compression, encoder, losses: ConversionLosses::default() })
    }

    /// Adds entries. It is fastest with a hundred thousand or more at a time.
    ///
    /// # Errors
    ///
    /// If the output fails, or an entry's ply exceeds the limit of binpack.
    pub fn write(&mut self, entries: &[Entry]) -> Result<(), WriteError> {
        let compression = self.compression;
        let games = match &mut self.encoder {
            Encoder::Binpack(writer) => {
                entries.iter().try_for_each(|entry| writer.write(entry))?;
                writer.output_mut()
            }
            Encoder::Viri(games, bytes) => {
                entries.iter().for_each(|entry| games.write(entry, bytes, &mut self.losses));
                bytes
            }
            &mut Encoder::Records(write) => {
                let encode = |chunk: &[Entry]| {
                    let (mut bytes, mut losses) = (Vec::new(), ConversionLosses::default());
                    bytes.reserve(chunk.len() * bin::BYTES);
                    chunk.iter().try_for_each(|entry| write(entry, &mut bytes, &mut losses))?;
                    io::Result::Ok((compress(compression, bytes)?, losses))
                };
                for chunk in entries.par_chunks(CHUNK_ENTRIES).map(encode).collect::<Vec<_>>() {
                    let (bytes, losses) = chunk?;
                    self.output.write_all(&bytes)?;
                    self.losses += losses;
                }
                return Ok(());
            }
        };
        if games.len() >= CHUNK_BYTES {
            self.output.write_all(&compress(compression, mem::take(games))?)?;
        }
        Ok(())
    }

    /// Writes the rest, flushes the output and returns the conversion losses.
    ///
    /// # Errors
    ///
    /// If the output fails, or an entry's ply exceeds the limit of binpack.
    pub fn finish(self) -> Result<ConversionLosses, WriteError> {
        self.finish_into_output().map(|(_, losses)| losses)
    }

    /// The entries so far that the format cannot hold, and that were left out.
    pub fn skipped_count(&self) -> u64 {
        self.losses.skipped_count()
    }

    /// As [`Writer::finish`], but also returns the output.
    ///
    /// # Errors
    ///
    /// As [`Writer::finish`].
    pub fn finish_into_output(mut self) -> Result<(W, ConversionLosses), WriteError> {
        let rest = match self.encoder {
            Encoder::Binpack(mut writer) => {
                self.losses += writer.flush()?;
                mem::take(writer.output_mut())
            }
            Encoder::Viri(mut games, mut bytes) => {
                games.finish(&mut bytes);
                bytes
            }
            Encoder::Records(_) => Vec::new(),
        };
        self.output.write_all(&compress(self.compression, rest)?)?;
        self.output.flush()?;
        Ok((self.output, self.losses))
    }
}

fn compress(compression: Option<Compression>, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    match compression {
        Some(compression) if !bytes.is_empty() => compression.compress(&bytes),
        _ => Ok(bytes),
    }
}

/// Other trainers would read the "no score" marker as a win.
fn is_scored(entry: &Entry, losses: &mut ConversionLosses) -> bool {
    losses.record(Loss::Unscored, entry.score == NO_SCORE);
    entry.score != NO_SCORE
}

fn write_bullet(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    if is_scored(entry, losses) {
        let position = &entry.position;
        losses.record(Loss::Move, entry.mv != Move::NONE);
        losses.record(Loss::NoResult, !entry.has_result());
        losses.record(Loss::Ply, entry.ply > 0);
        losses.record(Loss::Clock, position.halfmove_clock() > 0);
        losses.record(Loss::CastlingRights, !position.castling_rooks().is_empty());
        losses.record(Loss::EnPassant, position.en_passant().is_some());
        losses.record(Loss::Color, position.side_to_move() == Color::Black);
        bullet::write(entry, out);
    }
    Ok(())
}

fn write_bullet_text(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    if !is_scored(entry, losses) {
        return Ok(());
    }
    losses.record(Loss::Move, entry.mv != Move::NONE);
    losses.record(Loss::NoResult, !entry.has_result());
    lines::write_labeled(entry, out, losses)
}

fn write_marlin(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    if is_scored(entry, losses) {
        losses.record(Loss::Move, entry.mv != Move::NONE);
        losses.record(Loss::NoResult, !entry.has_result());
        marlin::write(entry, out, losses);
    }
    Ok(())
}

fn write_fen(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    losses.record(Loss::Labels, entry.score != NO_SCORE || entry.result != Outcome::Unknown);
    losses.record(Loss::Move, entry.mv != Move::NONE);
    lines::write_unlabeled(entry, out, losses)
}
