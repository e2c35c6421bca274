//! Changing decoded labels where a file departs from its decoder's conventions or the net's unit.

use std::ops::ControlFlow;

use nnue_features::Color;

use crate::sink::Sink;
use crate::{Entry, NO_SCORE, Outcome, SourceDescription, rescale_score};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Adjustment {
    negates_black_scores: bool,
    negates_black_results: bool,
    removes_results: bool,
    score_scale: f64,
}

impl Adjustment {
    const IDENTITY: Self =
        Self { negates_black_scores: false, negates_black_results: false, removes_results: false, score_scale: 1.0 };

    /// `None` if entries stay as they are decoded.
    pub(super) fn new(description: &SourceDescription, removes_results: bool, score_scale: f64) -> Option<Self> {
        let default = SourceDescription::from_format(description.format);
        let adjustment = Self {
            // Decoders without a fixed point of view are given the stated one.
            negates_black_scores: default.score_pov.is_some() && description.score_pov != default.score_pov,
            negates_black_results: description.result_pov != default.result_pov,
            removes_results,
            score_scale,
        };
        (adjustment != Self::IDENTITY).then_some(adjustment)
    }

    fn apply(&self, entry: &Entry) -> Entry {
        let mut entry = *entry;
        let is_black = entry.position.side_to_move() == Color::Black;
        if is_black && self.negates_black_scores && entry.score != NO_SCORE {
            entry.score = entry.score.saturating_neg();
        }
        entry.score = rescale_score(entry.score, self.score_scale);
        if self.removes_results {
            entry.result = Outcome::Unknown;
        } else if is_black && self.negates_black_results {
            entry.result = -entry.result;
        }
        entry
    }
}

/// Passes adjusted entries on. The sink is dynamic so that the decoders are compiled for it once.
pub(super) struct AdjustingSink<'a> {
    pub(super) adjustment: Adjustment,
    pub(super) sink: &'a mut dyn Sink,
}

impl Sink for AdjustingSink<'_> {
    fn begin_chain(&mut self, offset: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()> {
        let previous = previous.map(|entry| self.adjustment.apply(entry));
        let first = self.adjustment.apply(first);
        self.sink.begin_chain(offset, &first, previous.as_ref())
    }

    fn push(&mut self, entry: &Entry) {
        self.sink.push(&self.adjustment.apply(entry));
    }

    fn discard_chain(&mut self) {
        self.sink.discard_chain();
    }
}
