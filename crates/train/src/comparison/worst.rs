//! The positions with the highest losses, in memory that depends only on their number.

use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::Position;

use super::report::WorstPosition;

/// Among equal losses, the positions that were added first are kept.
pub(super) struct WorstPositions {
    max_count: usize,
    /// Their evaluations are not filled in yet.
    candidates: Vec<WorstPosition>,
    threshold: f32,
}

impl WorstPositions {
    pub(super) fn new(max_count: usize) -> Self {
        let threshold = if max_count == 0 { f32::INFINITY } else { f32::NEG_INFINITY };
        Self { max_count, candidates: Vec::new(), threshold }
    }

    /// Only a position with a higher loss than this can still be among the worst.
    pub(super) fn threshold(&self) -> f32 {
        self.threshold
    }

    pub(super) fn add(&mut self, position: WorstPosition) {
        if position.loss > self.threshold {
            self.candidates.push(position);
            if self.candidates.len() / 2 >= self.max_count {
                self.sort_and_truncate();
                self.threshold = self.candidates[self.max_count - 1].loss;
            }
        }
    }

    fn sort_and_truncate(&mut self) {
        self.candidates.sort_by(|left, right| right.loss.total_cmp(&left.loss));
        self.candidates.truncate(self.max_count);
    }

    /// The worst positions, with their evaluations by `nets`.
    pub(super) fn finish(mut self, nets: &[Evaluator]) -> Vec<WorstPosition> {
        self.sort_and_truncate();
        for net in nets {
            let mut stack = AccumulatorStack::new(net, &Position::START);
            for candidate in &mut self.candidates {
                stack.reset(&candidate.entry.position);
                candidate.evaluations.push(stack.evaluate().value);
            }
        }
        self.candidates
    }
}
