//! Differences between the settings of two stages.

use std::fmt;

use nnue_model::Model;

use super::group::{KeyClass, SettingEntry};
use super::{Recipe, RecipeError, Stage, TargetMode};

/// A key whose value differs between two stages. It is displayed as `key old -> new`.
pub(crate) struct SettingChange {
    pub(crate) old: SettingEntry,
    new: SettingEntry,
}

impl fmt::Display for SettingChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|entry| entry.value.as_ref().map(ToString::to_string));
        write!(f, "{} {} -> {}", self.old.key, old.as_deref().unwrap_or("unset"), new.as_deref().unwrap_or("unset"))
    }
}

impl Stage {
    /// Each setting that differs in `new`.
    pub(crate) fn list_changes(&self, new: &Self) -> Vec<SettingChange> {
        let pairs = self.entries().into_iter().zip(new.entries());
        pairs.filter(|(old, new)| old != new).map(|(old, new)| SettingChange { old, new }).collect()
    }

    /// The changes to `new` that `is_reported` selects, separated by commas; `None` if there is none.
    pub(crate) fn describe_changes(&self, new: &Self, is_reported: impl Fn(&SettingChange) -> bool) -> Option<String> {
        let changes: Vec<_> = self.list_changes(new).into_iter().filter(is_reported).map(|c| c.to_string()).collect();
        (!changes.is_empty()).then(|| changes.join(", "))
    }

    /// Warnings for the settings that differ from the defaults for `model`, but that the selected optimizer,
    /// schedule or loss ignores.
    pub(crate) fn describe_unused_settings(&self, model: &Model) -> Result<Vec<String>, RecipeError> {
        let mut defaults = Self::default();
        defaults.apply_defaults_for(model)?;
        // A stage without data inherits the quick-start recipe's `gamma`, which the user did not set.
        let gamma = self.learning_rate.gamma;
        if self.data.data.is_empty() && gamma == Recipe::quick_start().stages[0].learning_rate.gamma {
            defaults.learning_rate.gamma = gamma;
        }
        let (optimizer, schedule) = (self.optimizer.optimizer_name, self.learning_rate.get_schedule());
        let find_ignoring_choice = |class: &KeyClass| match *class {
            KeyClass::ForOptimizers(optimizers) if !optimizers.contains(&optimizer) => Some(format!("{optimizer:?}")),
            KeyClass::ForSchedules(schedules) if !schedules.contains(&schedule) => {
                Some(format!("lr-schedule {schedule:?}"))
            }
            KeyClass::ForLoss(loss_name) if loss_name != self.loss.loss_name => {
                Some(format!("loss-name {:?}", self.loss.loss_name))
            }
            KeyClass::ForDualTargets if self.per_file.target_mode != Some(TargetMode::DualPf) => {
                Some("a target-mode other than dual_pf".to_owned())
            }
            _ => None,
        };
        let mut unused: Vec<(String, Vec<String>)> = Vec::new();
        for SettingChange { new, .. } in defaults.list_changes(self) {
            let Some(choice) = new.classes.iter().find_map(find_ignoring_choice) else {
                continue;
            };
            match unused.iter_mut().find(|(other, _)| *other == choice) {
                Some((_, keys)) => keys.push(new.key),
                None => unused.push((choice, vec![new.key])),
            }
        }
        let describe = |(choice, keys): (String, Vec<String>)| format!("{choice} does not use {}", keys.join(", "));
        Ok(unused.into_iter().map(|entry| describe(entry).to_lowercase()).collect())
    }
}
