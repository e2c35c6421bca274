//! Test vectors: positions from random games, with their values.

use nnue_eval::{Position, Reference};
use nnue_features::cozy_chess::Board;
use nnue_features::{CustomFeatureSets, MissingFeatureSetError};
use nnue_format::AnyNetwork;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

const VECTOR_COUNT: usize = 1000;
const MAX_GAME_PLIES: usize = 300;

/// Returns the first `position_count` positions of random games, in the order of play.
pub fn generate_games(position_count: usize, seed: u64) -> Vec<Position> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut board, mut ply, mut moves) = (Board::default(), 0, Vec::new());
    let play_move = || {
        let position = Position::from(&board);
        moves.clear();
        board.generate_moves(|piece_moves| {
            moves.extend(piece_moves);
            false
        });
        ply += 1;
        match moves.choose(&mut rng).filter(|_| ply < MAX_GAME_PLIES) {
            Some(&chosen) => board.play_unchecked(chosen),
            None => (board, ply) = (Board::default(), 0),
        }
        position
    };
    std::iter::repeat_with(play_move).take(position_count).collect()
}

/// Lines of `FEN | value`.
pub(crate) fn format_vectors(network: &AnyNetwork) -> Result<String, MissingFeatureSetError> {
    let reference = Reference::from_any(network, &CustomFeatureSets::default())?;
    let format_line = |position: &Position| format!("{position} | {}\n", reference.evaluate(position).value);
    Ok(generate_games(VECTOR_COUNT, 0).iter().map(format_line).collect())
}
