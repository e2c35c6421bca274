//! The flags that select openings.

use std::path::PathBuf;

use anyhow::Result;
use nnue_games::{Book, Opening};
use nnue_selfplay::Openings;

use crate::fens;

#[derive(clap::Args)]
#[group(id = "openings")]
#[command(next_help_heading = "Openings")]
pub(super) struct Args {
    /// Start from the positions of a FEN or EPD list, or the ends of the games of a PGN [default: the start position]
    #[arg(long, value_name = "FILE")]
    pub(super) book: Option<PathBuf>,
    /// Begin with this many random plies or, half of the time, one more; 0 for none
    #[arg(long, value_name = "N", default_value_t = 8)]
    random_plies: u8,
    /// Choose another opening if one side is ahead by more than this
    #[arg(long, value_name = "CENTIPAWNS", default_value_t = 400)]
    max_opening_score: u32,
}

impl Args {
    pub(super) fn load_openings(&self, seed: u64) -> Result<Openings> {
        let book = match &self.book {
            Some(path) => fens::read_book(path, seed)?,
            None => Book::new(vec![Opening::START], seed).expect("it has an opening"),
        };
        Ok(Openings { book, random_plies: self.random_plies, max_score: self.max_opening_score })
    }
}
