//! The defaults that depend on the model.

use std::path::Path;

use nnue_data::Filters;
use nnue_format::{AnyArchitecture, Architecture, Preset};
use nnue_model::Model;
use toml::Table;

use super::entries::collect_values;
use super::group::Settings;
use super::model::has_sfnnv17_defaults;
use super::{ConfigOverrides, OptimizerName, RecipeError, Stage};

/// The pawn value of scores in centipawns.
const CENTIPAWNS: f64 = 100.0;

/// The score of a pawn in the Stockfish releases that use `architecture`. It was 208 up to Stockfish 15
/// and 361 in 15.1, near which later releases have stayed. Other engines use centipawns.
pub(crate) fn get_default_pawn_value(architecture: &AnyArchitecture) -> f64 {
    match architecture.as_stockfish().map(Architecture::preset) {
        None => CENTIPAWNS,
        Some(Some(Preset::Sfnnv1 | Preset::Sfnnv2 | Preset::Sfnnv3 | Preset::Sfnnv4)) => 208.0,
        Some(_) => 361.0,
    }
}

impl Stage {
    /// Writes `model` and its dependent defaults into the settings.
    pub(crate) fn apply_model(&mut self, model: &Model) -> Result<(), RecipeError> {
        self.apply_defaults_for(model)?;
        self.fill_model_settings(model);
        self.stacks.fill(model);
        let stockfish = model.architecture().as_stockfish();
        self.data.pawn_value.get_or_insert(get_default_pawn_value(model.architecture()));
        if self.optimizer.optimizer_name == OptimizerName::AdamW {
            self.optimizer.adamw_bias_correction.get_or_insert(stockfish.is_some());
        }
        Ok(())
    }

    pub(super) fn apply_defaults_for(&mut self, model: &Model) -> Result<(), RecipeError> {
        match model.architecture().as_stockfish() {
            // Setting `inputs` has applied them already.
            None if self.engine.inputs.is_none() => self.apply_headerless_defaults(),
            Some(architecture) if has_sfnnv17_defaults(architecture) && !self.explicit_keys.is_saved => {
                let mut defaults: Table = include_str!("sfnnv17_defaults.toml").parse()?;
                defaults.extend(collect_values(&Filters::SFNNV17));
                // Without a length, lambda has no cycle.
                defaults.retain(|key, _| key != "lambda-cycle-delta" || self.lambda.lambda_schedule_steps.is_some());
                self.apply_defaults(defaults)
            }
            _ => Ok(()),
        }
    }

    /// Marks a stage that a checkpoint has stored, whose defaults have been applied.
    pub(crate) fn mark_as_saved(&mut self) {
        self.explicit_keys.is_saved = true;
    }

    pub(super) fn apply_headerless_defaults(&mut self) -> Result<(), RecipeError> {
        self.apply_defaults(include_str!("headerless_defaults.toml").parse()?)
    }

    /// Applies those of `defaults` whose settings neither an override nor the calling code has set.
    fn apply_defaults(&mut self, mut defaults: Table) -> Result<(), RecipeError> {
        let mut set_entries: Vec<_> = Self::default().list_changes(self).into_iter().map(|change| change.old).collect();
        // Code that turns both filters off, as `Filters::NONE` does, has chosen all of them.
        if !(self.filters.filtered || self.filters.wld_filtered || self.is_explicit("filtered")) {
            set_entries.extend(self.filters.entries());
        }
        defaults.retain(|key, _| !self.is_explicit(key) && set_entries.iter().all(|entry| entry.key != key));
        ConfigOverrides::new(defaults, Path::new(""))?.set(self.setting_groups_mut()).map(drop)
    }

    /// Gives the keys that checkpoint format 1 lacks the values with which its runs were trained.
    pub(crate) fn apply_version_1_defaults(&mut self) {
        self.data.pawn_value.get_or_insert(CENTIPAWNS);
        if self.optimizer.optimizer_name == OptimizerName::AdamW {
            self.optimizer.adamw_bias_correction.get_or_insert(false);
        }
    }

    /// Where the recipe leaves them unset, keeps the score unit with which `earlier` trained and,
    /// if `keeps_optimizer`, its AdamW variant.
    pub(crate) fn inherit_from(&mut self, earlier: &Self, keeps_optimizer: bool) {
        self.data.pawn_value = self.data.pawn_value.or(earlier.data.pawn_value);
        if keeps_optimizer && self.optimizer.optimizer_name == OptimizerName::AdamW {
            let correction = &mut self.optimizer.adamw_bias_correction;
            *correction = correction.or(earlier.optimizer.adamw_bias_correction);
        }
    }
}
