//! The report's sections for the analyses of `nnue-eval`. Field names are JSON keys.

use nnue_eval::{AccumulatorBounds, ActivationSummary, DeadNeurons, ProductBounds};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct AccumulatorSection {
    pub(super) limits: [i32; 2],
    pub(super) pieces: [i32; 2],
    pub(super) all_features: [i32; 2],
    pub(super) columns_at_risk: usize,
    pub(super) overflow_possible: bool,
}

impl From<AccumulatorBounds> for AccumulatorSection {
    fn from(source: AccumulatorBounds) -> Self {
        let AccumulatorBounds { limits, pieces, all_features, columns_at_risk, overflow_possible } = source;
        Self { limits, pieces, all_features, columns_at_risk, overflow_possible }
    }
}

#[derive(Serialize)]
pub(super) struct ProductSection {
    pub(super) range: [i64; 2],
    pub(super) weights_at_risk: usize,
    pub(super) overflow_possible: bool,
}

impl From<ProductBounds> for ProductSection {
    fn from(source: ProductBounds) -> Self {
        let ProductBounds { range, weights_at_risk, overflow_possible } = source;
        Self { range, weights_at_risk, overflow_possible }
    }
}

#[derive(Serialize)]
pub(super) struct ActivitySection {
    pub(super) positions: u64,
    pub(super) zero_share: f64,
    pub(super) zero_group_share: f64,
    pub(super) layers: Vec<LayerSection>,
}

impl From<ActivationSummary> for ActivitySection {
    fn from(source: ActivationSummary) -> Self {
        Self {
            positions: source.positions,
            zero_share: source.zero_fraction,
            zero_group_share: source.zero_group_fraction,
            layers: source.layers.into_iter().map(LayerSection::from).collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct LayerSection {
    pub(super) name: &'static str,
    pub(super) dead: usize,
    pub(super) neurons: usize,
}

impl From<DeadNeurons> for LayerSection {
    fn from(source: DeadNeurons) -> Self {
        let DeadNeurons { name, dead, neurons } = source;
        Self { name, dead, neurons }
    }
}
