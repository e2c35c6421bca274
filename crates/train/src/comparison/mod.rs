//! The losses of several nets on the same positions and targets, outside a run.
//!
//! The nets are evaluated in integers, in the order of the games: that is faster than a backend's forward pass, and
//! it keeps each game's positions together for the confidence intervals.

mod chunk;
mod recipe;
mod report;
mod set;
mod sums;
mod worst;

pub use self::recipe::ValidationRecipe;
pub use self::report::{Comparison, LossDifference, LossEstimate, NetLosses, ScaleDrift, WorstPosition};
pub use self::set::ValidationSet;
