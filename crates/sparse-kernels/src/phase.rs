//! The parts of a training step, for profiling.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A part of a training step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Ordering the batch's positions and features.
    #[default]
    Sort,
    /// Summing the rows of the feature transformer.
    Forward,
    /// The dense layers and the loss, in both directions.
    Dense,
    /// The feature transformer's gradient.
    Backward,
    /// The weight update. The CPU backend fuses it into [`Self::Backward`].
    Optimizer,
}

impl Phase {
    /// All phases, in the order of a step.
    pub const ALL: [Self; 5] = [Self::Sort, Self::Forward, Self::Dense, Self::Backward, Self::Optimizer];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sort => "sort",
            Self::Forward => "forward",
            Self::Dense => "dense",
            Self::Backward => "backward",
            Self::Optimizer => "optimizer",
        }
    }
}

/// How long the phases of one step took.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PhaseTimes(BTreeMap<Phase, Duration>);

impl PhaseTimes {
    /// `None` for a phase that the backend does not time separately.
    pub fn get(&self, phase: Phase) -> Option<Duration> {
        self.0.get(&phase).copied()
    }

    pub(crate) fn add(&mut self, phase: Phase, time: Duration) {
        *self.0.entry(phase).or_default() += time;
    }

    /// Adds the time since `start`, and moves `start` to now.
    pub(crate) fn add_lap(&mut self, phase: Phase, start: &mut Instant) {
        let previous = std::mem::replace(start, Instant::now());
        self.add(phase, *start - previous);
    }
}
