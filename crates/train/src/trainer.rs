//! The loop of one stage.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nnue_data::PositionCounts;
use nnue_model::{FloatModel, Source};
use nnue_sparse_kernels::{Backend, Buffer, Step, Tensor, Topology, Wait};

use crate::average::add_to_mean;
use crate::checkpoint_writer::{AsyncCheckpointWriter, PeriodicCheckpoint};
use crate::data_position::Predecessor;
use crate::distributed;
use crate::metrics_logger::MetricsLogger;
use crate::schedule::Jitter;
use crate::stage_plan::{BatchLoader, StagePlan};
use crate::torch_checkpoint::TorchCheckpoint;
use crate::validation::{Interruptible, Validator};
use crate::{
    Checkpoint, Error, Event, Metrics, ParentNet, Provenance, Recipe, RunFolder, State, StopReason, TrainingResult,
};

/// The fraction of time spent waiting for data above which a warning is emitted.
const DATA_WAIT_WARNING_FRACTION: f64 = 0.25;
/// An epoch can take hours, so the data wait is also checked after this interval.
const DATA_WAIT_CHECK_INTERVAL: Duration = Duration::from_secs(20);
/// A validation that ends within this time is not interrupted.
const VALIDATION_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Creates the backend of a stage, given its topology and the number of positions in this rank's shard of a batch.
pub type BackendFactory<'a> =
    dyn FnMut(Topology, usize) -> Result<Box<dyn Backend>, Box<dyn std::error::Error + Send + Sync>> + 'a;

/// What a stage starts from.
pub(crate) enum StageOrigin<'a> {
    Weights(Box<dyn Source + 'a>),
    /// The weights and the optimizer's state of a checkpoint, without its counters.
    Optimizer(Box<Checkpoint>),
    Checkpoint(Box<Checkpoint>),
    Torch(Box<TorchCheckpoint>),
}

/// What all stages of a run share.
pub(crate) struct RunContext<'a> {
    pub(crate) recipe: &'a Recipe,
    /// [`Recipe::to_toml`], which is slow for many stages.
    pub(crate) recipe_text: String,
    /// One for each stage.
    pub(crate) recipe_hashes: Vec<String>,
    pub(crate) parent: Option<ParentNet>,
    pub(crate) has_written_recipe: bool,
    /// Only rank 0 has it.
    pub(crate) directory: Option<&'a RunFolder>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) stop_flag: &'a AtomicBool,
    pub(crate) observer: &'a mut dyn FnMut(Event<'_>),
}

pub(crate) struct Trainer<'a, 'r> {
    run: &'a mut RunContext<'r>,
    plan: &'a StagePlan,
    backend: Box<dyn Backend>,
    /// `None` if the stage has no step to take.
    loader: Option<BatchLoader>,
    validator: Validator<'a>,
    /// The step at which this process started or resumed the stage.
    first_step: u64,
    state: State,
    average: Option<FloatModel>,
    /// Those of all ranks, as of the end of the last call of `run_steps`.
    position_counts: Option<PositionCounts>,
    jitter: Jitter,
    /// Steps that the backend has not reported on yet.
    in_flight_steps: u64,
    metrics_logger: Option<MetricsLogger>,
    checkpoint_writer: Option<AsyncCheckpointWriter>,
    /// Why the run is to stop before its end.
    stop_request: Option<StopReason>,
    /// A data error, deferred until a checkpoint has been saved.
    data_error: Option<nnue_data::Error>,
    has_warned_data_bound: bool,
    /// Whether this is a fine-tune that has yet to report the loss of its starting weights.
    needs_starting_loss: bool,
}

/// Wall-clock measurements of an epoch.
#[derive(Default)]
struct EpochTiming {
    positions: u64,
    total: Duration,
    data_wait: Duration,
}

impl EpochTiming {
    fn compute_wait_fraction(&self) -> f64 {
        self.data_wait.div_duration_f64(self.total.max(Duration::from_nanos(1)))
    }

