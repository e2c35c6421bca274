//! Testing a hypothesis against the engine's values.

use nnue_eval::{Evaluation, NetInputs, Position};
use rayon::prelude::*;

use crate::{CheckedNet, Comparison, ComparisonResult, Scaling};

/// With fewer positions, a pattern may be a coincidence.
pub(super) const MIN_POSITIONS: usize = 20;
/// With fewer mismatches, any hypothesis may resolve them by chance.
const MIN_MISMATCHES: usize = 4;
/// A hypothesis is tried on these first.
const SCREENED_POSITIONS: usize = Scaling::MIN_POSITIONS;
/// A hypothesis may leave one in this many mismatches unresolved.
const MISMATCHES_PER_UNRESOLVED: usize = 5;

pub(super) struct Experiment<'a> {
    pub(super) net: &'a CheckedNet<'a>,
    pub(super) comparison: &'a Comparison<'a>,
    /// The result for the correct net.
    pub(super) result: &'a ComparisonResult,
}

/// A hypothesis that resolves nearly all mismatches.
pub(super) struct Finding {
    mismatch_count: usize,
    text: String,
}

impl Experiment<'_> {
    /// Accepts `description` if `result` has few of the mismatches left.
    pub(super) fn accept_result(&self, description: &str, result: &ComparisonResult) -> Option<Finding> {
        let (mismatch_count, original_count, total) =
            (result.mismatch_count(), self.result.mismatch_count(), result.pairs.len());
        let is_resolved =
            original_count >= MIN_MISMATCHES && MISMATCHES_PER_UNRESOLVED * mismatch_count <= original_count;
        (is_resolved && total >= MIN_POSITIONS).then(|| Finding {
            mismatch_count,
            text: format!("{description}. With that, {} of {total} positions agree", total - mismatch_count),
        })
    }

    /// Tests the hypothesis that the engine evaluates as `evaluate_all` does.
    pub(super) fn test_evaluator(
        &self,
        description: &str,
        evaluate_all: impl Fn(&[Position]) -> Vec<Evaluation>,
    ) -> Option<Finding> {
        let positions = self.comparison.positions();
        let (screened, remaining) = positions.split_at(positions.len().min(SCREENED_POSITIONS));
        let mut evaluations = evaluate_all(screened);
        let screening = self.comparison.compare(&evaluations);
        if 3 * screening.mismatch_count() > screening.pairs.len() {
            return None;
        }
        evaluations.extend(evaluate_all(remaining));
        self.accept_result(description, &self.comparison.compare(&evaluations))
    }

    /// Tests the hypothesis that the engine's inputs are the correct ones after `change`.
    pub(super) fn test_inputs(
        &self,
        description: &str,
        change: impl Fn(&Position, &mut NetInputs) + Sync,
    ) -> Option<Finding> {
        self.test_evaluator(description, |positions| {
            positions
                .par_iter()
                .map(|position| self.evaluate_changed(position, |inputs| change(position, inputs)))
                .collect()
        })
    }

    pub(super) fn evaluate_changed(&self, position: &Position, change: impl FnOnce(&mut NetInputs)) -> Evaluation {
        let mut inputs = self.net.reference.compute_inputs(position);
        change(&mut inputs);
        self.net.reference.evaluate_inputs(&inputs)
    }
}

/// The text of the first finding with the fewest mismatches. It stops at one that has none.
pub(super) fn select_best(findings: impl IntoIterator<Item = Option<Finding>>) -> Option<String> {
    let mut best: Option<Finding> = None;
    for finding in findings.into_iter().flatten() {
        if finding.mismatch_count == 0 {
            return Some(finding.text);
        }
        best = best.into_iter().chain([finding]).min_by_key(|finding| finding.mismatch_count);
    }
    best.map(|finding| finding.text)
}
