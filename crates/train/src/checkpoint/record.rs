//! The metadata that describes a checkpoint's model.

use nnue_features::{Color, CustomFeatureSets, Factors, FeatureSet, Position};
use nnue_format::AnyArchitecture;
use nnue_format::headerless::{self, Inputs};
use nnue_model::{Model, StackFactors};
use nnue_quant::WeightRange;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct ModelRecord {
    #[serde(flatten)]
    network: NetworkRecord,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stack_factors: Vec<Vec<usize>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
#[allow(clippy::large_enum_variant, reason = "a checkpoint has one")]
enum NetworkRecord {
    Stockfish {
        architecture: String,
        features: String,
        weight_range: WeightRange,
    },
    Headerless {
        architecture: headerless::Architecture,
        factoriser: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        hierarchical_factors: bool,
        own_sets: Vec<RecordedSet>,
        weight_range: WeightRange,
    },
}

/// The stored description of a custom feature set: enough to export, but without its code. It has no
/// active rows, by which a plan detects and rejects it.
#[derive(Serialize, Deserialize)]
struct RecordedSet {
    name: String,
    rows: u32,
    virtual_rows: u32,
    /// By real row; empty without virtual rows.
    factors: Vec<Vec<u32>>,
}

impl RecordedSet {
    fn check_factors(&self) -> Result<(), String> {
        let Self { name, virtual_rows, .. } = self;
        match self.factors.iter().flatten().find(|&factor| factor >= virtual_rows) {
            Some(factor) => Err(format!("feature set {name} has factor {factor}, expected below {virtual_rows}")),
            None => Ok(()),
        }
    }
}

impl FeatureSet for RecordedSet {
    fn dimensions(&self) -> usize {
        self.rows as usize
    }

    fn max_active(&self) -> usize {
        0
    }

    fn write_active(&self, _: &Position, _: Color, _: &mut [u32]) -> usize {
        0
    }

    fn virtual_rows(&self) -> usize {
        self.virtual_rows as usize
    }

    fn factors(&self, row: u32) -> Vec<u32> {
        self.factors.get(row as usize).cloned().unwrap_or_default()
    }
}

impl ModelRecord {
    pub(super) fn from_model(model: &Model) -> Self {
        Self { network: NetworkRecord::from_model(model), stack_factors: model.stack_factors().0.clone() }
    }

    pub(super) fn into_model(self) -> Result<Model, Box<dyn std::error::Error>> {
        Ok(self.network.into_model()?.with_stack_factors(StackFactors(self.stack_factors))?)
    }
}

impl NetworkRecord {
    fn from_model(model: &Model) -> Self {
        let weight_range = model.range();
        let record = |inputs: &Inputs| {
            let Inputs::Custom { name, rows } = inputs else {
                return None;
            };
            let (set, rows) = (model.own_sets().get(name)?, *rows as u32);
            let factored = (0..rows).filter(|_| set.virtual_rows() > 0);
            Some(RecordedSet {
                name: name.clone(),
                rows,
                virtual_rows: set.virtual_rows() as u32,
                factors: factored.map(|row| set.factors(row)).collect(),
            })
        };
        match model.architecture() {
            AnyArchitecture::Stockfish(architecture) => {
                Self::Stockfish { architecture: architecture.notation(), features: model.feature_names(), weight_range }
            }
            AnyArchitecture::Headerless(architecture) => Self::Headerless {
                own_sets: architecture.inputs.iter().filter_map(record).collect(),
                architecture: architecture.clone(),
                factoriser: model.factors() != Factors::Off,
                hierarchical_factors: model.factors() == Factors::Hierarchical,
                weight_range,
            },
        }
    }

    fn into_model(self) -> Result<Model, Box<dyn std::error::Error>> {
        Ok(match self {
            Self::Stockfish { architecture, features, weight_range } => {
                Model::new(architecture.parse()?, features.parse()?, weight_range)?
            }
            Self::Headerless { architecture, factoriser, hierarchical_factors, own_sets, weight_range } => {
                own_sets.iter().try_for_each(RecordedSet::check_factors)?;
                let add = |sets: CustomFeatureSets, set: RecordedSet| sets.with(&set.name.clone(), set);
                let own_sets = own_sets.into_iter().fold(CustomFeatureSets::default(), add);
                let factors = match (factoriser, hierarchical_factors) {
                    (false, _) => Factors::Off,
                    (true, false) => Factors::On,
                    (true, true) => Factors::Hierarchical,
                };
                Model::headerless(architecture, factors, own_sets, weight_range)?
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_stored_form_of_a_custom_feature_set() {
        let inputs: Inputs = serde_json::from_str(r#"{"Own": {"name": "pawns", "rows": 96}}"#).unwrap();
        assert_eq!(inputs, Inputs::Custom { name: "pawns".to_owned(), rows: 96 });
    }

    #[test]
    fn a_factor_beyond_the_virtual_rows_is_rejected() {
        let set = RecordedSet { name: "files".into(), rows: 2, virtual_rows: 1, factors: vec![vec![0], vec![1]] };
        let record = NetworkRecord::Headerless {
            architecture: headerless::Architecture::simple(8),
            factoriser: true,
            hierarchical_factors: false,
            own_sets: vec![set],
            weight_range: WeightRange::default(),
        };
        let error = record.into_model().map(drop).unwrap_err();
        assert_eq!(error.to_string(), "feature set files has factor 1, expected below 1");
    }
}
