//! A UCI chess engine as a child process.
//!
//! Every wait has a timeout, and an engine that exits or stops responding gives an [`Error`] that names it. Moves
//! are text, and are not checked. [`Engine::evaluate`] parses the output of the `eval` command, and [`Release`] has
//! the units in which each Stockfish release prints it. [`Engine::load_net`] gives an engine a net file, and
//! [`BuildCommand`] compiles an engine that embeds one.
//!
//! ```
//! use std::{process::Command, time::Duration};
//! use nnue_uci::{Engine, Limits, Score};
//!
//! # #[cfg(unix)] {
//! let mut command = Command::new("sh"); // or Command::new("stockfish")
//! command.args(["-c", "while read -r word rest; do case $word in
//!     uci) echo uciok;;
//!     go) echo info depth 8 score cp 31; echo bestmove e7e5;;
//! esac; done"]);
//!
//! let mut engine = Engine::start(command, Duration::from_secs(10))?;
//! let start = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";
//! let search = engine.search(start, &["e2e4"], Limits { depth: Some(8), nodes: None })?;
//! assert_eq!((&*search.best_move, search.score), ("e7e5", Some(Score::Centipawns(31))));
//! # }
//! # Ok::<(), nnue_uci::Error>(())
//! ```

mod build_command;
mod engine;
mod error;
mod eval_pattern;
mod evaluation;
mod net;
mod option;
mod process;
mod process_group;
mod search;
mod shell;
mod stockfish;

pub use build_command::{BuildCommand, BuildError};
pub use engine::{CHESS960_OPTION, Engine};
pub use error::{Error, ErrorKind};
pub use eval_pattern::{EvalPattern, ParseEvalPatternError};
pub use evaluation::{EvalOutput, EvalUnits};
pub use net::{NetSlot, USE_NNUE_OPTION};
pub use search::{Limits, Score, Search, Time};
pub use stockfish::{PawnValue, Release, SmallNetRule};
