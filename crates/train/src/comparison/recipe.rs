//! The settings that decide a comparison's positions and targets.

use std::path::PathBuf;

use nnue_format::AnyArchitecture;
use nnue_model::Model;

use crate::checkpoint::InitialVersion;
use crate::recipe::resolve_path;
use crate::{
    Checkpoint, ConfigOverrides, DataSettings, Error, LambdaSettings, LossSettings, PerFileSettings, RecipeError,
    SettingGroup, Stage, TeacherSettings, ValidationData, ValidationSettings,
};

/// The data, filters, loss and lambda of a [`ValidationSet`](crate::ValidationSet).
#[derive(Clone)]
pub struct ValidationRecipe {
    /// Its lambda is constant.
    pub(super) stage: Stage,
    pub(super) model: Model,
    pub(super) initial_version: InitialVersion,
    /// `None` for as many as the stage's own validation has.
    max_position_count: Option<u64>,
    pub(super) warnings: Vec<String>,
    /// `None` unless the settings are a checkpoint's.
    saved_run: Option<SavedRun>,
}

/// What a checkpoint's run has trained with.
#[derive(Clone)]
struct SavedRun {
    stage: Stage,
    teacher_fingerprint: Option<u32>,
}

impl ValidationRecipe {
    /// The validation of the run that wrote `checkpoint`, with the lambda of its last step.
    ///
    /// # Errors
    ///
    /// If `checkpoint` holds weights alone, or its recipe is damaged.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let (recipe, state) = checkpoint.training()?;
        let (stage, model) = (recipe.stages[state.stage].clone(), nnue_model::Source::model(checkpoint).clone());
        let saved_run = Some(SavedRun { stage: stage.clone(), teacher_fingerprint: state.teacher });
        Ok(Self { saved_run, ..Self::create(stage, model, state.steps, state.initial_version) })
    }

    /// The validation at the end of `stage`, with the defaults of `architecture` for all that it leaves unset.
    ///
    /// # Errors
    ///
    /// If `architecture` is invalid, or names a feature set that `stage` lacks.
    pub fn from_stage(mut stage: Stage, architecture: AnyArchitecture) -> Result<Self, Error> {
        let model = Model::unfactorized(architecture, stage.own_sets.clone(), Default::default())?;
        stage.apply_model(&model)?;
        let step_count = stage.total_steps();
        Ok(Self::create(stage, model, step_count, InitialVersion::V2))
    }

    fn create(mut stage: Stage, model: Model, step_count: u64, initial_version: InitialVersion) -> Self {
        let lambda = stage.compute_lambda(step_count.saturating_sub(1)).clamp(0.0, 1.0);
        stage.lambda = LambdaSettings { lambda, ..LambdaSettings::default() };
        Self { stage, model, initial_version, max_position_count: None, warnings: Vec::new(), saved_run: None }
    }

    /// Validates on all of `paths`, which are as [`Dataset::open`](nnue_data::Dataset::open) takes them, instead of
    /// on the stage's validation data. A later override of `validation-split` selects games of these files.
    #[must_use]
    pub fn with_data(mut self, paths: Vec<PathBuf>) -> Self {
        // As in a recipe, `file-settings` match the full path. An invalid path fails when it is opened.
        let to_absolute = |path: PathBuf| resolve_path(&path, "".as_ref()).unwrap_or(path);
        (self.stage.data.data, self.stage.data.format) = (paths.into_iter().map(to_absolute).collect(), None);
        self.stage.validation = ValidationSettings::default();
        self.with_limit(u64::MAX)
    }

    /// Reads at most `max_position_count` positions: those that a run with this `validation-size` reads.
    #[must_use]
    pub fn with_limit(self, max_position_count: u64) -> Self {
        Self { max_position_count: Some(max_position_count), ..self }
    }

    /// The settings, other than the filters, that affect a comparison.
    pub fn list_setting_groups() -> Vec<SettingGroup> {
        let select = |mut group: SettingGroup, is_selected: fn(&str) -> bool| {
            group.settings.retain(|setting| is_selected(&setting.key));
            group
        };
        vec![
            select(SettingGroup { title: "Data", ..DataSettings::group() }, |key| {
                matches!(key, "format" | "pawn-value")
            }),
            select(ValidationSettings::group(), |key| key == "validation-split"),
            select(LambdaSettings::group(), |key| matches!(key, "lambda" | "wdl")),
            select(LossSettings::group(), |key| !matches!(key, "activation-penalty" | "sparsity-penalty")),
            PerFileSettings::group(),
            TeacherSettings::group(),
        ]
    }

    /// Changes settings by their recipe keys.
    ///
    /// # Errors
    ///
    /// If a value is invalid, or settings conflict.
    pub fn with_overrides(mut self, overrides: &ConfigOverrides) -> Result<Self, RecipeError> {
        let earlier_warnings = self.stage.describe_unused_settings(&self.model)?;
        overrides.apply_overrides(&mut self.stage)?;
        let warnings = self.stage.describe_unused_settings(&self.model)?;
        self.warnings.extend(warnings.into_iter().filter(|warning| !earlier_warnings.contains(warning)));
        Ok(self)
    }

    /// The settings.
    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Whether it names any data to validate on.
    pub fn has_data(&self) -> bool {
        !self.get_paths().is_empty() && self.get_max_position_count() > 0
    }

    /// Warnings if the run has trained on the positions, or with another teacher than that of `teacher_fingerprint`.
    pub(super) fn compare_with_saved_run(&self, teacher_fingerprint: Option<u32>) -> Vec<String> {
        let Some(SavedRun { stage: saved, teacher_fingerprint: saved_fingerprint }) = &self.saved_run else {
            return Vec::new();
        };
        let mut warnings = Vec::new();
        let split = self.stage.validation.validation_split;
        let is_held_out = split > 0.0 && split <= saved.validation.validation_split;
        if !is_held_out && self.get_paths().iter().any(|path| saved.data.data.contains(path)) {
            warnings.push("the run has trained on these files, so its loss partly measures memorization".to_owned());
        }
        let teacher = self.stage.teacher.teacher.as_ref().filter(|&path| Some(path) == saved.teacher.teacher.as_ref());
        if let Some(path) = teacher
            && teacher_fingerprint.zip(*saved_fingerprint).is_some_and(|(current, saved)| current != saved)
        {
            warnings.push(format!("the teacher {} has changed since the run trained on it", path.display()));
        }
        warnings
    }

    pub(super) fn get_paths(&self) -> &[PathBuf] {
        match self.stage.validation_data() {
            ValidationData::Files => &self.stage.validation.validation_datasets,
            ValidationData::HeldOut | ValidationData::Training => &self.stage.data.data,
        }
    }

    pub(super) fn get_max_position_count(&self) -> u64 {
        self.max_position_count.unwrap_or(self.stage.get_max_validation_positions())
    }
}
