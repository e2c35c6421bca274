//! Times the first stage of a plan, without writing anything.

use std::time::{Duration, Instant};

use nnue_model::Initial;
use nnue_sparse_kernels::{Backend, Batch, Lambda, Phase, Progress, Step, Wait};

use crate::stage_plan::{BatchLoader, StagePlan};
use crate::{BackendFactory, Error, Plan};

/// The device is timed on several batches in turn, so that none stays in a cache. They hold about this many
/// positions, so that rare rows have their updates deferred for as many steps as in a run.
const DEVICE_POSITIONS: usize = 1 << 17;
const MIN_DEVICE_BATCHES: usize = 4;
const MAX_DEVICE_BATCHES: usize = 128;
const MAX_PROFILED_STEPS: usize = 9;

/// How fast a recipe trains, in positions a second unless stated otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingSpeed {
    /// The backend's description of itself.
    pub device: String,
    /// With the loader feeding the device, as in a run.
    pub combined: f64,
    /// The throughput of the device on prepared batches.
    pub device_only: f64,
    /// The throughput of the loader without training.
    pub loader_only: f64,
    /// The median time of each phase of a step that the backend times.
    pub phases: Vec<(Phase, Duration)>,
}

struct StepRunner<'a> {
    plan: &'a StagePlan,
    backend: Box<dyn Backend>,
    optimizer_state: Progress,
}

impl Plan {
    /// Trains the first stage from its initial weights for about three times `duration`.
    ///
    /// # Errors
    ///
    /// If the backend fails or the data cannot be read.
    pub fn measure_speed(&self, device: &mut BackendFactory<'_>, duration: Duration) -> Result<TrainingSpeed, Error> {
        let plan = &self.stages[0];
        let mut runner = StepRunner::new(plan, device)?;
        let mut loader = start_loader(plan, runner.backend.accepts_packed_batches())?;
        // The first step may tune the device, and the warm-up empties the loader's queue.
        runner.train(loader.next_batch()?)?;
        let mut time_combined =
            |duration| runner.measure_throughput(duration, |runner| runner.train(loader.next_batch()?));
        time_combined(duration / 4)?;
        let combined = time_combined(duration)?;

        let loader_throughput = measure_loader(&mut loader, duration / 2)?;
        let batch_count = (DEVICE_POSITIONS / plan.get_shard().len()).clamp(MIN_DEVICE_BATCHES, MAX_DEVICE_BATCHES);
        let batches = (0..batch_count).map(|_| loader.next_batch().cloned());
        let batches = batches.collect::<Result<Vec<Batch>, _>>()?;
        drop(loader);
        let mut cycle = batches.iter().cycle();
        let device_throughput = runner
            .measure_throughput(duration / 2, |runner| runner.train(cycle.next().expect("a cycle is endless")))?;
        Ok(TrainingSpeed {
            device: runner.backend.describe(),
            combined,
            device_only: device_throughput,
            loader_only: loader_throughput,
            phases: runner.measure_phases(&batches, duration / 4)?,
        })
    }

    /// The positions a second that the first stage's loader delivers as packed batches, as it does for a GPU that
    /// computes the features; `None` if the model has no tables for that. It needs no device.
    ///
    /// # Errors
    ///
    /// If the data cannot be read.
    pub fn measure_packed_loader(&self, duration: Duration) -> Result<Option<f64>, Error> {
        let mut loader = start_loader(&self.stages[0], true)?;
        let is_packed = loader.next_batch()?.tables().is_some();
        is_packed.then(|| measure_loader(&mut loader, duration)).transpose()
    }
}

fn start_loader(plan: &StagePlan, is_packed: bool) -> Result<BatchLoader, Error> {
    plan.start_loader(None, plan.stage.data.count_unique_positions.then(Default::default), is_packed, &mut |_| {})
}

fn measure_loader(loader: &mut BatchLoader, duration: Duration) -> Result<f64, Error> {
    let mut time = |duration| {
        let (start, mut position_count) = (Instant::now(), 0);
        while position_count == 0 || start.elapsed() < duration {
            position_count += loader.next_batch()?.len();
        }
        Ok::<_, Error>(position_count as f64 / start.elapsed().as_secs_f64())
    };
    // This takes the batches that were made while the loader waited for the device.
    time(duration / 2)?;
    time(duration)
}

impl<'a> StepRunner<'a> {
    fn new(plan: &'a StagePlan, device: &mut BackendFactory<'_>) -> Result<Self, Error> {
        let (stage, model) = (&plan.stage, &plan.model);
        let topology = model.topology(stage.quantization.precision());
        let mut backend = device(topology, plan.get_shard().len()).map_err(Error::Device)?;
        model.load(
            &Initial::new(model, stage.data.get_init_seed()),
            &mut *backend,
            &plan.optimizer.weight_buffers(),
        )?;
        Ok(Self { plan, backend, optimizer_state: Progress::default() })
    }

    fn with_next_step<T>(&mut self, run: impl FnOnce(&mut dyn Backend, &Step<'_>) -> T) -> T {
        let (stage, steps) = (&self.plan.stage, self.optimizer_state.steps);
        let step = Step {
            loss: self.plan.batch_builder.loss(),
            lambda: Lambda::Uniform(stage.compute_lambda(0).clamp(0.0, 1.0) as f32),
            update: self.plan.optimizer.advance(&mut self.optimizer_state, stage.compute_learning_rate(0, steps)),
        };
        run(&mut *self.backend, &step)
    }

    fn train(&mut self, batch: &Batch) -> Result<(), Error> {
        self.with_next_step(|backend, step| backend.train(batch, step))?;
        self.backend.reports(Wait::No)?;
        Ok(())
    }

    /// Positions a second, when each call of `process_batch` takes one batch.
    fn measure_throughput(
        &mut self,
        duration: Duration,
        mut process_batch: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<f64, Error> {
        self.backend.reports(Wait::ForAll)?;
        let (start, mut batch_count) = (Instant::now(), 0);
        while batch_count == 0 || start.elapsed() < duration {
            process_batch(self)?;
            batch_count += 1;
        }
        self.backend.reports(Wait::ForAll)?;
        Ok((batch_count * self.plan.get_shard().len()) as f64 / start.elapsed().as_secs_f64())
    }

    fn measure_phases(&mut self, batches: &[Batch], duration: Duration) -> Result<Vec<(Phase, Duration)>, Error> {
        let (start, mut steps) = (Instant::now(), Vec::new());
        for batch in batches.iter().cycle().take(MAX_PROFILED_STEPS) {
            steps.push(self.with_next_step(|backend, step| backend.profile_step(batch, step))?);
            if start.elapsed() >= duration {
                break;
            }
        }
        let get_median = |phase| {
            let mut times: Vec<_> = steps.iter().filter_map(|step| step.get(phase)).collect();
            times.sort_unstable();
            Some((phase, *times.get(times.len() / 2)?))
        };
        Ok(Phase::ALL.into_iter().filter_map(get_median).collect())
    }
}
