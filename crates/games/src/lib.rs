//! Games between UCI engines, and statistics on their results.
//!
//! [`play_match`] plays each [`Opening`] twice, with colors swapped. The pairs add up to a [`Pentanomial`], which
//! gives an [`Estimate`] of the Elo and drives an [`Sprt`]. [`Game`] ends a game by the rules and [`Adjudicator`]
//! by its scores, independently of the players.
//!
//! ```
//! use nnue_games::{EloModel, Pentanomial, Sprt};
//!
//! // The pairs in which the first player took 0, 0.5, 1, 1.5 and 2 points.
//! let pairs = Pentanomial([12, 38, 96, 69, 39]);
//! let estimate = pairs.estimate().unwrap();
//! assert_eq!((estimate.elo.round(), estimate.error().round()), (59.0, 23.0));
//!
//! let test = Sprt::new(EloModel::Normalized, [0.0, 10.0], 0.05, 0.1)?;
//! assert_eq!(test.passed(&pairs), Some(true));
//! # Ok::<(), nnue_games::BadSprt>(())
//! ```

mod adjudication;
mod balanced;
mod book;
mod clock;
mod elo;
mod game;
mod pairs;
mod pgn;
mod play;
mod schedule;
mod sprt;

pub use adjudication::{Adjudication, Adjudicator};
pub use balanced::BalancedOpenings;
pub use book::{Book, Opening, OpeningError};
pub use clock::{ParseTimeControlError, TimeControl};
pub use elo::{Estimate, Pentanomial};
pub use game::{Ending, Game, MoveError, Variant};
pub use pairs::{MatchError, Pair, RestartEngine, play_match};
pub use pgn::Pgn;
pub use play::{GameRecord, GameSettings, Player, Ply};
pub use schedule::play_in_order;
pub use sprt::{BadSprt, EloModel, Sprt};
