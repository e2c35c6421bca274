//! Checking the point of view of labels against each other and against the material on the board.
//!
//! A wrong point of view negates the labels of the entries with Black to move, and only those.

use nnue_features::Color;

use crate::{Entry, NO_SCORE, Outcome, PointOfView};

const MIN_CLEAR_SCORE: u16 = 100;
/// Two pawns, in the unit of [`Entry::simple_eval`].
const MIN_CLEAR_MATERIAL: i32 = 416;
/// Random signs exceed this in one of 400 samples.
const MIN_STANDARD_DEVIATIONS: f64 = 2.8;

/// How often two signs differ and agree.
#[derive(Clone, Copy, Default)]
struct Votes {
    differing: u32,
    agreeing: u32,
}

impl Votes {
    /// Whether the signs agree, if the majority is both large and significant.
    fn get_majority(self) -> Option<bool> {
        let count = f64::from(self.agreeing + self.differing);
        let margin = f64::from(self.agreeing.abs_diff(self.differing));
        let min_margin = (count / 2.0).max(MIN_STANDARD_DEVIATIONS * count.sqrt());
        (margin > min_margin).then_some(self.agreeing > self.differing)
    }
}

/// The votes on one pair of signs, by the side to move.
#[derive(Clone, Copy, Default)]
struct Comparison([Votes; 2]);

impl Comparison {
    /// A sign of 0 is not clear, and does not vote.
    fn add_vote(&mut self, side_to_move: Color, left_sign: i32, right_sign: i32) {
        let votes = &mut self.0[side_to_move as usize];
        votes.agreeing += u32::from(left_sign * right_sign > 0);
        votes.differing += u32::from(left_sign * right_sign < 0);
    }

    /// Whether the signs agree with Black to move, provided that they do with White to move.
    fn get_majority(self) -> Option<bool> {
        let [white, black] = self.0;
        black.get_majority().filter(|_| white.agreeing >= 2 * white.differing)
    }
}

#[derive(Default)]
pub(super) struct SignAgreement {
    score_and_result: Comparison,
    score_and_material: Comparison,
    result_and_material: Comparison,
}

impl SignAgreement {
    pub(super) fn measure(entries: &[Entry]) -> Self {
        let mut agreement = Self::default();
        for entry in entries {
            let is_clear = entry.score != NO_SCORE && entry.score.unsigned_abs() > MIN_CLEAR_SCORE;
            let score = i32::from(is_clear) * i32::from(entry.score.signum());
            let material = (entry.simple_eval() / MIN_CLEAR_MATERIAL).signum();
            let result = i32::from(entry.result == Outcome::Win) - i32::from(entry.result == Outcome::Loss);
            let side = entry.position.side_to_move();
            agreement.score_and_result.add_vote(side, score, result);
            agreement.score_and_material.add_vote(side, score, material);
            agreement.result_and_material.add_vote(side, result, material);
        }
        agreement
    }

    pub(super) fn are_results_negated(&self) -> bool {
        self.result_and_material.get_majority() == Some(false)
    }

    pub(super) fn are_scores_negated(&self) -> bool {
        self.have_scores_right_sign() == Some(false)
    }

    /// The scores' point of view, if they were decoded as having the `assumed` one.
    pub(super) fn infer_score_pov(&self, assumed: PointOfView) -> Option<PointOfView> {
        let is_right = self.have_scores_right_sign()?;
        Some(if is_right { assumed } else { assumed.opposite() })
    }

    fn have_scores_right_sign(&self) -> Option<bool> {
        let by_results = self.score_and_result.get_majority();
        let by_results = by_results.map(|agree| agree != self.are_results_negated());
        by_results.or(self.score_and_material.get_majority())
    }
}
