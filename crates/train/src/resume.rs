//! Resuming a run with its saved recipe.

use nnue_data::Dataset;

use crate::recipe::KeyClass;
use crate::{Checkpoint, Error, Plan, Recipe, RecipeError, Stage};

impl Plan {
    /// As [`new`](Self::new), but `recipe` must equal `saved`, apart from `max-epochs`, the saving
    /// settings and added stages. The data files must be unchanged too.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), or if the recipe or the data differs from the saved run's.
    pub fn resume_unchanged(
        saved: &Recipe,
        recipe: Recipe,
        resumed: Option<Checkpoint>,
        sample: Option<Dataset>,
    ) -> Result<Self, Error> {
        let (saved_count, stage_count) = (saved.stages.len(), recipe.stages.len());
        if stage_count < saved_count {
            return Err(RecipeError::RecipeChanged(format!("stages {saved_count} -> {stage_count}")).into());
        }
        let mut requested = recipe.stages.clone();
        let plan = Self::new(recipe, resumed, sample)?;
        // Make the defaults explicit, as in the saved recipe.
        let finished = plan.stages[0].index;
        for (stage, saved) in requested.iter_mut().zip(&saved.stages).take(finished) {
            stage.inherit_from(saved, true);
            stage.apply_model(&saved.resolve_model(None)?)?;
        }
        requested[finished..].clone_from_slice(&plan.recipe.stages[finished..]);

        let conflicts = |(index, (saved, requested)): (usize, (&Stage, &Stage))| {
            let changes = saved.describe_changes(requested, |change| {
                let has_class = |class| change.old.classes.contains(&class);
                let is_missing = change.old.is_unset() && !saved.is_explicit(&change.old.key);
                !(has_class(KeyClass::MutableOnResume) || has_class(KeyClass::SinceFormat2) && is_missing)
            });
            Some(RecipeError::RecipeChanged(changes?).in_stage(index, stage_count))
        };
        let conflict = saved.stages.iter().zip(&requested).enumerate().find_map(conflicts);
        conflict.map_or(Ok(()), Err)?;
        if let Some(resumed) = &plan.resumed
            && resumed.state.epochs < plan.stages[0].stage.data.max_epochs
            && resumed.state.steps > 0
            && let Some(change) = plan.stages[0].describe_data_change(&resumed.state)?
        {
            return Err(Error::DataChanged(change));
        }
        Ok(plan)
    }
}
