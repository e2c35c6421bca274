//! What the adaptive filters remember between entries.

use serde::{Deserialize, Serialize};

use super::piece_count::{KeptHistogram, PieceHistory};

/// It holds integers only, so that any serialization restores it exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FilterState {
    /// The game positions that have reached the piece-count filter.
    pub(super) history: PieceHistory,
    /// The tree samples that have reached their piece-count filter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) tree_history: PieceHistory,
    /// The kept game positions, if a filter of tree samples needs them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) kept_games: KeptHistogram,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FilterState {
    /// Merges a task that went from `start` to `end`. Each history is that of the last task that changed it,
    /// since a task may have only games or only tree samples. The kept positions of all tasks add up.
    pub(crate) fn merge_task(&mut self, start: &Self, end: Self) {
        if end.history != start.history {
            self.history = end.history;
        }
        if end.tree_history != start.tree_history {
            self.tree_history = end.tree_history;
        }
        self.kept_games.add_difference(&start.kept_games, &end.kept_games);
    }
}
