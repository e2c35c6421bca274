//! Static exchange evaluation: the material that a move wins once the captures on its square end.

use nnue_features::cozy_chess::{
    BitBoard, Board, Color, Move, Piece, Rank, Square, get_bishop_moves, get_king_moves, get_knight_moves,
    get_pawn_attacks, get_rook_moves,
};

/// In pawns, from pawn to king.
const PIECE_VALUES: [i32; 6] = [1, 3, 3, 5, 9, 100];

/// What a move captures and promotes to, in pawns.
#[inline]
pub(crate) fn compute_immediate_gain(board: &Board, mv: Move) -> i32 {
    let captured = if board.colors(!board.side_to_move()).has(mv.to) {
        board.piece_on(mv.to).map_or(0, get_piece_value)
    } else {
        let en_passant = board.pieces(Piece::Pawn).has(mv.from) && mv.from.file() != mv.to.file();
        en_passant.into()
    };
    captured + mv.promotion.map_or(0, |piece| get_piece_value(piece) - 1)
}

/// The gain after both sides have made all profitable recaptures. Pins are ignored.
#[inline]
pub(crate) fn evaluate_exchange(board: &Board, mv: Move) -> i32 {
    let stm = board.side_to_move();
    if board.colors(stm).has(mv.to) {
        return 0; // Castling.
    }
    let target_value = mv.promotion.or(board.piece_on(mv.from)).map_or(0, get_piece_value);
    let occupied = board.occupied() ^ mv.from.bitboard();
    compute_immediate_gain(board, mv) - evaluate_recapture(board, mv.to, target_value, !stm, occupied)
}

/// Calls `visit` with each capture, or promotion to a queen, that wins material, with its [`evaluate_exchange`].
pub(crate) fn for_each_winning_move(board: &Board, mut visit: impl FnMut(i32, Move)) {
    let stm = board.side_to_move();
    board.generate_moves(|mut piece_moves| {
        let mut targets = board.colors(!stm);
        if piece_moves.piece == Piece::Pawn {
            targets |= Rank::Eighth.relative_to(stm).bitboard();
        }
        piece_moves.to &= targets;
        for mv in piece_moves {
            if mv.promotion.is_none_or(|piece| piece == Piece::Queen)
                && let gain @ 1.. = evaluate_exchange(board, mv)
            {
                visit(gain, mv);
            }
        }
        false
    });
}

/// The maximum gain of the side to move from one exchange.
#[inline]
pub(crate) fn find_best_gain(board: &Board) -> i32 {
    let mut best = 0;
    for_each_winning_move(board, |gain, _| best = best.max(gain));
    best
}

/// The gain of `side` from capturing a piece worth `target_value`, or 0 if the capture loses material.
fn evaluate_recapture(board: &Board, square: Square, target_value: i32, side: Color, occupied: BitBoard) -> i32 {
    let (diagonal, straight) = (get_bishop_moves(square, occupied), get_rook_moves(square, occupied));
    let origins = [
        get_pawn_attacks(square, !side),
        get_knight_moves(square),
        diagonal,
        straight,
        diagonal | straight,
        get_king_moves(square),
    ];
    for (piece, origins) in Piece::ALL.into_iter().zip(origins) {
        if let Some(from) = (origins & occupied & board.colored_pieces(side, piece)).next_square() {
            let remaining = occupied ^ from.bitboard();
            return (target_value - evaluate_recapture(board, square, get_piece_value(piece), !side, remaining)).max(0);
        }
    }
    0
}

#[inline]
fn get_piece_value(piece: Piece) -> i32 {
    PIECE_VALUES[piece as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn static_exchange_evaluation_includes_recaptures() {
        for (fen, mv, expected) in [
            ("4k3/8/8/3p4/8/8/8/3RK3 w - - 0 1", "d1d5", 1),
            ("4k3/8/2p5/3p4/8/8/8/3RK3 w - - 0 1", "d1d5", -4),
            // The second rook x-rays the square, and keeps the king from recapturing.
            ("3rk3/8/8/3p4/8/8/3R4/3RK3 w - - 0 1", "d2d5", 1),
            ("8/8/4k3/3p4/8/8/3R4/3RK3 w - - 0 1", "d2d5", 1),
            ("4k3/8/2p5/8/8/8/8/3QK3 w - - 0 1", "d1d5", -9),
            ("4k3/8/8/3pP3/8/8/8/4K3 w - d6 0 1", "e5d6", 1),
            ("4k3/P7/8/8/8/8/8/4K3 w - - 0 1", "a7a8q", 8),
            ("4k2r/8/8/8/8/8/8/4K2R w K - 0 1", "e1h1", 0),
        ] {
            let actual = evaluate_exchange(&fen.parse().unwrap(), mv.parse().unwrap());
            assert_eq!(actual, expected, "{mv} in {fen}");
        }
    }
}
