//! A recipe that has been checked against its files, and the order of its stages.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use nnue_data::Dataset;
use nnue_features::MissingFeatureSetError;
use nnue_format::headerless::Inputs;
use nnue_model::{Initial, Model, Source};
use nnue_ranks::Ranks;

use crate::checkpoint::InitialVersion;
use crate::data_position::Predecessor;
use crate::distributed;
use crate::growth::{StartingWeights, describe_growth};
use crate::stage_plan::{StageOpener, StagePlan};
use crate::torch_checkpoint::TorchCheckpoint;
use crate::trainer::{BackendFactory, RunContext, StageOrigin, Trainer};
use crate::{
    Checkpoint, Error, Event, OptimizerName, ParentNet, Provenance, Recipe, RecipeError, RunFolder, Stage, StartFrom,
    StopReason, TrainingResult,
};

/// A validated run: an error in any stage is reported before the first stage trains.
pub struct Plan {
    pub(crate) recipe: Recipe,
    /// The stages that are still to run.
    pub(crate) stages: Vec<StagePlan>,
    pub(crate) origin: Option<StageOrigin<'static>>,
    /// What the checkpoint that is resumed has saved.
    pub(crate) resumed: Option<Predecessor>,
    pub(crate) warnings: Vec<String>,
    stop_flag: Arc<AtomicBool>,
}

impl Plan {
    /// Starts at the first stage, or at the state of `resumed`. A stage that names no data files trains
    /// on `sample`.
    ///
    /// # Errors
    ///
    /// If a stage is invalid or incompatible with `resumed`, or its data or starting weights cannot be read.
    pub fn new(recipe: Recipe, resumed: Option<Checkpoint>, sample: Option<Dataset>) -> Result<Self, Error> {
        Self::create(recipe, resumed.map(|checkpoint| StageOrigin::Checkpoint(Box::new(checkpoint))), sample)
    }

    /// Continues the first stage from the weights, the AdamW state and the counters in a `.ckpt` of nnue-pytorch.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), or if `path` has no AdamW state, or the first stage has another model or optimizer.
    pub fn from_torch_checkpoint(recipe: Recipe, path: &Path) -> Result<Self, Error> {
        let stage = recipe.stages.first().ok_or(RecipeError::Conflict("a recipe needs a stage"))?;
        let checkpoint = TorchCheckpoint::open(path, stage)?;
        let mut plan = Self::create(recipe, Some(StageOrigin::Torch(Box::new(checkpoint))), None)?;
        let mut warning = format!("{} has no data position, so the data is read from its start", path.display());
        if plan.stages[0].optimizer.groups.has_anchor() {
            warning += ", and no anchor, so its weights become the anchor";
        }
        plan.warnings.push(warning);
        Ok(plan)
    }