    fn compute_positions_per_second(&self) -> f64 {
        self.positions as f64 / self.total.max(Duration::from_nanos(1)).as_secs_f64()
    }
}

fn get_stop_reason(stop_flag: &AtomicBool, deadline: Option<Instant>) -> Option<StopReason> {
    let is_past_deadline = deadline.is_some_and(|deadline| Instant::now() >= deadline);
    let is_interrupted = stop_flag.load(Ordering::Relaxed);
    is_interrupted.then_some(StopReason::Interrupted).or(is_past_deadline.then_some(StopReason::TimeLimit))
}

/// The stop check of a validation that starts now.
fn create_stop_check(stop_flag: &AtomicBool, deadline: Option<Instant>) -> impl Fn() -> Option<StopReason> {
    let started = Instant::now();
    move || get_stop_reason(stop_flag, deadline).filter(|_| started.elapsed() >= VALIDATION_GRACE_PERIOD)
}

impl<'a, 'r> Trainer<'a, 'r> {
    pub(crate) fn start(
        run: &'a mut RunContext<'r>,
        plan: &'a StagePlan,
        origin: StageOrigin<'_>,
        predecessor: Option<Predecessor>,
        device: &mut BackendFactory<'_>,
    ) -> Result<Self, Error> {
        let (stage, model) = (&plan.stage, &plan.model);
        let mut state = match (&origin, &predecessor) {
            (StageOrigin::Checkpoint(_), Some(predecessor)) => predecessor.state.clone(),
            (StageOrigin::Optimizer(_), Some(predecessor)) => predecessor.state.restart_with_optimizer(),
            (StageOrigin::Torch(checkpoint), _) => checkpoint.to_state(stage),
            // Only the position in the data outlasts a stage that takes over the weights alone.
            _ => State {
                data: predecessor.as_ref().and_then(|predecessor| predecessor.state.data.clone()),
                ..State::default()
            },
        };
        state.stage = plan.index;
        state.initial_version = plan.initial_version;
        state.validation_files = plan.compute_validation_fingerprints()?;
        let resumed_state = predecessor.as_ref().map(|predecessor| &predecessor.state);
        let teacher_change = resumed_state
            .filter(|saved| saved.stage == plan.index)
            .and_then(|saved| plan.describe_teacher_change(saved));
        if let Some(change) = teacher_change {
            (run.observer)(Event::Warning(&format!("{change} since the checkpoint")));
        }
        state.teacher = plan.get_teacher_fingerprint();
        let position_counts = match &origin {
            _ if !stage.data.count_unique_positions => None,
            StageOrigin::Checkpoint(checkpoint) => Some(checkpoint.read_position_counts()?.unwrap_or_default()),
            _ => Some(PositionCounts::default()),
        };
        state.position_counts = position_counts.as_ref().map(Into::into);
        distributed::check_same_start(plan, &run.recipe_text, &state)?;

        let optimizer = &plan.optimizer;
        let topology = model.topology(stage.quantization.get_precision_at(state.steps));
        let mut backend = device(topology, plan.get_shard().len()).map_err(Error::Device)?;
        let (mut validator, mut loader) = (Validator::new(plan), None);
        if state.epochs < stage.data.max_epochs {
            let mut notify = |warning: &str| (run.observer)(Event::Warning(warning));
            plan.data.get_filter_warnings(&stage.filters).iter().for_each(|warning| notify(warning));
            validator.preload_small_data()?;
            // The loader fills its first shuffle buffer while the weights are loaded.
            let data_predecessor = predecessor.as_ref().filter(|_| state.data.is_some());
            let is_packed = backend.accepts_packed_batches();
            loader = Some(plan.start_loader(data_predecessor, position_counts.clone(), is_packed, &mut notify)?);
        }
        let saved_stage = predecessor.as_ref().map_or(stage, |predecessor| &predecessor.stage);
        let mut average = None;
        match origin {
            StageOrigin::Weights(weights) => {
                model.load(&*weights, &mut *backend, &optimizer.weight_buffers())?;
            }
            StageOrigin::Torch(checkpoint) => checkpoint.restore(&mut *backend, optimizer)?,
            StageOrigin::Optimizer(checkpoint) => {
                checkpoint.restore(&mut *backend, saved_stage, optimizer)?;
                if optimizer.groups.has_anchor() {
                    model.load(&*checkpoint, &mut *backend, &[Buffer::Anchor])?;
                }
            }
            StageOrigin::Checkpoint(checkpoint) => {
                checkpoint.restore(&mut *backend, saved_stage, optimizer)?;
                let averaging = stage.optimizer.swa_start_epoch;
                if state.averaged_epochs > 0 && averaging.is_some_and(|from| from < state.epochs) {
                    average = Some(FloatModel::new(model, &*checkpoint)?);
                } else {
                    state.averaged_epochs = 0;
                }
            }
        }
        // Nothing is written until all ranks have read what they start from.
        plan.ranks.barrier()?;
        let mut metrics_logger = None;
        if let Some(directory) = run.directory {
            metrics_logger = Some(MetricsLogger::open(directory, run.recipe, &state)?);
            if !std::mem::replace(&mut run.has_written_recipe, true) {
                directory.write_recipe(&run.recipe_text)?;
            }
        }
        Ok(Self {
            metrics_logger,
            checkpoint_writer: run.directory.map(AsyncCheckpointWriter::new),
            stop_request: None,
            data_error: None,
            has_warned_data_bound: false,
            needs_starting_loss: plan.index == 0
                && stage.start.resume_from_model.is_some()
                && state.steps == 0
                && loader.is_some(),
            run,
            plan,
            backend,
            loader,
            validator,
            first_step: state.steps,
            state,
            average,
            position_counts,
            jitter: Jitter::default(),
            in_flight_steps: 0,
        })
    }

