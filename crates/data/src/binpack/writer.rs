//! Writing entries as chains.

use std::io::{self, Write};

use nnue_features::{BitBoard, Move, MoveKind, Piece, Position, Square};

use super::chunk;
use super::coding::{choice_bits, zigzag};
use super::stem::{self, Corners};
use crate::format::MAX_BINPACK_PLY;
use crate::{ConversionLosses, Entry, Loss, WriteError};

/// Writes entries to a binpack stream. Those that follow one another in a game take 2 to 3 bytes.
///
/// Call [`Writer::finish`] at the end, or the last chunk is lost.
pub struct Writer<W> {
    output: W,
    payload: Vec<u8>,
    /// Unused bits in the payload's last byte.
    free_bits: u32,
    /// The offset of the current chain's entry count in `payload`, and that count.
    count_offset: usize,
    count: u16,
    /// The last entry, as a reader will see it.
    previous: Option<Entry>,
    losses: ConversionLosses,
}

impl<W: Write> Writer<W> {
    /// Writes to `output`, which needs no buffering.
    pub fn new(output: W) -> Self {
        Self {
            output,
            payload: Vec::new(),
            free_bits: 0,
            count_offset: 0,
            count: 0,
            previous: None,
            losses: ConversionLosses::default(),
        }
    }

    /// Adds an entry.
    ///
    /// # Errors
    ///
    /// [`WriteError::Ply`] if `entry` starts a chain and its ply exceeds 14 bits, or [`WriteError::Io`].
    pub fn write(&mut self, entry: &Entry) -> Result<(), WriteError> {
        let rooks = Corners::standard(&entry.position).all();
        let mut stored = Entry { position: entry.position.with_castling_rooks(rooks), ..*entry };
        if let Some(previous) = self.previous
            && let Some(position) = previous.continued_by(&stored)
        {
            let clock_changes = position.halfmove_clock() != entry.position.halfmove_clock();
            self.losses.record(Loss::Clock, clock_changes);
            stored.position = position;
            self.write_move(&position, entry.mv);
            self.write_score_delta(entry.score.wrapping_add(previous.score));
            self.count += 1;
            self.payload[self.count_offset..][..2].copy_from_slice(&self.count.to_be_bytes());
        } else {
            if entry.ply > MAX_BINPACK_PLY {
                return Err(WriteError::Ply(entry.ply));
            }
            if self.payload.len() >= chunk::TARGET_CHUNK_BYTES {
                self.write_chunk()?;
            }
            let clock = entry.position.halfmove_clock();
            self.losses.record(Loss::Clock, clock > stem::MAX_CLOCK);
            let move_number = entry.position.fullmove_number();
            stored.position = stored.position.with_clocks(clock.min(stem::MAX_CLOCK), move_number);
            self.payload.extend(stem::write(&stored));
            (self.count_offset, self.count, self.free_bits) = (self.payload.len() - 2, 0, 0);
        }
        self.losses.record(Loss::Chess960Rights, rooks != entry.position.castling_rooks());
        self.previous = Some(stored);
        Ok(())
    }

    /// Writes the last chunk, flushes the output and returns the conversion losses.
    ///
    /// # Errors
    ///
    /// [`WriteError::Io`] if the output fails.
    pub fn finish(mut self) -> Result<ConversionLosses, WriteError> {
        self.flush()
    }

    pub(crate) fn output_mut(&mut self) -> &mut W {
        &mut self.output
    }

    pub(crate) fn flush(&mut self) -> Result<ConversionLosses, WriteError> {
        self.previous = None;
        if !self.payload.is_empty() {
            self.write_chunk()?;
        }
        self.output.flush()?;
        Ok(self.losses)
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let header = [*chunk::MAGIC, (self.payload.len() as u32).to_le_bytes()];
        self.output.write_all(header.as_flattened())?;
        self.output.write_all(&self.payload)?;
        self.payload.clear();
        Ok(())
    }

    fn write_move(&mut self, position: &Position, mv: Move) {
        let us = position.side_to_move();
        let stm_pieces = position.colors(us);
        self.write_choice(count_below(stm_pieces, mv.from()), stm_pieces.len());
        let targets = position.compute_targets(mv.from());
        let castlings =
            if mv.from() == position.king(us) { position.castling_rooks() & stm_pieces } else { BitBoard::EMPTY };
        let (target, choices) = (count_below(targets, mv.to()), targets.len() + castlings.len());
        match mv.kind() {
            MoveKind::Promotion(piece) => {
                self.write_choice(4 * target + piece as u32 - Piece::Knight as u32, 4 * choices)
            }
            MoveKind::Castling => self.write_choice(targets.len() + count_below(castlings, mv.to()), choices),
            MoveKind::Ordinary | MoveKind::EnPassant => self.write_choice(target, choices),
        }
    }

    fn write_score_delta(&mut self, score_delta: i16) {
        let mut code = u32::from(zigzag(score_delta));
        while code > 0xF {
            self.write_bits(0x10 | code & 0xF, 5);
            code >>= 4;
        }
        self.write_bits(code, 5);
    }

    fn write_choice(&mut self, choice: u32, choices: u32) {
        self.write_bits(choice, choice_bits(choices));
    }

    /// At most 8 bits.
    fn write_bits(&mut self, value: u32, width: u32) {
        let [current, next] = ((value << (8 + self.free_bits - width)) as u16).to_be_bytes();
        *self.payload.last_mut().expect("a stem precedes the move text") |= current;
        if width > self.free_bits {
            self.payload.push(next);
            self.free_bits += 8;
        }
        self.free_bits -= width;
    }
}

fn count_below(squares: BitBoard, square: Square) -> u32 {
    (squares.0 & (square.bitboard().0 - 1)).count_ones()
}
