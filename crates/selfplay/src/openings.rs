//! Opening selection.

use nnue_features::cozy_chess::Board;
use nnue_games::{Book, Variant};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// The start positions of games: those of a book, followed by random moves.
pub struct Openings {
    /// The positions before the random moves.
    pub book: Book,
    /// The number of random plies. Unless it is 0, half of the games have one more.
    pub random_plies: u8,
    /// An opening is rejected if its absolute score, in centipawns, exceeds this.
    pub max_score: u32,
}

impl Openings {
    /// The variant of the book.
    pub fn variant(&self) -> Variant {
        self.book.variant()
    }

    /// Starts from the book's position at `index`, so that none repeats before all are used, or else from a
    /// random one. The game may already be over there.
    pub(crate) fn choose(&self, index: Option<u64>, rng: &mut impl Rng) -> Board {
        let book = self.book.openings();
        let random_opening = book.choose(rng).expect("a book is never empty");
        let start = index.and_then(|index| book.get(index as usize)).unwrap_or(random_opening);
        let mut board = start.board();
        let extra_ply = self.random_plies > 0 && rng.random();
        for _ in 0..u32::from(self.random_plies) + u32::from(extra_ply) {
            let mut moves = Vec::new();
            board.generate_moves(|piece_moves| {
                moves.extend(piece_moves);
                false
            });
            if let Some(&mv) = moves.choose(rng) {
                board.play_unchecked(mv);
            }
        }
        board
    }
}
