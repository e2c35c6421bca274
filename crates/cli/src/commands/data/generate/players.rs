//! The flags that select the player: a net or an engine.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::value_parser;
use nnue_eval::Evaluator;
use nnue_games::Variant;
use nnue_selfplay::{EnginePlayer, NetPlayer, NetPlayerConfig, Openings, Player};
use nnue_uci::Limits;

use super::scores;
use crate::engine_flags::EngineFlags;
use crate::nets::{self, ArchitectureFlags};
use crate::{failure, stop};

const DEFAULT_NODES: u64 = 5000;
const DEFAULT_THINNED_GAMES: u8 = 25;
/// A net's search prunes nothing, so a deeper one would take minutes for a game.
const MAX_NET_SEARCH_DEPTH: u32 = 6;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    group(clap::ArgGroup::new("player").args(["net", "engine"]).required(true)),
    mut_arg("engine", |arg| arg.required(false)),
    mut_arg("arch", |arg| arg.conflicts_with("engine").help_heading("Net")),
    mut_arg("config", |arg| arg.conflicts_with("engine").help_heading("Net"))
)]
pub(super) struct Args {
    /// Search to this depth [default with --net: 1]
    #[arg(long, value_name = "PLIES")]
    depth: Option<NonZeroU32>,
    /// Internal units per 100 centipawns [default: each Stockfish's own, 208 for a --net of
    /// Stockfish's kind, else 100]
    #[arg(long, value_name = "N")]
    pawn_value: Option<NonZeroU32>,

    /// The net that plays: a .nnue, a checkpoint, or a headerless net
    #[arg(long, value_name = "FILE", conflicts_with_all = ["EngineFlags", "nodes"], help_heading = "Net")]
    net: Option<PathBuf>,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// Quiet moves to search in each position, besides captures; 255 for all
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(1..), conflicts_with = "engine", help_heading = "Net")]
    candidates: u8,
    /// Moves for which there is one candidate, chosen at random
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = value_parser!(u8).range(..=100), conflicts_with = "engine", help_heading = "Net")]
    random_moves: u8,
    /// Games that start with random pieces taken off the opening [default: 25, or 0 with --book]
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100), conflicts_with = "engine", help_heading = "Net")]
    thinned_games: Option<u8>,

    #[command(flatten)]
    engine: Option<EngineFlags>,
    /// Search this many nodes [default: 5000 unless --depth is given]
    #[arg(long, value_name = "N", help_heading = "Engine")]
    nodes: Option<NonZeroU64>,
}

impl Args {
    pub(super) fn load_teacher(&self) -> Result<Option<Evaluator>> {
        let Some(path) = &self.net else {
            return Ok(None);
        };
        if self.depth.is_some_and(|depth| depth.get() > MAX_NET_SEARCH_DEPTH) {
            return Err(failure::usage(format!(
                "with --net, --depth is at most {MAX_NET_SEARCH_DEPTH}; use --engine to search deeper"
            )));
        }
        nets::load_evaluator(path, &self.architecture).map(Some)
    }

    pub(super) fn list_inputs(&self) -> Vec<PathBuf> {
        let nets = self.net.iter();
        nets.flat_map(|net| self.architecture.list_inputs(net)).collect()
    }

    pub(super) fn get_thinned_percentage(&self, has_book: bool) -> u8 {
        let uses_default = self.net.is_some() && !has_book;
        self.thinned_games.unwrap_or(if uses_default { DEFAULT_THINNED_GAMES } else { 0 })
    }

    /// `count` players, which is at least one.
    pub(super) fn start<'net>(
        &self,
        teacher: Option<&'net Evaluator>,
        count: u64,
        openings: &Openings,
    ) -> Result<Vec<Box<dyn Player + 'net>>> {
        match (teacher, &self.engine) {
            (Some(teacher), _) => Ok((0..count).map(|_| self.create_net_player(teacher)).collect()),
            (None, Some(flags)) => self.start_engines(flags, count, openings.variant()),
            (None, None) => Err(failure::usage("pass --net or --engine")),
        }
    }

    fn create_net_player<'net>(&self, teacher: &'net Evaluator) -> Box<dyn Player + 'net> {
        let default_pawn_value = teacher.network().architecture().describe_file().pawn_value;
        let config = NetPlayerConfig {
            depth: self.depth.map_or(1, NonZeroU32::get),
            candidates: self.candidates,
            random_moves: self.random_moves,
            pawn_value: self.pawn_value.map_or(default_pawn_value, NonZeroU32::get),
        };
        Box::new(NetPlayer::new(teacher, config, stop::get_flag()))
    }

    fn start_engines(&self, flags: &EngineFlags, count: u64, variant: Variant) -> Result<Vec<Box<dyn Player>>> {
        let limits = Limits {
            depth: self.depth.map(NonZeroU32::get),
            nodes: self.nodes.map(NonZeroU64::get).or(self.depth.is_none().then_some(DEFAULT_NODES)),
        };
        let mut pawn_value = None;
        let start = |_| -> Result<Box<dyn Player>> {
            let mut engine = flags.start()?;
            variant.configure_engine(&mut engine).context("the book has Chess960 positions")?;
            Ok(Box::new(EnginePlayer {
                pawn_value: *pawn_value
                    .get_or_insert_with(|| scores::select_pawn_value(engine.name(), self.pawn_value)),
                engine,
                limits,
            }))
        };
        (0..count).map(start).collect()
    }
}
