//! Statistics of the generated games.

use std::collections::HashSet;

use nnue_features::Position;

use crate::game::GameRecord;

const MAX_TRACKED_OPENINGS: usize = 100_000;

/// Totals over a series of games.
#[derive(Default)]
pub struct Statistics {
    /// The number of games.
    pub games: u64,
    /// The number of entries in those games.
    pub positions: u64,
    /// Black's wins, draws and White's wins.
    pub results: [u64; 3],
    /// The number of games that repeat an earlier opening.
    pub repeats: u64,
    /// The first distinct openings, up to [`MAX_TRACKED_OPENINGS`].
    openings: HashSet<Position>,
}

impl Statistics {
    /// Adds `game` to the totals.
    pub fn add(&mut self, game: &GameRecord) {
        let opening = game.entries[0].position;
        self.repeats += u64::from(self.openings.contains(&opening));
        if self.openings.len() < MAX_TRACKED_OPENINGS {
            self.openings.insert(opening);
        }
        self.games += 1;
        self.positions += game.entries.len() as u64;
        self.results[(game.white_result as i8 + 1) as usize] += 1;
    }
}
