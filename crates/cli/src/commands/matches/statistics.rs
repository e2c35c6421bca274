//! The accumulated results of one match.

use std::collections::BTreeMap;

use nnue_data::Outcome;
use nnue_features::Color;
use nnue_games::{Ending, Pair, Pentanomial};
use serde::{Deserialize, Serialize};

/// All results are A's. The resume file stores this.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct MatchStatistics {
    /// Wins, draws and losses.
    pub(super) results: [u32; 3],
    pair_counts: [u32; 5],
    pub(super) endings: BTreeMap<String, u32>,
    /// A's and B's.
    pub(super) time_losses: [u32; 2],
    /// The games that A and B lost because their engine crashed or stopped answering.
    pub(super) engine_failures: [u32; 2],
    pub(super) players_differ: bool,
}

impl MatchStatistics {
    pub(super) fn add(&mut self, pair: &Pair) {
        let increment = |count: &mut u32| *count = count.saturating_add(1);
        let (outcomes, mut pairs) = (pair.outcomes(), self.pentanomial());
        pairs.add(outcomes);
        self.pair_counts = pairs.0.map(|count| count.try_into().unwrap_or(u32::MAX));
        self.players_differ |= !pair.has_identical_games();
        for color_of_a in Color::ALL {
            let outcome = outcomes[color_of_a as usize];
            let ending = pair.0[color_of_a as usize].ending;
            let loser = usize::from(outcome == Outcome::Win);
            increment(&mut self.results[(1 - outcome as i8) as usize]);
            increment(self.endings.entry(ending.to_string()).or_default());
            match ending {
                Ending::TimeForfeit(Some(_)) => increment(&mut self.time_losses[loser]),
                Ending::EngineFailure(_) => increment(&mut self.engine_failures[loser]),
                _ => {}
            }
        }
    }

    pub(super) fn pentanomial(&self) -> Pentanomial {
        Pentanomial(self.pair_counts.map(u64::from))
    }

    pub(super) fn pair_count(&self) -> usize {
        self.pentanomial().pairs() as usize
    }
}
