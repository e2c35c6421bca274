//! The bookkeeping for deferring the update of table rows that a batch does not use.
//!
//! Such a row has a zero gradient, so its update depends only on its own state and on the step's coefficients. A
//! backend records those, counts the steps that each row lacks, and replays them in order before the row is next read.
//! A replay runs the same arithmetic as a dense step, so no result depends on when it happens.

use std::mem::{Discriminant, discriminant};

use crate::update::RowRange;
use crate::{ParameterGroups, Rule, Update};

/// A row that lacks this many steps is replayed even if the batch does not use it, which bounds the history.
pub(crate) const MAX_PENDING_STEPS: u8 = 64;

/// Whether a step on `ranges` can leave rows pending. Clipping a sum reads other rows, which must be up to date.
pub(crate) fn can_defer(ranges: &[RowRange]) -> bool {
    !ranges.iter().any(RowRange::clips_sum)
}

/// The coefficients `T` of up to [`MAX_PENDING_STEPS`] of the latest steps, for each [`RowRange`].
pub(crate) struct StepHistory<T> {
    /// What all recorded steps share, and what determines the ranges. `None` if there is no step.
    settings: Option<(ParameterGroups, Discriminant<Rule>)>,
    /// `[range][step]`, oldest first.
    steps: Vec<Vec<T>>,
}

impl<T> Default for StepHistory<T> {
    fn default() -> Self {
        Self { settings: None, steps: Vec::new() }
    }
}

impl<T> StepHistory<T> {
    /// Whether `update` can follow the recorded steps. If not, all rows must be replayed and the history cleared.
    pub(crate) fn accepts(&self, update: &Update) -> bool {
        let is_same = |(groups, rule): &(_, _)| *groups == update.groups && *rule == discriminant(&update.rule);
        self.settings.as_ref().is_none_or(is_same)
    }

    /// Records `update`, given its coefficients for each range.
    pub(crate) fn push(&mut self, update: &Update, coefficients: impl ExactSizeIterator<Item = T>) {
        self.settings = Some((update.groups.clone(), discriminant(&update.rule)));
        self.steps.resize_with(coefficients.len(), Vec::new);
        for (steps, step) in self.steps.iter_mut().zip(coefficients) {
            if steps.len() == usize::from(MAX_PENDING_STEPS) {
                steps.remove(0);
            }
            steps.push(step);
        }
    }

    /// The last `pending_count` steps of the range with `range_index`, oldest first.
    #[inline(always)]
    pub(crate) fn get_pending_steps(&self, range_index: usize, pending_count: u8) -> &[T] {
        let steps = &self.steps[range_index];
        &steps[steps.len() - usize::from(pending_count)..]
    }

    /// Discards all steps, once no row lacks any.
    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}