    fn create(
        mut recipe: Recipe,
        mut origin: Option<StageOrigin<'static>>,
        sample: Option<Dataset>,
    ) -> Result<Self, Error> {
        let count = recipe.stages.len();
        let last = count.checked_sub(1).ok_or(RecipeError::Conflict("a recipe needs a stage"))?;
        let in_stage = |index: usize| move |error: RecipeError| error.in_stage(index, count);
        let (mut first, mut previous) = (0, None);
        let (mut predecessor, mut saved_stages) = (None, Vec::new());
        if let Some(StageOrigin::Torch(checkpoint)) = &origin {
            let mut stage = Stage::default();
            stage.optimizer.optimizer_name = OptimizerName::AdamW;
            stage.optimizer.adamw_bias_correction = Some(true);
            previous = Some((stage, checkpoint.model().clone()));
        }
        if let Some(StageOrigin::Checkpoint(checkpoint)) = &origin {
            checkpoint.verify_for_resume()?;
            let (saved, state) = checkpoint.training()?;
            first = state.stage.min(last);
            recipe.stages[..first].clone_from_slice(&saved.stages[..first]);
            let stage = saved.stages[state.stage].clone();
            previous = Some((stage.clone(), checkpoint.model().clone()));
            predecessor = Some(Predecessor { stage, state: state.clone() });
            saved_stages = saved.stages.clone();
        }
        let saved_state = predecessor.as_ref().map(|predecessor| &predecessor.state);
        let initial_version = saved_state.map_or(InitialVersion::V2, |state| state.initial_version);
        let mut opener = StageOpener::new(sample, initial_version);

        if previous.is_none() && recipe.stages[0].start.resume_from_model.is_none() {
            recipe.stages[0].count_stack_table()?;
        }
        let mut stages = Vec::new();
        for index in first..count {
            let stage = &mut recipe.stages[index];
            let continues = index == first || stage.start.start_from != StartFrom::Weights;
            let (model, source_model) = match (&previous, stage.start.resume_from_model.clone()) {
                (None, Some(path)) => {
                    let StartingWeights { model, weights, grown_from } = stage.open_starting_weights(&path)?;
                    origin = Some(StageOrigin::Weights(weights));
                    (model, grown_from)
                }
                (Some((_, earlier)), _) if !continues => {
                    stage.count_stack_table_for(Some(earlier))?;
                    (stage.resolve_grown_model(earlier).map_err(in_stage(index))?, Some(earlier.clone()))
                }
                _ => (stage.resolve_model(previous.as_ref().map(|(_, model)| model)).map_err(in_stage(index))?, None),
            };
            opener.warnings.extend(source_model.and_then(|source_model| describe_growth(&source_model, &model)));
            if let Some(saved) = saved_stages.get(index) {
                stage.inherit_from(saved, true);
            } else if let Some((earlier, _)) = &previous {
                stage.inherit_from(earlier, continues);
            }
            stage.apply_model(&model)?;
            let stage = &recipe.stages[index];
            check_runnable(&model).map_err(in_stage(index))?;
            if let Some((earlier, earlier_model)) = &previous
                && continues
            {
                check_can_continue((earlier, earlier_model), (stage, &model)).map_err(in_stage(index))?;
            }
            check_stage(&recipe, index, opener.has_sample()).map_err(in_stage(index))?;
            // A stored run may have had an empty stage all along.
            let was_empty =
                index > first && index < saved_stages.len() && check_has_epochs(&saved_stages, index).is_err();
            if index > first && !was_empty {
                check_has_epochs(&recipe.stages, index).map_err(in_stage(index))?;
            }

            previous = Some((recipe.stages[index].clone(), model.clone()));
            let finished_epochs = saved_state.filter(|_| index == first).map_or(0, |state| state.epochs);
            let plan = opener.open_stage(&recipe, index, model, stage.data.max_epochs > finished_epochs)?;
            opener.warn_if_trained_earlier(&plan, &stages)?;
            stages.push(plan);
        }
        if let Some(Predecessor { stage: saved, state }) = &predecessor {
            if let Some(changes) = saved.describe_changes(&recipe.stages[first], |_| true) {
                opener.add_warning(format!("changed since the checkpoint: {changes}"));
            }
            opener.warnings.extend(recipe.stages[first].describe_rate_jump(saved, state));
        }
        for plan in &stages {
            let warnings = plan.stage.describe_unused_settings(&plan.model)?;
            warnings.into_iter().for_each(|warning| opener.add_warning(warning));
        }
        Ok(Self { recipe, stages, origin, resumed: predecessor, warnings: opener.warnings, stop_flag: Arc::default() })
    }

