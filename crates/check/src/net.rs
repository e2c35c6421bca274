//! The net that an engine is compared with.

use nnue_eval::{Evaluation, Position, Reference};
use nnue_features::{Color, CustomFeatureSets, Factors, FeatureSet, Features, MissingFeatureSetError};
use nnue_format::{AnyNetwork, NetworkSpec};
use rayon::prelude::*;

/// The half-move clock at which the fifty-move rule ends a game.
pub(crate) const MAX_CLOCK: u16 = 100;

/// A net and its reference evaluator.
pub struct CheckedNet<'a> {
    pub(crate) network: &'a AnyNetwork,
    pub(crate) spec: NetworkSpec,
    pub(crate) features: Features,
    pub(crate) reference: Reference<'a>,
}

impl<'a> CheckedNet<'a> {
    /// Borrows `network`.
    ///
    /// # Errors
    ///
    /// If the net has a custom feature set.
    pub fn new(network: &'a AnyNetwork) -> Result<Self, MissingFeatureSetError> {
        let (spec, custom_sets) = (network.to_spec(), CustomFeatureSets::default());
        let features = Features::from_inputs(&spec.blocks, Factors::Off, &custom_sets)?;
        Ok(Self { network, spec, features, reference: Reference::from_any(network, &custom_sets)? })
    }

    /// The net's arithmetic.
    pub fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    /// Whether the half-move clock is an input.
    pub fn reads_clock(&self) -> bool {
        let list_rows = |clock| self.features.active(&Position::START.with_clocks(clock, 1), Color::White);
        list_rows(0) != list_rows(MAX_CLOCK - 1)
    }

    /// Evaluates `positions` on all cores.
    pub fn evaluate_all(&self, positions: &[Position]) -> Vec<Evaluation> {
        positions.par_iter().map(|position| self.reference.evaluate(position)).collect()
    }
}

/// Evaluates a changed copy of a [`CheckedNet`]'s network.
pub(crate) fn evaluate_variant(network: &AnyNetwork, positions: &[Position]) -> Vec<Evaluation> {
    CheckedNet::new(network).expect("the variant has the blocks of a checked net").evaluate_all(positions)
}
