//! Self-play errors.

use nnue_features::Position;
use nnue_games::MoveError;

/// The reason that a game was not completed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The engine failed between games.
    #[error(transparent)]
    Engine(#[from] nnue_uci::Error),
    /// The engine failed during a search, or played an illegal move.
    #[error(transparent)]
    Move(#[from] MoveError),
    /// The engine's search reported no score.
    #[error("{engine} gave no score for {position}")]
    MissingScore {
        /// The engine's name.
        engine: String,
        /// The position that it searched.
        position: Box<Position>,
    },
    /// Each opening ended the game or exceeded the maximum score.
    #[error("{attempt_count} consecutive openings ended the game or exceeded the maximum score")]
    NoSuitableOpening {
        /// The number of openings that were tried.
        attempt_count: usize,
    },
    /// [`GameConfig::interrupt`](crate::GameConfig::interrupt) was set.
    #[error("the game was interrupted")]
    Interrupted,
}
