//! The flags that configure each player, limit their searches and set up a test.

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nnue_games::{EloModel, Sprt, TimeControl};
use nnue_uci::{BuildCommand, Limits};

use crate::engine_flags::parse_option;
use crate::failure;

const DEFAULT_NODES: u64 = 5000;
const MAX_GAMES: usize = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    A,
    B,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub(super) struct PlayerFlags {
    /// Compile an engine for each net with this shell command, in which {net} is the net's file and {exe} the executable to write
    #[arg(long, value_name = "COMMAND", conflicts_with = "net_option")]
    pub(super) build: Option<BuildCommand>,
    /// Another program for B
    #[arg(long, value_name = "PATH")]
    pub(super) engine_b: Option<PathBuf>,
    /// An argument for that program; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, requires = "engine_b")]
    pub(super) engine_arg_b: Vec<OsString>,
    /// Set a UCI option for A alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_option)]
    pub(super) option_a: Vec<(String, String)>,
    /// Set a UCI option for B alone; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_option)]
    pub(super) option_b: Vec<(String, String)>,
    /// The option that takes a net's file [default: EvalFile, or EvalFileSmall for L1 128]
    #[arg(long, value_name = "NAME")]
    pub(super) net_option: Option<String>,
    /// Play without testing that the engine has really loaded each net
    #[arg(long)]
    pub(super) no_check: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits of a search")]
pub(super) struct LimitFlags {
    /// Nodes for each move [default: 5000 if there is no other limit]
    #[arg(long, value_name = "N")]
    nodes: Option<NonZeroU64>,
    /// Depth for each move
    #[arg(long, value_name = "PLIES")]
    depth: Option<NonZeroU32>,
    /// Milliseconds for each move
    #[arg(long, value_name = "MS", conflicts_with = "tc")]
    movetime: Option<NonZeroU32>,
    /// A clock, in seconds: 60, 10+0.1 or 40/60+0.5
    #[arg(long, value_name = "[MOVES/]TIME[+INC]")]
    tc: Option<TimeControl>,
    /// As --nodes, for B. With any such flag, the four above are A's alone
    #[arg(long, value_name = "N")]
    nodes_b: Option<NonZeroU64>,
    /// As --depth, for B
    #[arg(long, value_name = "PLIES")]
    depth_b: Option<NonZeroU32>,
    /// As --movetime, for B
    #[arg(long, value_name = "MS", conflicts_with = "tc_b")]
    movetime_b: Option<NonZeroU32>,
    /// As --tc, for B
    #[arg(long, value_name = "[MOVES/]TIME[+INC]")]
    tc_b: Option<TimeControl>,
    /// Milliseconds by which a clock may be overdrawn before the game is lost
    #[arg(long, value_name = "MS", default_value_t = 100)]
    pub(super) time_margin: u64,
}

impl LimitFlags {
    pub(super) fn get_limits(&self, side: Side) -> (Limits, Option<TimeControl>) {
        let limits_b = (self.nodes_b, self.depth_b, self.movetime_b, self.tc_b);
        let (nodes, depth, movetime, clock) = match (side, limits_b) {
            (Side::A, _) | (_, (None, None, None, None)) => (self.nodes, self.depth, self.movetime, self.tc),
            _ => limits_b,
        };
        let per_move = movetime.map(|millis| Duration::from_millis(millis.get().into()));
        let time = clock.or(per_move.map(TimeControl::PerMove));
        let default = (depth.is_none() && time.is_none()).then_some(DEFAULT_NODES);
        let limits = Limits { depth: depth.map(NonZeroU32::get), nodes: nodes.map(NonZeroU64::get).or(default) };
        (limits, time)
    }

    /// Such as `5000 nodes`.
    pub(super) fn describe(&self, side: Side) -> String {
        let (Limits { depth, nodes }, time) = self.get_limits(side);
        let parts = [
            nodes.map(|nodes| format!("{nodes} nodes")),
            depth.map(|depth| format!("depth {depth}")),
            time.map(|time| format!("time {time}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sequential test")]
pub(super) struct SprtFlags {
    /// Stop as soon as the games show that A leads by ELO0, or by ELO1
    #[arg(long, value_name = "ELO0,ELO1", value_parser = parse_bounds, allow_hyphen_values = true)]
    sprt: Option<[f64; 2]>,
    /// The bounds are logistic Elo, not normalized
    #[arg(long, requires = "sprt")]
    logistic: bool,
    /// The chance of passing if A leads by ELO0
    #[arg(long, value_name = "P", default_value_t = 0.05, requires = "sprt")]
    alpha: f64,
    /// The chance of failing if A leads by ELO1
    #[arg(long, value_name = "P", default_value_t = 0.05, requires = "sprt")]
    beta: f64,
}

impl SprtFlags {
    pub(super) fn to_sprt(&self) -> Result<Option<Sprt>> {
        let model = match self.logistic {
            true => EloModel::Logistic,
            false => EloModel::Normalized,
        };
        let sprt = self.sprt.map(|bounds| Sprt::new(model, bounds, self.alpha, self.beta));
        sprt.transpose().map_err(failure::usage)
    }
}

fn parse_bounds(text: &str) -> Result<[f64; 2], &'static str> {
    let parse = || {
        let (low, high) = text.trim_matches(['[', ']']).split_once(',')?;
        Some([low.trim().parse().ok()?, high.trim().parse().ok()?])
    };
    parse().ok_or("expected two numbers, as in 0,5")
}

pub(super) fn parse_games(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(games @ 2..=MAX_GAMES) if games.is_multiple_of(2) => Ok(games),
        _ => Err(format!("games are played in pairs, so expected an even number from 2 to {MAX_GAMES}")),
    }
}
