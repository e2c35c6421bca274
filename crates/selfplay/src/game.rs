//! One game of a player against itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nnue_data::{Entry, Outcome};
use nnue_features::cozy_chess::{Board, Move};
use nnue_features::{Color, Position};
use nnue_games::{Adjudication, Adjudicator, Game};
use rand::{Rng, RngExt, SeedableRng};

use crate::Error;
use crate::openings::Openings;
use crate::piece_removal::remove_random_pieces;

const MAX_OPENING_ATTEMPTS: usize = 1000;

/// The random number generator of one game.
pub type GameRng = rand_xoshiro::Xoshiro256PlusPlus;

/// Selects the moves of both sides.
pub trait Player: Send {
    /// Clears the state of earlier games.
    ///
    /// # Errors
    ///
    /// If the player's engine fails.
    fn new_game(&mut self) -> Result<(), Error>;

    /// Selects a move in `game`, which must not be over.
    ///
    /// # Errors
    ///
    /// If the player's engine fails, plays an illegal move or reports no score.
    fn choose_move(&mut self, game: &Game, rng: &mut GameRng) -> Result<MoveChoice, Error>;
}

/// A legal move, and two scores of the position for the side to move.
pub struct MoveChoice {
    /// The move to play.
    pub mv: Move,
    /// The entry's score, in internal units.
    pub score: i16,
    /// The score for adjudication.
    pub centipawns: i32,
}

/// The settings that all games share.
pub struct GameConfig {
    /// The start positions.
    pub openings: Openings,
    /// With a game's index, this determines all of its random draws.
    pub seed: u64,
    /// The percentage of games that start with pieces removed.
    pub piece_removal_percentage: u8,
    /// The rules that end a game early.
    pub adjudication: Adjudication,
    /// Once this is set, a game ends with [`Error::Interrupted`] after the current search.
    pub interrupt: Arc<AtomicBool>,
}

/// A completed game.
pub struct GameRecord {
    /// Every position after the opening in which a move was played; at least one.
    pub entries: Vec<Entry>,
    /// The result for White.
    pub white_result: Outcome,
}

/// Plays one game, whose opening depends only on `game_index` and the seed.
///
/// # Errors
///
/// If `player` fails, no suitable opening is found, or `config.interrupt` is set.
pub fn play_game(player: &mut dyn Player, config: &GameConfig, game_index: u64) -> Result<GameRecord, Error> {
    let mixed_seed = GameRng::seed_from_u64(config.seed).next_u64();
    let mut rng = GameRng::seed_from_u64(mixed_seed ^ game_index);
    let removes_pieces =
        config.piece_removal_percentage > 0 && rng.random_ratio(config.piece_removal_percentage.into(), 100);
    player.new_game()?;
    for attempt in 0..MAX_OPENING_ATTEMPTS {
        let mut board = config.openings.choose((attempt == 0).then_some(game_index), &mut rng);
        // A book may have no position from which pieces can be removed.
        if removes_pieces && attempt < MAX_OPENING_ATTEMPTS / 2 {
            match remove_random_pieces(&board, &mut rng) {
                Some(reduced) => board = reduced,
                None => continue,
            }
        }
        if let Some(game) = play_from_opening(board, player, config, &mut rng)? {
            return Ok(game);
        }
    }
    Err(Error::NoSuitableOpening { attempt_count: MAX_OPENING_ATTEMPTS })
}

/// `None` if the opening is unsuitable.
fn play_from_opening(
    board: Board,
    player: &mut dyn Player,
    config: &GameConfig,
    rng: &mut GameRng,
) -> Result<Option<GameRecord>, Error> {
    let (mut game, mut adjudicator) = (Game::new(board), Adjudicator::new(config.adjudication));
    let mut entries = Vec::new();
    let ending = loop {
        if let Some(ending) = game.ending().or_else(|| adjudicator.ending()) {
            break ending;
        }
        let position = Position::from(game.board());
        let stm = position.side_to_move();
        let MoveChoice { mv, score, centipawns } = player.choose_move(&game, rng)?;
        if config.interrupt.load(Ordering::SeqCst) {
            return Err(Error::Interrupted);
        }
        if entries.is_empty() && centipawns.unsigned_abs() > config.openings.max_score {
            return Ok(None);
        }
        adjudicator.record_score(stm, Some(centipawns));
        entries.push(Entry {
            position,
            mv: position.convert_move(mv),
            score,
            ply: 2 * (position.fullmove_number() - 1) + stm as u16,
            result: Outcome::Draw,
        });
        game.play_unchecked(mv);
    };
    for entry in &mut entries {
        entry.result = ending.outcome(entry.position.side_to_move());
    }
    Ok((!entries.is_empty()).then_some(GameRecord { entries, white_result: ending.outcome(Color::White) }))
}
