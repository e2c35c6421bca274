//! Legal moves, for tests and benchmarks.

use nnue_features::cozy_chess::{Board, Move};

pub(crate) fn generate_legal_moves(board: &Board) -> Vec<Move> {
    let mut moves = Vec::new();
    board.generate_moves(|piece_moves| {
        moves.extend(piece_moves);
        false
    });
    moves
}

pub(crate) fn play_move(board: &Board, chosen: Move) -> Board {
    let mut next = board.clone();
    next.play_unchecked(chosen);
    next
}