    /// Trains to the stage's end or until it is stopped, and leaves a checkpoint and a net.
    pub(crate) fn train(mut self) -> Result<TrainingResult, Error> {
        let stage = &self.plan.stage;
        let saving = &stage.saving;
        self.report_stage_start();
        self.validate_starting_weights()?;
        let reason = loop {
            let has_epochs_left = self.state.epochs < stage.data.max_epochs;
            let is_epoch_complete = has_epochs_left && self.train_epoch()?;
            if let Some(data_error) = self.data_error.take_if(|_| self.state.steps == self.first_step) {
                return Err(data_error.into());
            }
            let periodic = is_epoch_complete && self.state.epochs.is_multiple_of(saving.network_save_period);
            let finished = self.state.epochs >= stage.data.max_epochs;
            let reason = finished.then_some(StopReason::Finished).or(self.stop_request);
            if reason.is_some() || self.data_error.is_some() || periodic || saving.save_last_network {
                self.save(periodic)?;
            }
            if let Some(data_error) = self.data_error.take() {
                self.wait_for_checkpoint()?;
                let step = self.state.steps;
                self.emit_warning(&format!(
                    "saved a checkpoint at step {step}; once the data is repaired, continue with --resume; \
                     to change its settings, use --resume-from-checkpoint"
                ));
                return Err(data_error.into());
            }
            if let Some(reason) = reason {
                break reason;
            }
        };
        Ok(TrainingResult { stop_reason: reason, model: self.plan.model.clone(), clamped: self.wait_for_checkpoint()? })
    }

