//! Opening selection.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use nnue_games::{BalancedOpenings, Game, Opening, Variant};
use sha2::{Digest, Sha256};

use crate::progress::print_diagnostic;
use crate::{fens, nets};

#[derive(clap::Args)]
#[group(id = "openings")]
#[command(next_help_heading = "Openings")]
pub(super) struct Args {
    /// Start from the positions of a FEN or EPD list, or the ends of the games of a PGN [default: built-in balanced lines]
    #[arg(long, value_name = "FILE", alias = "openings")]
    pub(super) book: Option<PathBuf>,
    /// Play Chess960; a book whose castling needs it implies this
    #[arg(long)]
    chess960: bool,
    /// Decides the openings and their order
    #[arg(long, value_name = "N", default_value_t = 42)]
    pub(super) seed: u64,
}

pub(super) struct Openings {
    /// `None` for the built-in lines.
    book: Option<Vec<Opening>>,
    pub(super) variant: Variant,
    seed: u64,
}

impl Openings {
    pub(super) fn load(args: &Args) -> Result<Self> {
        let mut openings = Self { book: None, variant: Variant::Standard, seed: args.seed };
        if let Some(path) = &args.book {
            let (book, name) = (fens::read_book(path, args.seed)?, path.display());
            let mut playable = book.openings().to_vec();
            playable.retain(|opening| Game::new(opening.board()).ending().is_none());
            ensure!(!playable.is_empty(), "in every position of {name} the game is over");
            if let finished_count @ 1.. = book.openings().len() - playable.len() {
                print_diagnostic(format_args!("{name}: skipping {finished_count} positions in which the game is over"));
            }
            (openings.book, openings.variant) = (Some(playable), book.variant());
        }
        if args.chess960 {
            openings.variant = Variant::Chess960;
        }
        Ok(openings)
    }

    /// The number of openings before they repeat.
    pub(super) fn distinct_count(&self) -> usize {
        self.book.as_ref().map_or(usize::MAX, Vec::len)
    }

    /// The SHA-256 of the book's positions in their order; `None` for the built-in lines.
    pub(super) fn compute_digest(&self) -> Option<String> {
        let mut hasher = Sha256::new();
        for opening in self.book.as_ref()? {
            hasher.update(opening.position().to_string());
        }
        Some(nets::format_hex(&hasher.finalize()))
    }

    /// An infinite, deterministic sequence.
    pub(super) fn iter(&self) -> Box<dyn Iterator<Item = Opening> + Send + '_> {
        match &self.book {
            Some(book) => Box::new(book.iter().copied().cycle()),
            None => Box::new(BalancedOpenings::new(self.variant, self.seed)),
        }
    }
}
