//! The board of bulletformat and viriformat: the occupied squares, then four bits for each of them.
//! Three are the type, pawn to king as 0 to 5, and the fourth marks Black.

use nnue_features::{BitBoard, Color, Piece, Position, PositionError};

use crate::FormatError;
use crate::select::Select;

pub(super) const BYTES: usize = 24;

/// Returns the position, and the rooks that have type 6, for "may castle".
#[inline(always)]
pub(super) fn read(
    select: impl Select,
    bytes: &[u8; BYTES],
    side_to_move: Color,
) -> Result<(Position, BitBoard), FormatError> {
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    let occupied = word(0);
    if occupied.count_ones() > 32 {
        return Err(PositionError::TooManyPieces(occupied.count_ones()).into());
    }
    let [one, two, four, black] = select.planes(occupied, [word(1), word(2)]);
    if one & two & four != 0 {
        return Err(FormatError::Record("an invalid piece"));
    }
    let castling_rooks = two & four;
    let pieces = [
        occupied & !(one | two | four),
        one & !(two | four),
        two & !(one | four),
        one & two | castling_rooks,
        four & !(one | two),
        one & four,
    ];
    let position = Position::from_bitboards([occupied ^ black, black], pieces, side_to_move)?;
    Ok((position, BitBoard(castling_rooks)))
}

/// Bit `i` of each square's nibble, with type 6 for `castling_rooks`.
pub(super) fn compute_planes(position: &Position, castling_rooks: BitBoard) -> [BitBoard; 4] {
    let [_, knights, bishops, rooks, queens, kings] = Piece::ALL.map(|piece| position.pieces(piece));
    [
        knights | (rooks - castling_rooks) | kings,
        bishops | rooks,
        queens | kings | castling_rooks,
        position.colors(Color::Black),
    ]
}

pub(super) fn write(occupied: BitBoard, planes: [BitBoard; 4]) -> [u8; BYTES] {
    let mut nibbles = 0u128;
    for (index, square) in occupied.iter().enumerate() {
        let bit = |plane: usize| (planes[plane].0 >> square as u32 & 1) << plane;
        nibbles |= u128::from(bit(0) | bit(1) | bit(2) | bit(3)) << (4 * index);
    }
    let mut bytes = [0; BYTES];
    bytes[..8].copy_from_slice(&occupied.0.to_le_bytes());
    bytes[8..].copy_from_slice(&nibbles.to_le_bytes());
    bytes
}
