//! Serialization of entries between ranks. Unlike the file formats, it keeps every field.

use nnue_features::cozy_chess::{BitBoard, Square};
use nnue_features::{Color, Move, Piece, Position};

use crate::{Entry, Outcome};

/// Nine bitboards and eight small numbers.
pub(super) const BYTES: usize = 9 * 8 + 8 * 2;
const NO_SQUARE: u16 = 64;

pub(super) fn write(entry: &Entry, message: &mut Vec<u8>) {
    let position = &entry.position;
    let to_bytes = |board: BitBoard| board.0.to_le_bytes();
    let colors = Color::ALL.map(|color| to_bytes(position.colors(color)));
    let pieces = Piece::ALL.map(|piece| to_bytes(position.pieces(piece)));
    let numbers = [
        position.side_to_move() as u16,
        position.en_passant().map_or(NO_SQUARE, |square| square as u16),
        position.halfmove_clock(),
        position.fullmove_number(),
        entry.mv.to_bits(),
        entry.score.cast_unsigned(),
        entry.ply,
        entry.result.to_code().into(),
    ];
    message.extend_from_slice(colors.as_flattened());
    message.extend_from_slice(pieces.as_flattened());
    message.extend_from_slice(&to_bytes(position.castling_rooks()));
    message.extend_from_slice(numbers.map(u16::to_le_bytes).as_flattened());
}

/// The entry that was written to `message` after `index` others.
pub(super) fn read(message: &[u8], index: usize) -> Entry {
    const INVARIANT: &str = "a rank sends only entries that it has decoded";
    let (boards, numbers) = message[index * BYTES..][..BYTES].split_at(9 * 8);
    let [white, black, pieces @ .., rooks]: [u64; 9] =
        std::array::from_fn(|index| u64::from_le_bytes(boards.as_chunks().0[index]));
    let [side, en_passant, halfmoves, fullmoves, mv, score, ply, result] =
        std::array::from_fn(|index| u16::from_le_bytes(numbers.as_chunks().0[index]));
    Entry {
        position: Position::from_bitboards([white, black], pieces, Color::index(side.into()))
            .expect(INVARIANT)
            .with_castling_rooks(BitBoard(rooks))
            .with_en_passant(Square::try_index(en_passant.into()))
            .with_clocks(halfmoves, fullmoves),
        mv: Move::from_bits(mv),
        score: score.cast_signed(),
        ply,
        result: Outcome::from_code(result as u8).expect(INVARIANT),
    }
}
