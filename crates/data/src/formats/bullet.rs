//! bulletformat: 32-byte records in which the side to move always looks like White.

use nnue_features::{BitBoard, Color, Move, Position};

use super::nibbles;
use crate::select::Select;
use crate::{Entry, FormatError, Outcome};

pub(super) const BYTES: usize = 32;

#[inline(always)]
pub(super) fn read(select: impl Select, record: &[u8; BYTES]) -> Result<Entry, FormatError> {
    let [board @ .., low, high, result, stm_king, nstm_king, _, _, _] = record;
    let (position, castling_rooks) = nibbles::read(select, board, Color::White)?;
    if !castling_rooks.is_empty() {
        return Err(FormatError::Record("an invalid piece"));
    }
    if [*stm_king, *nstm_king]
        != [get_relative_king_square(&position, Color::White), get_relative_king_square(&position, Color::Black)]
    {
        return Err(FormatError::Record("king squares that contradict its board"));
    }
    Ok(Entry {
        position,
        mv: Move::NONE,
        score: i16::from_le_bytes([*low, *high]),
        ply: 0,
        result: Outcome::from_half_points(*result)?,
    })
}

pub(super) fn write(entry: &Entry, out: &mut Vec<u8>) {
    let position = &entry.position;
    let us = position.side_to_move();
    let orient = |squares: BitBoard| match us {
        Color::White => squares,
        Color::Black => squares.flip_ranks(),
    };
    let mut planes = nibbles::compute_planes(position, BitBoard::EMPTY);
    planes[3] = position.colors(!us);
    out.extend(nibbles::write(orient(position.occupied()), planes.map(orient)));
    let [low, high] = entry.score.to_le_bytes();
    out.extend([
        low,
        high,
        entry.result.half_points(),
        get_relative_king_square(position, us),
        get_relative_king_square(position, !us),
        0,
        0,
        0,
    ]);
}

/// A king's square, as its own side sees the board.
#[inline(always)]
fn get_relative_king_square(position: &Position, color: Color) -> u8 {
    position.king(color).relative_to(color) as u8
}