    /// Returns false if the epoch was interrupted.
    fn train_epoch(&mut self) -> Result<bool, Error> {
        let timing = self.run_steps()?;
        self.backend.gather_shards()?;
        self.gather_position_counts()?;
        let has_all_steps = self.has_all_steps_of_epoch();
        if timing.positions == 0 && !has_all_steps {
            return Ok(false);
        }
        let validation = self.validate_if_due()?;
        self.report_epoch(&timing, validation.unwrap_or(None))?;
        // An epoch whose validation was interrupted stays open, so that a resume validates it.
        self.stop_request = self.stop_request.or(validation.err());
        if !has_all_steps || validation.is_err() {
            return Ok(false);
        }
        let (stage, state) = (&self.plan.stage, &mut self.state);
        if stage.optimizer.swa_start_epoch.is_some_and(|from| from <= state.epochs) {
            state.averaged_epochs += 1;
            let mean = self.average.get_or_insert_with(|| FloatModel::zeros(&self.plan.model));
            let buffer = self.plan.optimizer.saved_buffer();
            add_to_mean(mean, state.averaged_epochs, &mut *self.backend, buffer)?;
        }
        (state.epochs, state.epoch_steps, state.epoch_loss) = (state.epochs + 1, 0, 0.0);
        Ok(true)
    }

    fn gather_position_counts(&mut self) -> Result<(), Error> {
        if let Some(mut counts) = self.loader.as_ref().and_then(BatchLoader::get_position_counts) {
            counts.unique.merge_across_ranks(&self.plan.ranks)?;
            self.state.position_counts = Some((&counts).into());
            self.position_counts = Some(counts);
        }
        Ok(())
    }

    fn report_stage_start(&mut self) {
        let (plan, data) = (self.plan, &self.plan.stage.data);
        let epochs = data.max_epochs.saturating_sub(self.state.epochs);
        let steps = epochs.saturating_mul(data.steps_per_epoch());
        if epochs == 0 && self.state.epochs > 0 && plan.index + 1 == self.run.recipe.stages.len() {
            let finished_epochs = self.state.epochs;
            self.emit_warning(&format!("{finished_epochs} epochs are done already; raise --max-epochs to train on"));
        }
        let device = match (self.backend.describe(), plan.ranks.world_size()) {
            (device, 1) => device,
            (device, ranks) => format!("{device}; the first of {ranks} ranks"),
        };
        (self.run.observer)(Event::StageStarted {
            stage: plan.index,
            stages: self.run.recipe.stages.len(),
            model: &plan.model,
            device: &device,
            data: &plan.data.names(),
            steps: steps.saturating_sub(self.state.epoch_steps),
        });
        let sources = plan.list_sources();
        if !sources.is_empty() {
            (self.run.observer)(Event::SourcesSurveyed(&sources));
        }
        if let Some(warning) = plan.describe_excess_passes(steps.saturating_mul(data.batch_size)) {
            self.emit_warning(&warning);
        }
        self.report_data_warnings();
    }

    /// Reports a fine-tune's starting loss if there are validation positions; otherwise the first step does.
    fn validate_starting_weights(&mut self) -> Result<(), Error> {
        if !self.needs_starting_loss || self.plan.stage.validation_batch_count() == 0 {
            return Ok(());
        }
        let should_stop = create_stop_check(self.run.stop_flag, self.run.deadline);
        let validation = self.validator.validate(&mut *self.backend, 0, &should_stop, self.run.observer)?;
        if let Ok(Some(loss)) = validation {
            self.needs_starting_loss = false;
            (self.run.observer)(Event::StartingLossMeasured { loss, validation_data: Some(self.plan.validation_kind) });
        }
        Ok(())
    }

    fn report_data_warnings(&mut self) {
        for warning in [&self.plan.data, &self.plan.validation_data].into_iter().flat_map(|data| data.take_warnings()) {
            self.emit_warning(&warning);
        }
    }

    fn has_all_steps_of_epoch(&self) -> bool {
        self.state.epoch_steps >= self.plan.stage.data.steps_per_epoch()
    }

    fn emit_warning(&mut self, text: &str) {
        (self.run.observer)(Event::Warning(text));
    }

    /// Defers a data error. All ranks get it at the same batch, so they can still save a checkpoint together.
    fn defer_data_error(&mut self, error: nnue_data::Error) -> Result<(), Error> {
        use nnue_data::Error::{RankExited, Stopped};
        if matches!(error, RankExited(_) | Stopped) && self.plan.ranks.world_size() > 1 {
            return Err(error.into());
        }
        self.data_error = Some(error);
        Ok(())
    }

