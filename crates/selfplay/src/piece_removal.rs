//! Removing pieces from an opening, for the endgames and imbalances that few games would reach.

use nnue_features::cozy_chess::{Board, BoardBuilder, CastleRights, Color, Piece};
use rand::seq::IteratorRandom;
use rand::{Rng, RngExt};

/// The maximum number of pieces that are removed besides the pairs.
const MAX_UNPAIRED_REMOVALS: u32 = 4;

/// Removes some pairs of pieces of one type, one of each color, and then a few pieces of any kind. `None`
/// if that exposes the king of the side that has just moved.
pub(crate) fn remove_random_pieces(board: &Board, rng: &mut impl Rng) -> Option<Board> {
    let mut remaining = board.occupied() - board.pieces(Piece::King);
    for _ in 0..rng.random_range(0..=remaining.len() * 2 / 5) {
        let Some(white) = (remaining & board.colors(Color::White)).iter().choose(rng) else {
            break;
        };
        let same_type = remaining & board.colored_pieces(Color::Black, board.piece_on(white)?);
        remaining -= white.bitboard();
        if let Some(black) = same_type.iter().choose(rng) {
            remaining -= black.bitboard();
        }
    }
    for _ in 0..rng.random_range(1..=MAX_UNPAIRED_REMOVALS) {
        remaining -= remaining.iter().choose(rng)?.bitboard();
    }

    let mut builder = BoardBuilder::from_board(board);
    for square in board.occupied() - board.pieces(Piece::King) - remaining {
        *builder.square_mut(square) = None;
    }
    builder.castle_rights = [CastleRights::EMPTY; 2];
    builder.en_passant = None;
    builder.build().ok()
}
