//! The command line of `nnue-cli match`.

use std::path::PathBuf;

use super::flags::{self, LimitFlags, PlayerFlags, SprtFlags};
use super::openings;
use crate::adjudication_flags::AdjudicationFlags;
use crate::engine_flags::EngineFlags;
use crate::nets::ArchitectureFlags;

/// Play games between two nets or engines, and measure the difference in Elo
///
/// Each opening is played twice, with colors swapped. All results are A's. An engine that
/// crashes or hangs loses that game. Ctrl-C prints the result so far, and --resume continues.
/// With --sprt, the exit code is 0 for passed, 4 for failed and 5 for undecided.
#[derive(clap::Args)]
#[command(mut_arg("engine", |arg| arg.required(false).required_unless_present("build")))]
#[command(after_help = "Examples:
  nnue-cli match new.nnue old.nnue --engine stockfish --games 1000 --nodes 5000
  nnue-cli match new.nnue classical --engine stockfish
  nnue-cli match runs/001 --engine stockfish --games 200
  nnue-cli match runs/001 --build 'make EVALFILE={net} EXE={exe}'
  nnue-cli match --engine ./patched --engine-b ./base --tc 10+0.1 --sprt 0,5")]
pub(crate) struct Args {
    /// A net or checkpoint; `default` for the engine as it comes; `classical` for `Use NNUE`
    /// false; or a run directory, to rank its checkpoints [default: default]
    pub(super) a: Option<PathBuf>,
    /// The opponent, in the same way; a run directory stands for its last checkpoint [default:
    /// default, or the last checkpoint if A is a run directory]
    pub(super) b: Option<PathBuf>,
    /// An even number of games [default: 1000, or 100000 with --sprt; fewer if the book is used up]
    #[arg(long, value_name = "N", value_parser = flags::parse_games)]
    pub(super) games: Option<usize>,
    /// Games that are played at once [default: the cores, divided by the option Threads]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) concurrency: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    pub(super) json: bool,
    /// Write the games to this file, each pair as it is counted
    #[arg(long, value_name = "FILE")]
    pub(super) pgn: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "pgn")]
    pub(super) overwrite: bool,
    /// Continue the match that the same command line left unfinished
    #[arg(long)]
    pub(super) resume: bool,
    #[command(flatten)]
    pub(super) architecture: ArchitectureFlags,

    #[command(flatten)]
    pub(super) engine: EngineFlags,
    #[command(flatten)]
    pub(super) players: PlayerFlags,
    #[command(flatten)]
    pub(super) limits: LimitFlags,
    #[command(flatten)]
    pub(super) openings: openings::Args,
    #[command(flatten)]
    pub(super) sprt: SprtFlags,
    #[command(flatten)]
    pub(super) adjudication: AdjudicationFlags,
}
