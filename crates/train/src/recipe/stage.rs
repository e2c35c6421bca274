//! All settings of one stage.

use std::collections::BTreeSet;

use nnue_data::Filters;
use nnue_features::CustomFeatureSets;

use super::group::{SettingEntry, Settings};
use super::{
    DataSettings, EngineSettings, LambdaSettings, LearningRateSettings, LossSettings, ModelSettings, OptimizerSettings,
    ParameterSettings, PerFileSettings, QuantizationSettings, RecipeError, SavingSettings, ScaleSettings, SettingGroup,
    StackSettings, StartSettings, TeacherSettings, ValidationSettings,
};

/// Weights are clipped to about 2 in magnitude.
const MAX_LEARNING_RATE: f64 = 1.0;

/// The keys that overrides have set. They are ignored when stages are compared.
#[derive(Clone, Debug, Default)]
pub(super) struct ExplicitKeys {
    pub(super) keys: BTreeSet<String>,
    /// The stage is a checkpoint's, so a key that it lacks is newer and must keep its neutral default.
    pub(super) is_saved: bool,
}

impl ExplicitKeys {
    pub(super) fn contains(&self, key: &str) -> bool {
        self.keys.contains(key)
    }
}

impl PartialEq for ExplicitKeys {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Declares [`Stage`], and lists its setting groups in the order of the help and of a written recipe.
macro_rules! stage {
    ($($field:ident: $type:ident,)*) => {
        /// The settings of one phase of training.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Stage {
            $(#[doc = concat!("See [`", stringify!($type), "`].")] pub $field: $type,)*
            /// Which positions are dropped, in validation too.
            pub filters: Filters,
            /// Feature sets that `inputs` may name besides the built-in ones.
            pub own_sets: CustomFeatureSets,
            pub(super) explicit_keys: ExplicitKeys,
        }

        impl Stage {
            /// Every setting but the filters, described.
            pub fn groups() -> Vec<SettingGroup> {
                vec![$($type::group()),*]
            }

            pub(super) fn setting_groups_mut(&mut self) -> Vec<&mut dyn Settings> {
                vec![$(&mut self.$field,)* &mut self.filters]
            }

            pub(super) fn entries(&self) -> Vec<SettingEntry> {
                [$(self.$field.entries(),)* self.filters.entries()].concat()
            }
        }
    };
}

stage! {
    data: DataSettings,
    start: StartSettings,
    teacher: TeacherSettings,
    model: ModelSettings,
    stacks: StackSettings,
    engine: EngineSettings,
    quantization: QuantizationSettings,
    learning_rate: LearningRateSettings,
    validation: ValidationSettings,
    saving: SavingSettings,
    optimizer: OptimizerSettings,
    parameters: ParameterSettings,
    lambda: LambdaSettings,
    loss: LossSettings,
    per_file: PerFileSettings,
    scales: ScaleSettings,
}

impl Stage {
    pub(crate) fn validate(&self) -> Result<(), RecipeError> {
        let require = |condition: bool, rule| condition.then_some(()).ok_or(RecipeError::Conflict(rule));
        let (validation, lambda) = (&self.validation, &self.lambda);
        require(
            validation.validation_datasets.is_empty() || validation.validation_split == 0.0,
            "give validation-datasets or validation-split, not both",
        )?;
        require(
            lambda.lambda_schedule_steps.is_some() || lambda.lambda_cycle_delta == 0.0,
            "lambda-cycle-delta needs lambda-schedule-steps, the length of the cycle",
        )?;
        self.teacher.validate()?;
        self.validate_learning_rate()?;
        Ok(self.filters.validate()?)
    }

    /// A schedule is highest at its first rate or at its last.
    fn validate_learning_rate(&self) -> Result<(), RecipeError> {
        let last_rate =
            self.compute_learning_rate(self.data.max_epochs.saturating_sub(1), self.total_steps().saturating_sub(1));
        let rates = [("lr", self.learning_rate.lr), ("the last step's lr, by gamma or final-lr,", last_rate)];
        match rates.into_iter().find(|&(_, rate)| rate > MAX_LEARNING_RATE) {
            None => Ok(()),
            Some((key, rate)) => Err(RecipeError::Value {
                key: key.to_owned(),
                actual: format!("{rate:e}"),
                problem: format!(
                    "expected at most {MAX_LEARNING_RATE}, since a step moves each weight by about that much; a typical value is 1e-3"
                ),
            }),
        }
    }

    /// Whether an override has set `key`.
    pub(crate) fn is_explicit(&self, key: &str) -> bool {
        self.explicit_keys.contains(key)
    }
}