    /// The recipe, with the defaults of each stage's model applied.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Makes the run stop at its next step, with a checkpoint, once `flag` is set.
    pub fn with_stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop_flag: flag, ..self }
    }

    /// Makes this one of several ranks with the same plan, whose backends must use the same group. Rank
    /// 0 then calls [`Self::run`], and the others [`Self::run_worker`].
    ///
    /// A rank that fails must [leave](Ranks::leave), which ends the others' runs.
    pub fn among(mut self, ranks: &Ranks) -> Self {
        for stage in &mut self.stages {
            stage.ranks = ranks.clone();
        }
        self
    }

    /// Trains each stage in turn, until the last ends or the run is stopped.
    ///
    /// If the data proves damaged, a checkpoint is saved before the error is returned.
    ///
    /// # Errors
    ///
    /// If the backend or another rank fails, the data is damaged, training diverges, or a file cannot be written.
    pub fn run(
        self,
        directory: &RunFolder,
        device: &mut BackendFactory<'_>,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<TrainingResult, Error> {
        self.run_rank(Some(directory), device, observer)
    }

    /// Takes the steps of [`Self::run`] on a rank that neither writes nor reports.
    ///
    /// # Errors
    ///
    /// As [`Self::run`].
    pub fn run_worker(self, device: &mut BackendFactory<'_>) -> Result<(), Error> {
        self.run_rank(None, device, &mut |_| {}).map(drop)
    }

    fn run_rank(
        self,
        directory: Option<&RunFolder>,
        device: &mut BackendFactory<'_>,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<TrainingResult, Error> {
        let ranks = self.stages[0].ranks.clone();
        let result = self.run_stages(directory, device, observer);
        if let Err(Error::Data(nnue_data::Error::RankExited(_))) = result {
            // The loader detected the exit first, but without its reason, which the barrier returns.
            ranks.barrier()?;
        }
        result
    }

    /// The net that the run starts from, or that the resumed run started from.
    fn identify_parent(&self) -> Option<ParentNet> {
        if let Some(StageOrigin::Checkpoint(checkpoint)) = &self.origin {
            return Provenance::parse(checkpoint.description()?)?.parent;
        }
        let path = self.recipe.stages[0].start.resume_from_model.as_ref()?;
        Some(ParentNet::from_file(&RunFolder::resolve_weights_path(path)))
    }

    fn run_stages(
        self,
        directory: Option<&RunFolder>,
        device: &mut BackendFactory<'_>,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<TrainingResult, Error> {
        for warning in &self.warnings {
            observer(Event::Warning(warning));
        }
        let mut run = RunContext {
            recipe: &self.recipe,
            recipe_text: self.recipe.to_toml(),
            recipe_hashes: self.recipe.compute_stage_hashes(),
            parent: directory.and_then(|_| self.identify_parent()),
            has_written_recipe: false,
            directory,
            deadline: Instant::now().checked_add(self.recipe.session.max_time),
            stop_flag: &self.stop_flag,
            observer,
        };
        let (first, later) = self.stages.split_first().expect("a plan has a stage");
        let initial = Initial::new(&first.model, first.stage.data.get_init_seed());
        let origin = self.origin.unwrap_or_else(|| StageOrigin::Weights(Box::new(initial)));
        let mut result = Trainer::start(&mut run, first, origin, self.resumed, device)?.train()?;
        for plan in later {
            if result.stop_reason != StopReason::Finished {
                break;
            }
            // Through the checkpoint file, so that two backends never exist at once.
            let last = distributed::broadcast_checkpoint_path(&plan.ranks, directory)?;
            let last = Box::new(Checkpoint::open(&last)?);
            if plan.stage.start.start_from != StartFrom::Weights {
                last.verify_optimizer_tensors()?;
            }
            let predecessor = last
                .state()
                .map(|state| Predecessor { stage: self.recipe.stages[plan.index - 1].clone(), state: state.clone() });
            if let Some(directory) = directory {
                directory.copy_stage_results(plan.index - 1)?;
            }
            let origin = match plan.stage.start.start_from {
                StartFrom::Weights => StageOrigin::Weights(plan.stage.fit_weights(&plan.model, last)?),
                StartFrom::Optimizer => StageOrigin::Optimizer(last),
                StartFrom::Checkpoint => StageOrigin::Checkpoint(last),
            };
            result = Trainer::start(&mut run, plan, origin, predecessor, device)?.train()?;
        }
        Ok(result)
    }
}

/// Optimizer state belongs to one model and one optimizer.
fn check_can_continue(saved: (&Stage, &Model), requested: (&Stage, &Model)) -> Result<(), RecipeError> {
    let describe = |(stage, model): (&Stage, &Model)| {
        let notation = model.architecture().describe_file().notation;
        [
            format!("the architecture {}", notation.unwrap_or(model.to_string())),
            format!("the features {}", model.feature_names()),
            format!("the stack factors `{}`", model.stack_factors().format(&model.network_spec().stack_selector)),
            format!("the optimizer {:?}", stage.optimizer.optimizer_name).to_lowercase(),
        ]
    };
    match describe(saved).into_iter().zip(describe(requested)).find(|(a, b)| a != b) {
        Some((saved, requested)) => Err(RecipeError::IncompatibleCheckpoint { saved, requested }),
        None => Ok(()),
    }
}

/// A checkpoint has the shape of a custom feature set, but not its code.
fn check_runnable(model: &Model) -> Result<(), RecipeError> {
    model.check_trainable()?;
    for inputs in model.architecture().inputs() {
        if let Inputs::Custom { name, .. } = inputs
            && model.own_sets().get(&name).is_none_or(|set| set.max_active() == 0)
        {
            return Err(nnue_model::Error::from(MissingFeatureSetError(name)).into());
        }
    }
    Ok(())
}

fn check_stage(recipe: &Recipe, index: usize, has_sample: bool) -> Result<(), RecipeError> {
    let (stage, first) = (&recipe.stages[index], &recipe.stages[0]);
    let start = &stage.start.resume_from_model;
    if start.is_some() && *start != first.start.resume_from_model {
        return Err(RecipeError::Conflict(
            "only the first stage can have resume-from-model; later ones start from the one before",
        ));
    }
    if stage.data.data.is_empty() && !has_sample {
        return Err(RecipeError::Conflict("there is no data to train on; name one or more data files or directories"));
    }
    stage.validate()
}

/// A stage that continues a checkpoint counts the earlier stage's epochs as its own.
fn check_has_epochs(stages: &[Stage], index: usize) -> Result<(), RecipeError> {
    let (max_epochs, finished_epochs) = (stages[index].data.max_epochs, stages[index - 1].data.max_epochs);
    if stages[index].start.start_from == StartFrom::Checkpoint && (1..=finished_epochs).contains(&max_epochs) {
        return Err(RecipeError::EmptyStage { max_epochs, finished_epochs });
    }
    Ok(())
}
