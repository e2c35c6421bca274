//! A match: pairs of games, several at a time.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use nnue_data::Outcome;
use nnue_features::Color;
use nnue_uci::{Engine, ErrorKind};

use crate::play::play_game;
use crate::{Ending, Game, GameRecord, GameSettings, MoveError, Opening, Player, play_in_order};

/// Two games from one opening. The first player is White in the first, and Black in the second.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair(pub [GameRecord; 2]);

impl Pair {
    /// The first player's results.
    pub fn outcomes(&self) -> [Outcome; 2] {
        Color::ALL.map(|color| self.0[color as usize].ending.outcome(color))
    }

    /// Whether swapping the players changed no move and no score.
    pub fn has_identical_games(&self) -> bool {
        let plies = |game: usize| self.0[game].plies.iter().map(|ply| (ply.mv, ply.score));
        plies(0).eq(plies(1))
    }
}

/// An illegal move, or an engine that cannot be restarted. Either ends a match.
#[derive(Debug, thiserror::Error)]
#[error("in game {game}")]
pub struct MatchError {
    /// The game's number, from 1.
    pub game: usize,
    /// 0 for the first player, 1 for the second.
    pub player: usize,
    /// The cause.
    #[source]
    pub cause: MoveError,
}

/// Starts a new engine for the first player (0) or the second (1), with the same configuration.
pub type RestartEngine<'a> = dyn Fn(usize) -> Result<Engine, nnue_uci::Error> + Sync + 'a;

/// Plays a pair from each opening, on all `workers` in parallel. Each has the first player and the second.
/// `openings` come with the index of their pair, which errors report.
///
/// `consume` receives the pairs in the order of their openings, and may end the match. So the result does not
/// depend on the number of workers, and a sequential test is not biased toward short games. The match also ends
/// once the engines are [interrupted](Engine::start_interruptible).
///
/// An engine that crashes or stops answering loses that game, and `restart` replaces it.
///
/// # Errors
///
/// If an engine plays an illegal move, or cannot be restarted.
pub fn play_match<B>(
    workers: Vec<[Player; 2]>,
    openings: impl Iterator<Item = (usize, Opening)> + Send,
    settings: &GameSettings,
    restart: &RestartEngine<'_>,
    consume: impl FnMut(Pair) -> ControlFlow<B>,
) -> Result<ControlFlow<B>, MatchError> {
    play_in_order(workers, openings, |worker, job, stop| play_pair(worker, job, settings, restart, stop), consume)
}

fn play_pair(
    worker: &mut [Player; 2],
    (pair_index, opening): (usize, Opening),
    settings: &GameSettings,
    restart: &RestartEngine<'_>,
    stop: &AtomicBool,
) -> Result<Option<Pair>, MatchError> {
    let mut play = |game_index: usize| {
        let to_error = |(color, cause): (Color, MoveError)| MatchError {
            game: 2 * pair_index + game_index + 1,
            player: color as usize ^ game_index,
            cause,
        };
        let mut players = worker.each_mut();
        players.rotate_left(game_index);
        let record = play_game(players, opening, settings, stop).map_err(to_error)?;
        if let Some(Ending::EngineFailure(winner)) = record.as_ref().map(|record| record.ending) {
            let loser = !winner as usize ^ game_index;
            worker[loser].engine = match restart(loser) {
                Ok(engine) => engine,
                Err(error) if matches!(error.kind, ErrorKind::Interrupted) => return Ok(None),
                Err(error) => {
                    let cause = Game::new(opening.board()).to_move_error(error);
                    return Err(to_error((!winner, cause)));
                }
            };
        }
        Ok(record)
    };
    let Some(as_white) = play(0)? else {
        return Ok(None);
    };
    Ok(play(1)?.map(|as_black| Pair([as_white, as_black])))
}
