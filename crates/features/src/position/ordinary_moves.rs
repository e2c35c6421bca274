//! Targets of ordinary moves, with pawns and pieces treated alike.

use cozy_chess::{BitBoard, Color, Piece, Square, get_knight_moves};

use super::attacks::{EMPTY_BOARD_ATTACKS, compute_slider_attacks};
use super::{Position, decode_piece};

/// By piece code and square: the targets on an empty board, and those that an enemy piece adds or removes.
/// A pawn that would promote has none.
static MOVE_MASKS: [[[BitBoard; 2]; 64]; 16] = {
    let mut table = [[[BitBoard::EMPTY; 2]; 64]; 16];
    let mut index = 0;
    while index < 16 * 64 {
        let (code, square) = (index / 64, Square::index_const(index % 64));
        let attacks = EMPTY_BOARD_ATTACKS[code][square as usize];
        table[code][square as usize] = match decode_piece(code) {
            Some((color, Piece::Pawn)) => {
                let forward = if matches!(color, Color::White) { 8 } else { 56 };
                let one_step = square.bitboard().0.rotate_left(forward);
                match square.rank().relative_to(color) as usize {
                    1 => {
                        let pushes = one_step | one_step.rotate_left(forward);
                        [BitBoard(pushes), BitBoard(pushes | attacks.0)]
                    }
                    2..6 => [BitBoard(one_step), BitBoard(one_step | attacks.0)],
                    _ => [BitBoard::EMPTY; 2],
                }
            }
            _ => [attacks, BitBoard::EMPTY],
        };
        index += 1;
    }
    table
};

impl Position {
    /// As [`Position::compute_targets`], but without promotions and captures en passant.
    #[inline(always)]
    pub fn compute_ordinary_targets(&self, square: Square) -> BitBoard {
        let us = self.side_to_move;
        let [targets, toggled] = MOVE_MASKS[self.type_code(square) + 8 * us as usize][square as usize];
        let (diagonal, straight) = compute_slider_attacks(square, self.occupied());
        (diagonal | straight | get_knight_moves(square)) & ((targets ^ toggled & self.colors(!us)) - self.stm_pieces)
    }
}

#[cfg(test)]
mod tests {
    use super::super::BACK_RANKS;
    use super::*;

    #[test]
    fn ordinary_targets_match_the_computed_ones() {
        for line in include_str!("../../tests/fixtures/positions.fen").lines() {
            let position = line.parse::<Position>().unwrap().with_en_passant(None);
            for square in position.colors(position.side_to_move()) {
                let promotions = if position.pieces(Piece::Pawn).has(square) { BACK_RANKS } else { BitBoard::EMPTY };
                assert_eq!(position.compute_ordinary_targets(square), position.compute_targets(square) - promotions);
            }
        }
    }
}
