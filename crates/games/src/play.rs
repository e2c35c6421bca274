//! One game between two engines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nnue_features::Color;
use nnue_features::cozy_chess::Move;
use nnue_uci::{Engine, ErrorKind, Limits, Score};

use crate::clock::Clocks;
use crate::{Adjudication, Adjudicator, Ending, Game, MoveError, Opening, TimeControl};

/// An engine that is ready to play, and its search limits.
pub struct Player {
    /// The engine, with its options and the [`Variant`](crate::Variant) set.
    pub engine: Engine,
    /// The limits of each move.
    pub limits: Limits,
    /// `None` if only `limits` apply.
    pub time: Option<TimeControl>,
}

/// The settings that apply to both players.
#[derive(Clone, Copy, Debug)]
pub struct GameSettings {
    /// The adjudication thresholds.
    pub adjudication: Adjudication,
    /// By how much a clock may be exceeded.
    pub time_margin: Duration,
}

/// A move, and the search information that its player reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ply {
    /// The move.
    pub mv: Move,
    /// For the mover, in the position before the move.
    pub score: Option<Score>,
    /// The depth of the score.
    pub depth: u32,
    /// How long it took, if the player had a time control.
    pub time: Option<Duration>,
}

/// A finished game.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GameRecord {
    /// The starting position.
    pub opening: Opening,
    /// The moves played from the opening.
    pub plies: Vec<Ply>,
    /// How it ended.
    pub ending: Ending,
    /// The error of the loser's engine, with [`Ending::EngineFailure`].
    pub failure: Option<String>,
}

/// White comes first. An engine that crashes or stops answering loses, and must then be replaced.
///
/// An error includes the color that caused it. `None` means that `stop` was set or an engine was interrupted.
pub(crate) fn play_game(
    players: [&mut Player; 2],
    opening: Opening,
    settings: &GameSettings,
    stop: &AtomicBool,
) -> Result<Option<GameRecord>, (Color, MoveError)> {
    let mut plies = Vec::new();
    let (ending, failure) = match play_moves(players, opening, settings, stop, &mut plies) {
        Ok(Some(ending)) => (ending, None),
        Ok(None) => return Ok(None),
        Err((color, error)) => match error.get_engine_error_kind() {
            Some(ErrorKind::Interrupted) => return Ok(None),
            Some(ErrorKind::Exited { .. } | ErrorKind::Timeout { .. }) => {
                (Ending::EngineFailure(!color), Some(error.to_string()))
            }
            _ => return Err((color, error)),
        },
    };
    Ok(Some(GameRecord { opening, plies, ending, failure }))
}

fn play_moves(
    players: [&mut Player; 2],
    opening: Opening,
    settings: &GameSettings,
    stop: &AtomicBool,
    plies: &mut Vec<Ply>,
) -> Result<Option<Ending>, (Color, MoveError)> {
    let mut game = Game::new(opening.board());
    for color in Color::ALL {
        let ready = players[color as usize].engine.new_game();
        ready.map_err(|error| (color, game.to_move_error(error)))?;
    }
    let mut adjudicator = Adjudicator::new(settings.adjudication);
    let mut clocks = Clocks::new([players[0].time, players[1].time]);
    let ending = loop {
        if let Some(ending) = game.ending().or_else(|| adjudicator.ending()) {
            break ending;
        }
        if stop.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let mover = game.board().side_to_move();
        let Player { engine, limits, .. } = &mut *players[mover as usize];
        let (time_limit, start) = (clocks.get_time(mover), Instant::now());
        let response = game.request_move(engine, *limits, time_limit);
        let time = start.elapsed();
        let (mv, search) = response.map_err(|error| (mover, error))?;
        if !clocks.deduct_time(mover, time, settings.time_margin) {
            let can_win = game.board().colors(!mover).len() > 1;
            break Ending::TimeForfeit(can_win.then_some(!mover));
        }
        adjudicator.record_score(mover, search.score.map(Score::centipawns));
        game.play_unchecked(mv);
        plies.push(Ply { mv, score: search.score, depth: search.depth, time: time_limit.map(|_| time) });
    };
    Ok(Some(ending))
}
