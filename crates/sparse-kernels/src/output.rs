//! The result of a forward pass.

use crate::Topology;

/// A position's raw outputs for the side to move, in the engine's units. Those can exceed the precision of `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Output {
    /// From the PSQT path.
    pub psqt: f64,
    /// From the dense layers.
    pub positional: f64,
}

impl Output {
    /// The evaluation in the units of the data's scores.
    pub fn score(self, topology: &Topology) -> f32 {
        (self.psqt as f32 + self.positional as f32) * topology.score_per_output()
    }
}
