//! Dividing a stream of entries into games.

use crate::Entry;

/// Sorted positions without plies can all seem to be one game, which would have to be held in memory.
const MAX_GAME_LEN: usize = 1 << 14;

/// Finds the games in consecutive slices of entries. Entries are one game while the ply grows, the result fits and
/// no piece appears; without plies, the last two decide.
pub struct GameGrouper {
    has_plies: bool,
    /// The entries of the last game so far.
    pending: Vec<Entry>,
}

impl GameGrouper {
    /// `has_plies` is whether the plies of all entries are real.
    pub fn new(has_plies: bool) -> Self {
        Self { has_plies, pending: Vec::new() }
    }

    /// Takes the next entries, and gives each game that they complete to `visit`.
    pub fn add(&mut self, entries: &[Entry], mut visit: impl FnMut(&[Entry])) {
        for entry in entries {
            let follows = |earlier| entry.may_share_game(earlier, self.has_plies);
            if !self.pending.last().is_some_and(follows) || self.pending.len() == MAX_GAME_LEN {
                self.flush(&mut visit);
            }
            self.pending.push(*entry);
        }
    }

    /// Gives the last game, if there is one, to `visit`.
    pub fn flush(&mut self, mut visit: impl FnMut(&[Entry])) {
        if !self.pending.is_empty() {
            visit(&self.pending);
            self.pending.clear();
        }
    }
}