    fn wait_for_checkpoint(&mut self) -> Result<Vec<(Tensor, u64)>, Error> {
        self.checkpoint_writer
            .as_mut()
            .map_or(Ok(Vec::new()), |checkpoint_writer| Ok(checkpoint_writer.wait()?.to_vec()))
    }

    fn warn_if_data_bound(&mut self, timing: &EpochTiming) {
        if timing.compute_wait_fraction() > DATA_WAIT_WARNING_FRACTION
            && !std::mem::replace(&mut self.has_warned_data_bound, true)
        {
            let advice = match self.plan.batch_builder.teacher {
                Some(_) => "more --num-workers, a smaller teacher or relabeled data",
                None => "more --num-workers, fewer filters or a faster disk",
            };
            self.emit_warning(&format!(
                "the device waited on data for {:.0}% of the time; {advice} would help",
                100.0 * timing.compute_wait_fraction()
            ));
        }
    }

    /// Takes the rest of the epoch's steps. If the run is to stop it takes fewer, but at least one
    /// unless the data fails or none is left.
    fn run_steps(&mut self) -> Result<EpochTiming, Error> {
        let (stage, started) = (&self.plan.stage, Instant::now());
        let mut timing = EpochTiming::default();
        while !self.has_all_steps_of_epoch()
            && let Some(loader) = &mut self.loader
        {
            let wait_start = Instant::now();
            let batch = match loader.next_batch() {
                Ok(batch) => batch,
                Err(data_error) => {
                    self.defer_data_error(data_error)?;
                    self.collect_losses(Wait::ForAll)?;
                    return Ok(timing);
                }
            };
            timing.data_wait += wait_start.elapsed();
            if std::mem::take(&mut self.needs_starting_loss) {
                let loss = self.plan.measure_first_batch(&mut *self.backend, batch)?;
                (self.run.observer)(Event::StartingLossMeasured { loss, validation_data: None });
            }

            let (state, positions) = (&mut self.state, stage.data.batch_size);
            let (mut optimizer_state, learning_rate) =
                (state.get_optimizer_state(), stage.compute_learning_rate(state.epochs, state.steps));
            let lambda = self.jitter.sample_training_lambdas(stage, state.steps, &mut state.lambda_jitter);
            let step = Step {
                loss: self.plan.batch_builder.loss(),
                lambda: lambda.slice(self.plan.get_shard()),
                update: self.plan.optimizer.advance(&mut optimizer_state, learning_rate),
            };
            self.backend.train(batch, &step)?;
            state.set_optimizer_state(optimizer_state);
            self.backend.set_precision(stage.quantization.get_precision_at(state.steps))?;
            state.positions += positions;
            state.epoch_steps += 1;
            self.in_flight_steps += 1;
            timing.positions += positions;

            self.stop_request = distributed::reduce_stop_request(
                &self.plan.ranks,
                get_stop_reason(self.run.stop_flag, self.run.deadline),
            )?;
            let is_last_step = self.has_all_steps_of_epoch() || self.stop_request.is_some();
            self.collect_losses(if is_last_step { Wait::ForAll } else { Wait::No })?;
            self.checkpoint_writer.as_mut().map_or(Ok(()), AsyncCheckpointWriter::check_finished)?;
            let loss = self.mean_loss();
            (self.run.observer)(Event::Stepped { loss });
            timing.total = started.elapsed();
            if is_last_step || timing.total >= DATA_WAIT_CHECK_INTERVAL {
                self.warn_if_data_bound(&timing);
            }
            if is_last_step {
                break;
            }
        }
        Ok(timing)
    }

    fn collect_losses(&mut self, wait: Wait) -> Result<(), Error> {
        for report in self.backend.reports(wait)? {
            self.in_flight_steps -= 1;
            if !(report.loss.is_finite() && report.gradient_norm.is_finite()) {
                let step = self.state.steps - self.in_flight_steps;
                return Err(Error::Diverged { step });
            }
            self.state.epoch_loss += report.loss;
        }
        Ok(())
    }

