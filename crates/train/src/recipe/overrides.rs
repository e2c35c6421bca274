//! A table of settings, from a file or from flags, that overrides those of a stage.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nnue_data::Filters;
use toml::{Table, Value as Toml};

use super::group::{SettingEntry, Settings, to_key};
use super::value::Value;
use super::{LearningRateSchedule, RecipeError, SessionSettings, Stage};

/// Disables every filter, before any other key of the same table is applied.
const NO_FILTERS: &str = "no-filters";

/// Flags that say where a run happens, not what it does.
const FLAGS_ONLY: [&str; 8] =
    ["out", "default-root-dir", "device", "gpus", "accelerator", "config", "resume", "resume-from-checkpoint"];

/// Some settings, by key. Values may be text, as flags give them.
#[derive(Clone, Debug, Default)]
pub struct ConfigOverrides {
    values: Table,
    directory: PathBuf,
}

impl ConfigOverrides {
    /// Other names of settings, most from nnue-pytorch, and what they stand for.
    pub const ALIASES: &[(&str, &str)] = &[
        ("input-clipping-interval", "table-clipping-interval"),
        ("fake-quant-warmup-steps", "qat-warmup-steps"),
        ("ls-keys", "stack-keys"),
        ("ls-factors", "stack-factors"),
        ("ls-remap-table", "stack-table"),
        ("ls-remap-data", "stack-table-data"),
        ("ls-remap-min", "stack-table-min"),
        ("ft-hier-factors", "hierarchical-factors"),
        ("nnz-sparse-penalty", "sparsity-penalty"),
        ("epochs", "max-epochs"),
        ("learning-rate", "lr"),
        ("output-buckets", "layer-stacks"),
        ("datasets", "data"),
        ("validation-data", "validation-datasets"),
        ("smart-fen-skipping", "filtered"),
        ("wld-fen-skipping", "wld-filtered"),
    ];

