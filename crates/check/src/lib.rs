//! Compares an engine's evaluations with a net's, and diagnoses the differences.
//!
//! A [`CheckedNet`] computes the expected values of some positions, such as those of [`generate_positions`]. A
//! [`Comparison`] holds what the engine printed for them. Where the two differ, [`diagnose`] evaluates the net again
//! with each common mistake, and names the one that reproduces the engine's values.

mod comparison;
mod diagnosis;
mod net;
mod positions;
mod releases;
mod scaling;
mod transformer_scale;

pub use comparison::{Comparison, ComparisonError, ComparisonResult, Conventions, ValuePair};
pub use diagnosis::diagnose;
pub use net::CheckedNet;
pub use positions::{generate_positions, normalize_position};
pub use releases::{NetHeader, describe_compatible_releases, explain_rejection, format_engines, format_releases};
pub use scaling::Scaling;
pub use transformer_scale::{ScaleTest, compute_transformer_norm};
