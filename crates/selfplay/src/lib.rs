//! Training data from the games of a net or a UCI engine against itself.
//!
//! [`play_game`] draws a start position from [`Openings`], lets one [`Player`] move for both sides, and returns
//! each position as a scored entry. [`NetPlayer`] runs a shallow alpha-beta search with a net, and [`EnginePlayer`]
//! queries a UCI engine. All random draws of a game depend only on the seed and the game's index, so games can be
//! played on any number of threads.

mod engine_player;
mod error;
mod exchange;
mod game;
mod net_player;
mod openings;
mod piece_removal;
mod scores;
mod search;
mod statistics;

pub use engine_player::EnginePlayer;
pub use error::Error;
pub use game::{GameConfig, GameRecord, GameRng, MoveChoice, Player, play_game};
pub use net_player::{NetPlayer, NetPlayerConfig};
pub use openings::Openings;
pub use scores::compute_score;
pub use statistics::Statistics;