    /// Checks the keys, in which `-` and `_` are interchangeable. Paths are relative to `directory`.
    ///
    /// # Errors
    ///
    /// If a key is unknown or repeated, or a `no-` key has a value that is not a Boolean.
    pub fn new(table: Table, directory: &Path) -> Result<Self, RecipeError> {
        static KNOWN_KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
            let entries = [Stage::default().entries(), SessionSettings::default().entries()];
            let keys = entries.into_iter().flatten().map(|entry| entry.key);
            keys.chain([NO_FILTERS.to_owned()]).collect()
        });
        let known_keys = &*KNOWN_KEYS;
        let find = |name: &str| {
            let alias = Self::ALIASES.iter().find(|(alias, _)| *alias == name);
            let name = alias.map_or(name, |(_, key)| key);
            known_keys.iter().find(|key| *key == name).cloned()
        };
        let mut values = Table::new();
        for (written, value) in table {
            let name = to_key(&written).to_ascii_lowercase();
            let (key, value) = match (find(&name), name.strip_prefix("no-").and_then(find)) {
                (Some(key), _) => (key, value),
                (None, Some(key)) => (key, Toml::Boolean(!parse_bool(&name, &value)?)),
                (None, None) => return Err(to_unknown_key_error(written, &name, &value, known_keys)),
            };
            if values.insert(key.clone(), value).is_some() {
                return Err(RecipeError::DuplicateKey(key));
            }
        }
        let directory = directory.to_owned();
        Ok(Self { values, directory })
    }

    /// Whether it sets `key`.
    pub fn contains_key(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Applies the overrides to `stage`, and resets earlier keys that would conflict with them.
    pub(crate) fn apply_overrides(&self, stage: &mut Stage) -> Result<(), RecipeError> {
        if self.contains_key("inputs") && stage.engine.inputs.is_none() {
            (stage.model.arch, stage.model.features) = (None, None);
            stage.apply_headerless_defaults()?;
        }
        stage.explicit_keys.keys.extend(self.values.keys().cloned());
        if self.contains_key("gamma") || self.contains_key("lr-step-epochs") {
            stage.learning_rate.lr_schedule = LearningRateSchedule::Step;
            stage.explicit_keys.keys.insert("lr-schedule".to_owned());
        }
        let schedule = self.values.get("lr-schedule").map(|value| LearningRateSchedule::read(value, &self.directory));
        if schedule.is_some_and(|schedule| !schedule.is_ok_and(LearningRateSchedule::is_cyclic)) {
            stage.learning_rate.one_cycle_steps = 0;
        }
        if self.disables_filters()? {
            stage.filters = Filters::NONE;
            stage.explicit_keys.keys.extend(stage.filters.entries().into_iter().map(|entry| entry.key));
        }
        if self.contains_key("lambda") || self.contains_key("wdl") {
            (stage.lambda.start_lambda, stage.lambda.end_lambda) = (None, None);
        }
        if self.contains_key("validation-datasets") {
            stage.validation.validation_split = 0.0;
        }
        if self.contains_key("validation-split") {
            stage.validation.validation_datasets.clear();
        }
        self.set(stage.setting_groups_mut())?;
        self.convert_wdl_to_lambda(stage)?;
        // A conflict within one table stays, so that it is reported.
        match (self.contains_key("arch"), self.contains_key("features")) {
            (true, false) if stage.model.arch_and_features_conflict() => stage.model.features = None,
            (false, true) if stage.model.arch_and_features_conflict() => stage.model.arch = None,
            _ => {}
        }
        Ok(())
    }

    fn disables_filters(&self) -> Result<bool, RecipeError> {
        self.values.get(NO_FILTERS).map_or(Ok(false), |value| parse_bool(NO_FILTERS, value))
    }

    fn convert_wdl_to_lambda(&self, stage: &mut Stage) -> Result<(), RecipeError> {
        for prefix in ["", "start-", "end-"] {
            if self.contains_key(&format!("{prefix}wdl")) && self.contains_key(&format!("{prefix}lambda")) {
                return Err(RecipeError::Conflict("wdl is 1 - lambda; give only one of them"));
            }
        }
        let settings = &mut stage.lambda;
        let lambda = |wdl: &mut Option<f64>| wdl.take().map(|wdl| 1.0 - wdl);
        settings.lambda = lambda(&mut settings.wdl).unwrap_or(settings.lambda);
        settings.start_lambda = lambda(&mut settings.start_wdl).or(settings.start_lambda);
        settings.end_lambda = lambda(&mut settings.end_wdl).or(settings.end_lambda);
        Ok(())
    }

    /// Sets the keys that `groups` have, and returns how many.
    pub(super) fn set(&self, groups: Vec<&mut dyn Settings>) -> Result<usize, RecipeError> {
        let mut count = 0;
        for group in groups {
            // Listing a group's keys is slow, and a stage of a long recipe sets few.
            if count == self.values.len() {
                break;
            }
            for SettingEntry { key, .. } in group.entries() {
                if let Some(value) = self.values.get(&key) {
                    group.set(&key, value, &self.directory).map_err(to_value_error(&key, value))?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }
}

fn parse_bool(key: &str, value: &Toml) -> Result<bool, RecipeError> {
    bool::read(value, Path::new("")).map_err(to_value_error(key, value))
}

fn to_value_error(key: &str, value: &Toml) -> impl FnOnce(String) -> RecipeError {
    move |problem| RecipeError::Value {
        key: key.to_owned(),
        actual: value.as_str().map_or_else(|| value.to_string(), Into::into),
        problem,
    }
}

fn to_unknown_key_error(key: String, name: &str, value: &Toml, known_keys: &[String]) -> RecipeError {
    let similarity = |known_key: &&str| strsim::jaro_winkler(name, known_key);
    let closest = known_keys
        .iter()
        .map(String::as_str)
        .chain(["stage"])
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
        .filter(|closest| similarity(closest) > 0.8);
    let suggestion = match closest {
        _ if FLAGS_ONLY.contains(&name) => format!("give --{name} on the command line"),
        _ if value.is_table() => "keys stand at the top of a recipe, or under [[stage]]".to_owned(),
        Some(closest) => format!("did you mean `{closest}`?"),
        None => "keys are named like the flags in `nnue-cli train --help`".to_owned(),
    };
    RecipeError::UnknownKey { key, suggestion }
}
