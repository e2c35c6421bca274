//! The positions that are compared.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nnue_check::{generate_positions, normalize_position};
use nnue_features::Position;
use nnue_features::cozy_chess::Board;

use crate::fens::FenReader;

#[derive(clap::Args)]
#[group(id = "position-source")]
#[command(next_help_heading = "Positions")]
pub(super) struct Args {
    /// Take the positions from this file, one FEN or EPD a line [default: from random games]
    #[arg(long, value_name = "FILE")]
    fens: Option<PathBuf>,
    /// The most positions to compare, up to a million
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    positions: u32,
    /// Decides the random games
    #[arg(long, value_name = "N", default_value_t = 42)]
    seed: u64,
}

impl Args {
    /// Returns at least one position, and a description of their origin.
    pub(super) fn load_positions(&self, keeps_clock: bool) -> Result<(Vec<Position>, String)> {
        let count = self.positions as usize;
        if let Some(path) = &self.fens {
            return read_positions(path, count, keeps_clock);
        }
        Ok((
            generate_positions(count, self.seed, keeps_clock),
            format!("{count} from random games, seed {}", self.seed),
        ))
    }
}

fn read_positions(path: &Path, max_count: usize, keeps_clock: bool) -> Result<(Vec<Position>, String)> {
    let (mut reader, mut positions, mut skipped) = (FenReader::open(path)?, Vec::new(), 0u64);
    while positions.len() < max_count
        && let Some(line) = reader.next_batch(1)?.pop()
    {
        // Stockfish does not evaluate a position in check, and may crash on an illegal one.
        match normalize_position(line.parse()?, keeps_clock) {
            position if position.in_check() || Board::try_from(&position).is_err() => skipped += 1,
            position => positions.push(position),
        }
    }
    let path = path.display();
    ensure!(!positions.is_empty(), "{path}: expected legal positions that are not in check, found none");
    let origin = format!("{} from {path}; {skipped} skipped as in check or illegal", positions.len());
    Ok((positions, origin))
}
