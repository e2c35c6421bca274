//! Reading the file that `--config` names.

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use nnue_train::{
    ConfigOverrides, EngineSettings, ModelSettings, Recipe, ScaleSettings, SettingGroup, StackSettings, Stage,
};

use crate::failure;

/// Reads the recipe at `path`, taking missing keys from `base`.
pub(crate) fn load_with_base(base: Recipe, path: &Path) -> anyhow::Result<Recipe> {
    let read = || {
        let mut bytes = Vec::new();
        nnue_data::open_text(path)?.take(Recipe::MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        anyhow::ensure!((bytes.len() as u64) < Recipe::MAX_FILE_BYTES, "a recipe must be under 16 MiB");
        // A comment may be in any encoding. Elsewhere its bytes would change a name.
        let text = String::from_utf8_lossy(&bytes);
        let directory = path.parent().unwrap_or(path);
        let recipe = base.with_toml(&text, directory).map_err(failure::usage)?;
        if str::from_utf8(&bytes).is_err() && recipe.to_toml().contains(char::REPLACEMENT_CHARACTER) {
            return Err(failure::usage("a value is not valid UTF-8, and may be Latin-1; save the recipe as UTF-8"));
        }
        Ok(recipe)
    };
    read().with_context(|| path.display().to_string())
}

/// The settings that describe the net which the recipe at `path` trains, or the defaults without a recipe.
pub(crate) fn load_last_stage(path: Option<&Path>) -> anyhow::Result<Stage> {
    let Some(path) = path else {
        return Ok(Stage::default());
    };
    let stage = load_with_base(Recipe::default(), path)?.last_stage();
    stage.map_err(failure::usage).with_context(|| path.display().to_string())
}

/// As [`load_last_stage`], with the `overrides` of a command's flags.
pub(crate) fn load_overridden_stage(path: Option<&Path>, overrides: &ConfigOverrides) -> anyhow::Result<Stage> {
    let mut recipe = Recipe { stages: vec![load_last_stage(path)?], ..Recipe::default() };
    recipe.apply(overrides).map_err(failure::usage)?;
    Ok(recipe.stages.remove(0))
}

/// The groups of the settings that describe a net.
pub(crate) fn list_network_groups() -> Vec<SettingGroup> {
    vec![ModelSettings::group(), StackSettings::group(), EngineSettings::group(), ScaleSettings::group()]
}