    fn mean_loss(&self) -> Option<f64> {
        let reported = self.state.epoch_steps - self.in_flight_steps;
        (reported > 0).then(|| self.state.epoch_loss / reported as f64)
    }

    /// The validation loss at the end of an epoch, if one is due.
    fn validate_if_due(&mut self) -> Result<Interruptible<Option<f64>>, Error> {
        let stage = &self.plan.stage;
        let is_due = stage.validation_batch_count() > 0
            && self.has_all_steps_of_epoch()
            && (self.state.epochs + 1).is_multiple_of(stage.validation.check_val_every_n_epoch);
        if !is_due {
            return Ok(Ok(None));
        }
        let has_trained = self.state.steps > self.first_step;
        if has_trained && self.validator.needs_to_read_data() {
            self.save(false)?;
        }
        // A process that has trained no step ignores the deadline, or repeated resumes would never
        // finish this validation.
        let should_stop = create_stop_check(self.run.stop_flag, self.run.deadline.filter(|_| has_trained));
        let last_step = self.state.steps - 1;
        match self.validator.validate(&mut *self.backend, last_step, &should_stop, self.run.observer) {
            Err(Error::Data(data_error)) => self.defer_data_error(data_error).map(|()| Ok(None)),
            validation => validation,
        }
    }

    /// Logs the epoch. This comes before it is saved as finished, so that no checkpoint is ahead
    /// of the metrics.
    fn report_epoch(&mut self, timing: &EpochTiming, val_loss: Option<f64>) -> Result<(), Error> {
        let (stage, state) = (&self.plan.stage, &self.state);
        let (epoch, last_step) = (state.epochs, state.steps - 1);
        let metrics = Metrics {
            stage: state.stage,
            epoch,
            step: state.steps,
            positions: state.positions,
            lr: stage.compute_learning_rate(epoch, last_step),
            lambda: stage.compute_lambda(last_step).clamp(0.0, 1.0),
            train_loss: state.epoch_loss / state.epoch_steps as f64,
            val_loss,
            val_data: val_loss.map(|_| self.plan.validation_kind),
            positions_per_second: timing.compute_positions_per_second(),
            data_wait_share: timing.compute_wait_fraction(),
            position_counts: state.position_counts,
        };
        if let Some(metrics_logger) = &mut self.metrics_logger {
            metrics_logger.log_epoch(&metrics)?;
        }
        if let Some(loader) = &self.loader {
            (self.run.observer)(Event::PassesCounted(&loader.count_passes()));
            (self.run.observer)(Event::EpochEnded { metrics: &metrics, filters: loader.filter_counts() });
        }
        self.report_data_warnings();
        Ok(())
    }

    fn save(&mut self, periodic: bool) -> Result<(), Error> {
        let Some(checkpoint_writer) = &mut self.checkpoint_writer else {
            return Ok(());
        };
        self.state.variance_sum = self.backend.variance_sum()?;
        if let Some(loader) = &self.loader {
            self.state.data = Some(loader.position());
        }
        let keep = self.plan.stage.saving.save_top_k;
        let periodic = (periodic && keep != Some(0)).then(|| PeriodicCheckpoint {
            stage: self.state.stage,
            epoch: self.state.epochs - 1,
            keep,
        });
        let provenance = Provenance {
            recipe_hash: Some(self.run.recipe_hashes[self.state.stage].clone()),
            step: Some(self.run.recipe.count_earlier_steps(self.state.stage).saturating_add(self.state.steps)),
            parent: self.run.parent.clone(),
        };
        let training = (&self.plan.optimizer, &*self.run.recipe_text, &self.state, &provenance);
        let (model, backend) = (&self.plan.model, &mut *self.backend);
        let registers = self.position_counts.as_ref().map_or(&[][..], |counts| counts.unique.as_bytes());
        checkpoint_writer.start(model, training, registers, backend, self.average.as_ref(), periodic)
    }
}
