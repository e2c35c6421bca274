//! Choosing moves with a UCI engine.

use nnue_features::Position;
use nnue_games::Game;
use nnue_uci::{Engine, Limits, PawnValue};

use crate::game::{GameRng, MoveChoice, Player};
use crate::{Error, scores};

/// A player that queries a UCI engine for each move.
pub struct EnginePlayer {
    /// The running engine.
    pub engine: Engine,
    /// The limits of each search.
    pub limits: Limits,
    /// The engine's internal units per 100 centipawns.
    pub pawn_value: PawnValue,
}

impl Player for EnginePlayer {
    fn new_game(&mut self) -> Result<(), Error> {
        Ok(self.engine.new_game()?)
    }

    fn choose_move(&mut self, game: &Game, _: &mut GameRng) -> Result<MoveChoice, Error> {
        let (mv, search) = game.request_move(&mut self.engine, self.limits, None)?;
        let position = Position::from(game.board());
        let Some(score) = search.score else {
            return Err(Error::MissingScore { engine: self.engine.name().to_owned(), position: Box::new(position) });
        };
        Ok(MoveChoice {
            mv,
            score: scores::to_internal_units(score, self.pawn_value.compute_units(&position)),
            centipawns: score.centipawns(),
        })
    }
}
