//! Openings without a book: random lines without blunders.
//!
//! They depend on the seed alone, never on an engine, so matches with one seed can be compared.

use std::collections::HashSet;

use nnue_features::cozy_chess::{Board, Move};
use nnue_features::{Color, Piece, Position, Square};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{Game, Opening, Variant};

const PLIES: usize = 8;
/// The maximum loss of a move relative to the best, in centipawns.
const MAX_MOVE_LOSS: i32 = 25;
/// The maximum absolute evaluation of the final position.
const MAX_ABSOLUTE_EVALUATION: i32 = 30;
/// The depth of the quiescence search.
const QUIESCENCE_DEPTH: u32 = 4;
const PIECE_VALUES: [i32; 6] = [100, 300, 300, 500, 900, 0];
const INFINITY: i32 = 1 << 20;

/// An infinite iterator of distinct, quiet openings with equal material.
pub struct BalancedOpenings {
    rng: Xoshiro256PlusPlus,
    variant: Variant,
    seen: HashSet<Position>,
}

impl BalancedOpenings {
    /// For Chess960, each line starts from a random one of the 960 positions.
    pub fn new(variant: Variant, seed: u64) -> Self {
        Self { rng: Xoshiro256PlusPlus::seed_from_u64(seed), variant, seen: HashSet::new() }
    }

    fn try_generate_line(&mut self, plies: usize) -> Option<Opening> {
        let mut board = match self.variant {
            Variant::Standard => Board::startpos(),
            Variant::Chess960 => Board::chess960_startpos(self.rng.random_range(0..960)),
        };
        for _ in 0..plies {
            let mv = *list_good_moves(&board).choose(&mut self.rng)?;
            board.play_unchecked(mv);
        }
        let static_eval = evaluate(&board);
        let is_quiet = |board: &Board| run_quiescence_search(board) == evaluate(board);
        let is_suitable = static_eval.abs() <= MAX_ABSOLUTE_EVALUATION
            && count_material(&board, Color::White) == count_material(&board, Color::Black)
            && is_quiet(&board)
            && is_quiet(&board.null_move()?)
            && Game::new(board.clone()).ending().is_none();
        let opening = Opening::new(Position::from(&board)).ok()?;
        (is_suitable && self.seen.insert(opening.key())).then_some(opening)
    }
}

impl Iterator for BalancedOpenings {
    type Item = Opening;

    fn next(&mut self) -> Option<Opening> {
        // Lines grow longer once the short ones are exhausted.
        (0..).find_map(|attempt| self.try_generate_line(PLIES + attempt / 16))
    }
}

fn list_good_moves(board: &Board) -> Vec<Move> {
    let mut moves = Vec::new();
    board.generate_moves(|piece_moves| {
        moves.extend(piece_moves.into_iter().map(|mv| (mv, -run_quiescence_search(&play_move(board, mv)))));
        false
    });
    let best = moves.iter().map(|&(_, value)| value).max().unwrap_or(0);
    let good_moves = moves.iter().filter(|(_, value)| best - value <= MAX_MOVE_LOSS);
    good_moves.map(|&(mv, _)| mv).collect()
}

fn play_move(board: &Board, mv: Move) -> Board {
    let mut board = board.clone();
    board.play_unchecked(mv);
    board
}

/// The quiescence search value for the side to move.
fn run_quiescence_search(board: &Board) -> i32 {
    search_captures(board, QUIESCENCE_DEPTH, -INFINITY, INFINITY)
}

fn search_captures(board: &Board, depth: u32, alpha: i32, beta: i32) -> i32 {
    let mut best = evaluate(board).max(alpha);
    if depth > 0 && best < beta {
        board.generate_moves(|mut piece_moves| {
            piece_moves.to &= board.colors(!board.side_to_move());
            piece_moves.into_iter().any(|mv| {
                best = best.max(-search_captures(&play_move(board, mv), depth - 1, -beta, -best));
                best >= beta
            })
        });
    }
    best
}

fn count_material(board: &Board, color: Color) -> i32 {
    let get_value = |piece| board.colored_pieces(color, piece).len() as i32 * PIECE_VALUES[piece as usize];
    Piece::ALL.map(get_value).iter().sum()
}

/// The static evaluation in centipawns for the side to move.
fn evaluate(board: &Board) -> i32 {
    let evaluate_side = |color: Color| {
        let square_values = Piece::ALL.into_iter().flat_map(|piece| {
            let squares = board.colored_pieces(color, piece).into_iter();
            squares.map(move |square| get_piece_square_value(piece, square.relative_to(color)))
        });
        let rights = board.castle_rights(color);
        let castling_right_count = i32::from(rights.short.is_some()) + i32::from(rights.long.is_some());
        count_material(board, color) + square_values.sum::<i32>() + 15 * castling_right_count
    };
    evaluate_side(board.side_to_move()) - evaluate_side(!board.side_to_move())
}

/// A simple piece-square value for White: favors the center and development, and keeps king and queen on the back
/// rank.
fn get_piece_square_value(piece: Piece, square: Square) -> i32 {
    let (file, rank) = (square.file() as i32, square.rank() as i32);
    let centrality = file.min(7 - file);
    match piece {
        // By file: the pawns that shelter a king are worth most on their initial squares.
        Piece::Pawn => [-2, -4, 5, 12, 12, -12, -8, -3][file as usize] * (rank - 1).min(2),
        Piece::Knight => 10 * centrality + [0, 5, 15, 0, -10, -10, -10, -10][rank as usize],
        Piece::Bishop if rank > 0 => 5 + 4 * centrality,
        Piece::Queen => -8 * rank,
        Piece::King => -30 * rank + if centrality < 3 { 30 } else { 0 },
        Piece::Bishop | Piece::Rook => 0,
    }
}
