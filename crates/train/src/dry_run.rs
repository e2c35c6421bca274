//! Starting each stage of a plan as far as its first batch, without training or writing.

use nnue_model::Model;

use crate::memory_estimate::MemoryEstimate;
use crate::trainer::{BackendFactory, StageOrigin};
use crate::validation::Validator;
use crate::{Error, Plan, SourceReport, StartFrom};

/// What a stage would do.
#[derive(Debug)]
pub struct StagePreview<'a> {
    /// Its number, from 0.
    pub stage: usize,
    /// What it trains.
    pub model: &'a Model,
    /// The backend, described.
    pub device: String,
    /// The steps that it has yet to take.
    pub steps: u64,
    /// The positions in those steps.
    pub positions: u64,
    /// What one rank needs.
    pub memory: MemoryEstimate,
    /// Its training files; empty if it has no step to take.
    pub sources: Vec<SourcePreview<'a>>,
}

/// How much of a training file a stage would read.
#[derive(Debug)]
pub struct SourcePreview<'a> {
    /// The file and its survey.
    pub report: SourceReport<'a>,
    /// The passes over it in the stage's remaining steps, estimated from the survey.
    pub passes: f64,
}

impl Plan {
    /// Creates each stage's backend and reads its first batch. `warn` is given the warnings that a run would start
    /// with. All ranks must call it.
    ///
    /// # Errors
    ///
    /// If a backend cannot be created, or a stage's data gives no training batch or no validation position.
    pub fn dry_run(
        &self,
        device: &mut BackendFactory<'_>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Vec<StagePreview<'_>>, Error> {
        self.warnings.iter().for_each(|warning| warn(warning));
        let state = match &self.origin {
            Some(StageOrigin::Torch(checkpoint)) => checkpoint.to_state(&self.stages[0].stage),
            _ => self.resumed.as_ref().map(|resumed| resumed.state.clone()).unwrap_or_default(),
        };
        let (mut finished_epochs, mut epoch_steps) = (state.epochs, state.epoch_steps);
        let mut predecessor = self.resumed.as_ref();
        let mut previews = Vec::new();
        for plan in &self.stages {
            let (stage, data) = (&plan.stage, &plan.stage.data);
            if !previews.is_empty() && stage.start.start_from != StartFrom::Checkpoint {
                finished_epochs = 0;
            }
            let epochs = data.max_epochs.saturating_sub(finished_epochs);
            let steps = epochs.saturating_mul(data.steps_per_epoch()).saturating_sub(epoch_steps);
            let topology = plan.model.topology(stage.quantization.precision());
            let backend = device(topology, plan.get_shard().len()).map_err(Error::Device)?;
            let mut batch_index_count = None;
            if epochs > 0 {
                plan.data.get_filter_warnings(&stage.filters).iter().for_each(|warning| warn(warning));
                Validator::new(plan).preload_small_data()?;
                let mut loader = plan.start_loader(predecessor, None, backend.accepts_packed_batches(), warn)?;
                batch_index_count = Some(loader.next_batch()?.indices().len());
            }
            for warning in [&plan.data, &plan.validation_data].into_iter().flat_map(|data| data.take_warnings()) {
                warn(&warning);
            }
            let positions = steps.saturating_mul(data.batch_size);
            plan.describe_excess_passes(positions).iter().for_each(|warning| warn(warning));
            let sources = plan.list_sources().into_iter().zip(plan.estimate_passes(positions));
            let (thread_count, on_host) = (self.recipe.session.thread_count(), backend.uses_host_memory());
            previews.push(StagePreview {
                stage: plan.index,
                model: &plan.model,
                device: backend.describe(),
                steps,
                positions,
                memory: MemoryEstimate::for_stage(plan, batch_index_count, thread_count, on_host)?,
                sources: sources.map(|(report, passes)| SourcePreview { report, passes }).collect(),
            });
            (finished_epochs, epoch_steps, predecessor) = (finished_epochs + epochs, 0, None);
        }
        Ok(previews)
    }
}
