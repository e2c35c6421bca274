//! A net prepared for fast evaluation.

use std::borrow::Cow;

use nnue_features::{CustomFeatureSets, Factors, Features, MissingFeatureSetError};
use nnue_format::{AnyNetwork, Network, NetworkSpec, Part, Values, Weights, headerless};

use crate::SimdLevel;
use crate::accumulator::FeatureBlock;
use crate::head::Head;

/// A net and its precomputed data. It is immutable, so threads share it by reference, each with its
/// own [`AccumulatorStack`](crate::AccumulatorStack).
pub struct Evaluator {
    network: AnyNetwork,
    pub(crate) spec: NetworkSpec,
    pub(crate) features: Features,
    pub(crate) head: Head,
    pub(crate) level: SimdLevel,
}

impl Evaluator {
    /// Prepares a net for the best instructions that this CPU has. The large tables are not copied.
    pub fn new(network: Network) -> Self {
        let features = Features::new(&network.architecture().blocks, Factors::Off);
        Self::with_features(network.into(), features)
    }

    /// Prepares a net of another engine. `custom_sets` must have every custom feature set that it names.
    ///
    /// # Errors
    ///
    /// Returns an error if `custom_sets` lacks a feature set that the net names.
    pub fn headerless(
        network: headerless::Network,
        custom_sets: &CustomFeatureSets,
    ) -> Result<Self, MissingFeatureSetError> {
        Self::from_any(network.into(), custom_sets)
    }

    /// Prepares a net of either family.
    ///
    /// # Errors
    ///
    /// Returns an error if `custom_sets` lacks a feature set that the net names.
    pub fn from_any(network: AnyNetwork, custom_sets: &CustomFeatureSets) -> Result<Self, MissingFeatureSetError> {
        let features = Features::from_inputs(&network.to_spec().blocks, Factors::Off, custom_sets)?;
        Ok(Self::with_features(network, features))
    }

    fn with_features(network: AnyNetwork, features: Features) -> Self {
        let spec = network.to_spec();
        let network = network.into_compute_types();
        Self { head: Head::new(&spec, &network), network, spec, features, level: SimdLevel::best() }
    }

    pub(crate) fn transformer_bias(&self) -> &[i16] {
        match self.network.values(Part::TransformerBias) {
            Values::I16(Cow::Borrowed(bias)) => bias,
            _ => unreachable!("the net is in its compute types"),
        }
    }

    pub(crate) fn feature_blocks(&self) -> impl Iterator<Item = FeatureBlock<'_>> {
        let psqt_buckets = self.spec.psqt_buckets();
        self.features.feature_sets().enumerate().map(move |(block, set)| {
            let weights = match self.network.values(Part::Table(block)) {
                Values::I8(Cow::Borrowed(weights)) => Weights::I8(weights),
                Values::I16(Cow::Borrowed(weights)) => Weights::I16(weights),
                _ => unreachable!("the net is in its compute types"),
            };
            let psqt = match (psqt_buckets > 0).then(|| self.network.values(Part::Psqt(block))) {
                None => &[],
                Some(Values::I32(Cow::Borrowed(values))) => values,
                Some(_) => unreachable!("the net is in its compute types"),
            };
            FeatureBlock { set, weights, psqt, psqt_buckets }
        })
    }

    /// Sets the SIMD level. Every level gives the same integers.
    pub fn with_simd_level(self, level: SimdLevel) -> Self {
        Self { level, ..self }
    }

    /// The net's arithmetic.
    pub fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    /// The net, in its [compute types](AnyNetwork::into_compute_types).
    pub fn network(&self) -> &AnyNetwork {
        &self.network
    }

    /// Consumes the evaluator and returns [its net](Self::network).
    pub fn into_network(self) -> AnyNetwork {
        self.network
    }

    /// The SIMD level in use.
    pub fn level(&self) -> SimdLevel {
        self.level
    }
}
