//! The positions that are compared.

use nnue_features::cozy_chess::Board;
use nnue_features::{BitBoard, Position};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::net::MAX_CLOCK;

const MAX_GAME_PLIES: usize = 600;
/// How often a move captures if one can, while there are too many pieces.
const CAPTURE_PROBABILITY: f64 = 0.3;
const MAX_QUIET_PLIES: usize = 30;

/// Clears the state that is no net input, so that neither Chess960 castling nor the clock affects the engine.
pub fn normalize_position(position: Position, keeps_clock: bool) -> Position {
    let clock = if keeps_clock { position.halfmove_clock() } else { 0 };
    position.with_castling_rooks(BitBoard::EMPTY).with_en_passant(None).with_clocks(clock, 1 + clock / 2)
}

/// Returns `count` normalized positions from random games, none in check.
///
/// Piece counts are uniformly distributed, so that every bucket is covered. So are the half-move clocks if
/// `varies_clock`.
pub fn generate_positions(count: usize, seed: u64, varies_clock: bool) -> Vec<Position> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut find_position = |piece_count| loop {
        if let Some(position) = play_to_piece_count(piece_count, &mut rng) {
            let clock = if varies_clock { rng.random_range(0..MAX_CLOCK) } else { 0 };
            return normalize_position(position.with_clocks(clock, 1), varies_clock);
        }
    };
    (3..=32).rev().cycle().take(count).map(&mut find_position).collect()
}

fn play_to_piece_count(piece_count: u32, rng: &mut impl Rng) -> Option<Position> {
    let (mut board, mut moves) = (Board::default(), Vec::new());
    let mut quiet_plies = rng.random_range(0..=MAX_QUIET_PLIES);
    for _ in 0..MAX_GAME_PLIES {
        let has_piece_count = board.occupied().len() == piece_count;
        if has_piece_count && quiet_plies == 0 && board.checkers().is_empty() {
            return Some(Position::from(&board));
        }
        quiet_plies = quiet_plies.saturating_sub(has_piece_count.into());
        moves.clear();
        board.generate_moves(|piece_moves| {
            moves.extend(piece_moves);
            false
        });
        let enemies = board.colors(!board.side_to_move());
        if has_piece_count {
            moves.retain(|mv| !enemies.has(mv.to));
        } else if rng.random_bool(CAPTURE_PROBABILITY) && moves.iter().any(|mv| enemies.has(mv.to)) {
            moves.retain(|mv| enemies.has(mv.to));
        }
        board.play_unchecked(*moves.choose(rng)?);
    }
    None
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use nnue_features::Color;

    use super::*;

    #[test]
    fn positions_are_varied_and_repeatable() {
        let positions = generate_positions(1000, 42, false);
        assert_eq!(positions[..50], generate_positions(50, 42, false));
        assert!(positions.iter().all(|position| !position.in_check()));
        let count_distinct = |key: fn(&Position) -> u32| positions.iter().map(key).collect::<HashSet<_>>().len();
        assert_eq!(count_distinct(Position::piece_count), 30);
        assert_eq!(count_distinct(|position| position.side_to_move() as u32), 2);
        assert!(count_distinct(|position| position.king(Color::White) as u32) >= 56);
        assert_eq!(count_distinct(|position| position.halfmove_clock().into()), 1);
        let clocks = generate_positions(100, 42, true).into_iter().map(|position| position.halfmove_clock());
        assert!(clocks.collect::<HashSet<_>>().len() > 50);
    }
}
