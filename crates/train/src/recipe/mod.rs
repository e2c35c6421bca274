//! Recipes: what to train, as plain data.

mod changes;
mod defaults;
mod engine;
mod engine_inputs;
mod engine_settings;
mod entries;
mod error;
mod files;
mod group;
mod identity;
mod integer_head;
mod model;
mod overrides;
mod parameters;
mod resolve;
mod settings;
mod stacks;
mod stage;
mod tensors;
mod value;

use std::path::Path;

use nnue_features::{CustomFeatureSets, FeatureSet};
use toml::{Table, Value as Toml};

pub(crate) use self::defaults::get_default_pawn_value;
pub use self::engine_settings::{EngineSettings, HiddenActivation};
pub use self::error::RecipeError;
pub use self::files::{FileLossSettings, FileRule, PerFileSettings, TargetMode};
pub(crate) use self::group::KeyClass;
pub use self::group::{Setting, SettingGroup};
pub use self::integer_head::IntegerHeadSettings;
pub use self::model::{ModelSettings, QuantizationSettings, ScaleSettings};
pub use self::overrides::ConfigOverrides;
pub use self::parameters::{AnchorScope, ParameterRule, ParameterSettings};
pub use self::settings::{
    DataSettings, LambdaSettings, LearningRateSettings, LossSettings, OptimizerSettings, SavingSettings,
    SessionSettings, StartSettings, TeacherSettings, ValidationSettings,
};
pub use self::stacks::StackSettings;
pub(crate) use self::stacks::{format_stack_table, get_default_stack_factors};
pub use self::stage::Stage;
pub use self::tensors::TensorChanges;
pub(crate) use self::value::resolve_path;
pub use self::value::{
    DecayShape, LearningRateSchedule, LossName, OptimizerName, SettingKind, StartFrom, parse_integer, path_to_toml,
};

use self::group::SettingEntry;

/// One or more stages, each of which starts where the one before ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The stages.
    pub stages: Vec<Stage>,
    /// How this process runs them.
    pub session: SessionSettings,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { stages: vec![Stage::default()], session: SessionSettings::default() }
    }
}

impl Recipe {
    /// The limit on the size of a recipe's file.
    pub const MAX_FILE_BYTES: u64 = 16 << 20;

    /// A recipe that suits a small sample and takes under a minute.
    pub fn quick_start() -> Self {
        let recipe = Self::default().with_toml(include_str!("quick_start.toml"), Path::new(""));
        recipe.expect("the built-in recipe is valid")
    }

    /// Applies a TOML recipe on top of this one. Its paths are relative to `directory`.
    ///
    /// Keys at the top hold for every stage. If there are `[[stage]]` tables, they replace the stages,
    /// and each overrides the top-level keys.
    ///
    /// # Errors
    ///
    /// If `text` is not TOML, or has an unknown key, an invalid value or conflicting settings.
    pub fn with_toml(mut self, text: &str, directory: &Path) -> Result<Self, RecipeError> {
        let mut top: Table = text.parse()?;
        let stages = top.remove("stage");
        self.apply(&ConfigOverrides::new(top, directory)?)?;
        let Some(stages) = stages else {
            return Ok(self);
        };
        let tables = stages
            .try_into()
            .ok()
            .filter(|tables: &Vec<Table>| !tables.is_empty())
            .ok_or(RecipeError::Conflict("write each stage under [[stage]]"))?;
        let shared = self.stages.first().cloned().unwrap_or_default();
        let stage = |table| {
            let (overrides, mut stage) = (ConfigOverrides::new(table, directory)?, shared.clone());
            if overrides.set(vec![&mut SessionSettings::default()])? > 0 {
                return Err(RecipeError::Conflict(
                    "max-time, threads and num-workers belong above the first [[stage]]",
                ));
            }
            overrides.apply_overrides(&mut stage)?;
            Ok(stage)
        };
        let count = tables.len();
        self.stages = tables
            .into_iter()
            .enumerate()
            .map(|(index, table)| stage(table).map_err(|error| error.in_stage(index, count)))
            .collect::<Result<_, _>>()?;
        Ok(self)
    }

    /// Lets `inputs` name a feature set of your own.
    pub fn with_feature_set(mut self, name: &str, set: impl FeatureSet + 'static) -> Self {
        let added = CustomFeatureSets::default().with(name, set);
        for stage in &mut self.stages {
            stage.own_sets = added.clone().with_fallbacks(&stage.own_sets);
        }
        self
    }

    /// Applies `overrides` to every stage.
    ///
    /// # Errors
    ///
    /// If a value is invalid, or settings conflict.
    pub fn apply(&mut self, overrides: &ConfigOverrides) -> Result<(), RecipeError> {
        overrides.set(vec![&mut self.session])?;
        self.stages.iter_mut().try_for_each(|stage| overrides.apply_overrides(stage))
    }

    /// The last stage, with the headerless net that it may inherit made explicit.
    ///
    /// # Errors
    ///
    /// If the recipe has no stage, or the model of an earlier stage is invalid.
    pub fn last_stage(mut self) -> Result<Stage, RecipeError> {
        let first = self.stages.iter().position(|stage| stage.engine.inputs.is_some());
        let mut last = self.stages.pop().ok_or(RecipeError::Conflict("a recipe needs a stage"))?;
        let mut model = None;
        for stage in first.map_or(&[][..], |first| &self.stages[first..]) {
            model = Some(match &model {
                Some(earlier) => stage.resolve_grown_model(earlier)?,
                None => stage.resolve_model(None)?,
            });
        }
        if let Some(model) = model.filter(|_| last.engine.inputs.is_none()) {
            last.fill_model_settings(&model);
            last.stacks.fill(&model);
        }
        Ok(last)
    }

    /// The steps before the stage at `index` that its own counter does not include.
    pub(crate) fn count_earlier_steps(&self, index: usize) -> u64 {
        self.stages[..=index]
            .windows(2)
            .filter(|pair| pair[1].start.start_from != StartFrom::Checkpoint)
            .fold(0, |sum, pair| pair[0].total_steps().saturating_add(sum))
    }

    /// Every setting of the stages, as [`with_toml`](Self::with_toml) reads them.
    pub fn to_toml(&self) -> String {
        let stages: Vec<_> = self.stages.iter().map(Stage::entries).collect();
        let is_shared: Vec<bool> = (0..stages.first().map_or(0, Vec::len))
            .map(|index| stages.iter().all(|stage| stage[index] == stages[0][index]))
            .collect();
        let table = |entries: &Vec<SettingEntry>, at_top: bool| -> Table {
            entries
                .iter()
                .cloned()
                .enumerate()
                .filter(|&(index, _)| is_shared[index] == at_top)
                .filter_map(|(_, entry)| Some((entry.key, entry.value?)))
                .collect()
        };
        let mut top = stages.first().map_or_else(Table::new, |stage| table(stage, true));
        if stages.len() > 1 {
            let tables = stages.iter().map(|stage| table(stage, false).into());
            top.insert("stage".to_owned(), Toml::Array(tables.collect()));
        }
        top.to_string()
    }
}
