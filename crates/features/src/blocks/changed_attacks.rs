//! The attacks that a move adds or removes.

use cozy_chess::{BitBoard, Color, Piece, get_king_moves, get_knight_moves, get_pawn_attacks};

use super::square_pairs::SquarePairs;
use super::squares::iter_squares;
use crate::Position;
use crate::position::{EMPTY_BOARD_ATTACKS, compute_line_attacks, compute_slider_attacks};

/// Lists, once each, the attacks that start on, end on or pass over one of the `changed` squares.
#[inline(always)]
pub(super) fn find_changed_attacks(position: &Position, changed: BitBoard, attacks: &mut SquarePairs) {
    let occupied = position.occupied();
    let unmoved = |piece| position.pieces(piece) - changed;
    let diagonal_sliders = unmoved(Piece::Bishop) | unmoved(Piece::Queen);
    let straight_sliders = unmoved(Piece::Rook) | unmoved(Piece::Queen);
    let black = position.colors(Color::Black);

    for square in iter_squares(changed & occupied) {
        let (diagonal, straight) = compute_slider_attacks(square, occupied);
        let knight_attacks = get_knight_moves(square);
        let empty_board_attacks = EMPTY_BOARD_ATTACKS[position.code(square)][square as usize];
        attacks.add(square, empty_board_attacks & (diagonal | straight | knight_attacks) & occupied);

        let pawn_squares =
            get_pawn_attacks(square, Color::White) & black | (get_pawn_attacks(square, Color::Black) - black);
        let attackers = diagonal & diagonal_sliders
            | straight & straight_sliders
            | knight_attacks & unmoved(Piece::Knight)
            | get_king_moves(square) & unmoved(Piece::King)
            | pawn_squares & unmoved(Piece::Pawn);
        attacks.add_reversed(square, attackers);
    }

    let emptied = changed - occupied;
    for square in iter_squares(emptied) {
        let sliders = [diagonal_sliders, diagonal_sliders, straight_sliders, straight_sliders];
        for (line, &BitBoard(sliders)) in sliders.iter().enumerate() {
            let line_attacks = compute_line_attacks(line, square, occupied);
            let ends = ((line_attacks & occupied) - changed).0;
            let high = ends & ends.wrapping_sub(1);
            let low = ends ^ high;
            // An attack over several emptied squares is listed at the lowest.
            let passes = (high != 0) & ((line_attacks & emptied).0 & (square.bitboard().0 - 1) == 0);
            attacks.add_if(passes & (low & sliders != 0), low, high);
            attacks.add_if(passes & (high & sliders != 0), high, low);
        }
    }
}
