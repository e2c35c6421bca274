//! The values of stack keys in a position.

use cozy_chess::{Color, Piece};
use nnue_format::spec::{LayerStackSelector, NetworkSpec, StackKey};

use crate::Position;

/// Files a to d.
const QUEENSIDE: u64 = 0x0F0F_0F0F_0F0F_0F0F;

/// The value of `key` in `position`, below [`StackKey::state_count`].
#[inline]
pub fn compute_stack_key(key: &StackKey, position: &Position) -> usize {
    let (queens, pawns) = (position.pieces(Piece::Queen), position.pieces(Piece::Pawn));
    match key {
        StackKey::PieceCount(buckets) => buckets.get_bucket(position.piece_count() as usize),
        StackKey::Queens => {
            let has_queen = |color: Color| usize::from(!(queens & position.colors(color)).is_empty());
            2 * has_queen(position.side_to_move()) + has_queen(!position.side_to_move())
        }
        StackKey::PawnHalves => usize::from(pawns.0 & QUEENSIDE == 0) + usize::from(pawns.0 & !QUEENSIDE == 0),
        StackKey::ManyOfficers => {
            let officers = !(pawns | position.pieces(Piece::King));
            usize::from(Color::ALL.into_iter().any(|color| (officers & position.colors(color)).len() >= 2))
        }
        StackKey::AnyQueen => usize::from(!queens.is_empty()),
    }
}

/// The raw index of `position`, before the stack table is applied.
#[inline]
pub fn compute_raw_stack_index(selector: &LayerStackSelector, position: &Position) -> usize {
    selector.compute_raw_index(|key| compute_stack_key(key, position))
}

/// The stored layer stack that evaluates `position`.
#[inline]
pub fn select_stack(spec: &NetworkSpec, position: &Position) -> usize {
    spec.stack_selector.get_stack(compute_raw_stack_index(&spec.stack_selector, position))
}

/// The PSQT column that `position` reads; 0 in a net without PSQT values.
#[inline]
pub fn select_psqt_bucket(spec: &NetworkSpec, position: &Position) -> usize {
    spec.psqt.as_ref().map_or(0, |buckets| buckets.get_bucket(position.piece_count() as usize))
}

#[cfg(test)]
mod tests {
    use nnue_format::spec::PieceCountBuckets;

    use super::*;

    #[test]
    fn keys_have_the_documented_values() {
        let keys = StackKey::list_all(PieceCountBuckets::proportional(8));
        for (fen, expected) in [
            ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq -", [7, 3, 0, 1, 1]),
            ("4k3/8/8/8/8/8/3P4/Q3K3 w - -", [0, 2, 1, 0, 1]),
            ("4k3/4p3/8/8/8/8/8/Q3K3 b - -", [0, 1, 1, 0, 1]),
            ("r3k3/8/8/8/8/8/8/1R2K3 w - -", [0, 0, 2, 0, 0]),
            ("rn2k3/4p3/8/8/8/8/3P4/4K3 w - -", [1, 0, 0, 1, 0]),
        ] {
            let position = fen.parse().unwrap();
            assert_eq!(keys.each_ref().map(|key| compute_stack_key(key, &position)), expected, "{fen}");
        }
    }
}
