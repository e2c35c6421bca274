//! The [`Backend`] that trains on a GPU.

use std::sync::Arc;

use nnue_ranks::Ranks;

use super::arguments::StepParameters;
use super::batch_buffers::{BatchBuffers, Capacities};
use super::device_tables::DeviceTables;
use super::driver::GraphCache;
use super::launch_choices::LaunchConfig;
use super::network::Network;
use super::packed_upload::PackedUpload;
use super::pass::Pass;
use super::shards::Shards;
use super::upload::{StagedBatch, write_indexed_batch};
use super::{Capacity, CudaError, Gpu, LaunchChoices, compare, tuning};
use crate::{
    Backend, Batch, Buffer, Error, Lambda, Loss, Output, PhaseTimes, Precision, Step, StepReport, Target, Tensor,
    Topology, Wait,
};

/// The positions whose features are compared with the host's when new tables arrive.
const COMPARED_POSITIONS: usize = 256;

/// The [`Backend`] that keeps the network on a GPU. [`Backend::train`] returns once the step is
/// queued, unless three are in flight. The first step also times the [`LaunchChoices`].
///
/// Gradients are summed with atomics, so their last bits differ from run to run.
pub struct Cuda {
    network: Network,
    buffers: BatchBuffers,
    /// Those of the last packed batch.
    tables: Option<DeviceTables>,
    accepts_packed_batches: bool,
    graphs: GraphCache,
    pinned_choices: LaunchChoices,
    /// Set by the first step.
    config: Option<LaunchConfig>,
    report_choices: Box<dyn FnMut(LaunchChoices) + Send>,
    reports: Vec<StepReport>,
}

impl Cuda {
    /// A backend whose buffers are all zeros.
    ///
    /// # Errors
    ///
    /// If the GPU cannot hold it along with batches of `capacity`, the error says how much it needs.
    pub fn new(gpu: &Gpu, topology: Topology, capacity: Capacity) -> Result<Self, Error> {
        topology.validate()?;
        capacity.validate()?;
        gpu.allocate(|allocator| {
            let network = Network::new(gpu, allocator, topology)?;
            Ok(Self {
                buffers: BatchBuffers::new(
                    &network,
                    allocator,
                    Capacities { indexed: capacity, ..Capacities::default() },
                )?,
                network,
                tables: None,
                accepts_packed_batches: true,
                graphs: GraphCache::default(),
                pinned_choices: LaunchChoices::default(),
                config: None,
                report_choices: Box::new(|_| {}),
                reports: Vec::new(),
            })
        })
    }

    /// Pins the choices that `pinned` sets. The next step times the others, and passes all to `report`.
    ///
    /// # Errors
    ///
    /// [`CudaError::LaunchChoice`](super::CudaError::LaunchChoice) if one is impossible for this GPU and network.
    pub fn with_launch_choices(
        self,
        pinned: LaunchChoices,
        report: impl FnMut(LaunchChoices) + Send + 'static,
    ) -> Result<Self, Error> {
        pinned.validate(&self.network)?;
        Ok(Self { pinned_choices: pinned, config: None, report_choices: Box::new(report), ..self })
    }

    /// As [`Cpu::with_process_group`](crate::Cpu::with_process_group), through NCCL, even if there is one rank. All
    /// ranks must call it, each with its own GPU. See [`Backend::gather_shards`].
    ///
    /// If the driver or NCCL then fails, the others may wait forever. This GPU's memory is no longer
    /// freed, since that would wait for them, and the caller should end the process.
    ///
    /// # Errors
    ///
    /// If NCCL cannot be loaded or initialized, or a rank has exited.
    pub fn with_process_group(mut self, ranks: &Ranks) -> Result<Self, Error> {
        let network = &mut self.network;
        network.shards = Some(Shards::new(&network.gpu, &network.layout, ranks)?);
        Ok(self)
    }

    /// Makes [`Backend::accepts_packed_batches`] false, so that a training loop computes the features on the host.
    #[must_use]
    pub fn with_host_features(self) -> Self {
        Self { accepts_packed_batches: false, ..self }
    }

    /// Sets the number of real rows from which a table defers the update of the rows that a batch does not use; by
    /// default 1,024. With `usize::MAX` every step updates all rows, as it always does with a process group.
    #[must_use]
    pub fn with_min_deferred_rows(mut self, min_rows: usize) -> Self {
        self.network.deferral.min_rows = min_rows;
        self
    }

    /// As [`Batch::unpack`], but by the kernels that a step uses. It also returns each position's target.
    ///
    /// # Errors
    ///
    /// If `batch` or `lambda` is invalid, memory runs out, or the device fails.
    pub fn unpack(&mut self, batch: &Batch, loss: &Loss, lambda: Lambda<'_>) -> Result<(Batch, Vec<Target>), Error> {
        lambda.validate(batch)?;
        if batch.tables().is_none() {
            return Ok((batch.unpack(&self.network.topology)?, compare::compute_targets(batch, loss, lambda)));
        }
        self.prepare_for(batch, loss)?;
        self.run_unpack(batch, loss, lambda)
    }

    fn run_unpack(&mut self, batch: &Batch, loss: &Loss, lambda: Lambda<'_>) -> Result<(Batch, Vec<Target>), Error> {
        let staged = self.stage_packed(batch, loss, lambda)?;
        self.upload_without_step(&staged)?;
        let unpacked = self.buffers.unpacked.download(&self.network.topology, batch)?;
        unpacked.ok_or_else(|| self.describe_mismatch("the lists' lengths or the slots of packed positions"))
    }

    fn describe_mismatch(&self, name: &str) -> Error {
        let differences = vec![format!("  {name} differ")];
        CudaError::Mismatch { device: self.network.gpu.to_string(), differences }.into()
    }

    /// Checks the labels of `batch`, reserves its memory, and uploads its tables if they are new.
    fn prepare_for(&mut self, batch: &Batch, loss: &Loss) -> Result<(), Error> {
        batch.validate_labels(&self.network.topology)?;
        if batch.tables().is_some() && !self.accepts_packed_batches {
            return Err(Error::PackedBatch);
        }
        if let Some(grown) = self.buffers.capacities.grow_to_fit(batch)? {
            // Allocate empty buffers first, so that the old and the new ones never coexist.
            self.replace_batch_buffers(Capacities::default())?;
            self.replace_batch_buffers(grown)?;
        }
        let is_uploaded = |tables| self.tables.as_ref().is_some_and(|uploaded| Arc::ptr_eq(&uploaded.source, tables));
        let Some(tables) = batch.tables().filter(|tables| !is_uploaded(tables)) else {
            return Ok(());
        };
        let prefix = batch.copy_packed_prefix(COMPARED_POSITIONS);
        // This also validates the tables.
        let expected = prefix.unpack(&self.network.topology)?;
        self.tables = Some(self.network.gpu.allocate(|allocator| DeviceTables::new(allocator, tables))?);
        let lambda = Lambda::Uniform(0.5);
        let compared = self.run_unpack(&prefix, loss, lambda).and_then(|(actual, targets)| {
            let difference = compare::find_unpack_difference((&actual, &targets), &expected, loss, lambda);
            difference.map_or(Ok(()), |name| Err(self.describe_mismatch(name)))
        });
        compared.inspect_err(|_| self.tables = None)
    }

    fn replace_batch_buffers(&mut self, capacities: Capacities) -> Result<(), Error> {
        self.buffers.uploads.collect(Wait::ForAll, &mut self.reports)?;
        self.buffers =
            self.network.gpu.allocate(|allocator| BatchBuffers::new(&self.network, allocator, capacities))?;
        Ok(())
    }

    fn stage(&mut self, batch: &Batch, step: Option<&Step<'_>>, buffer: Buffer) -> Result<StagedBatch, Error> {
        let default_loss = Loss::default();
        let (loss, lambda) = step.map_or((&default_loss, Lambda::Uniform(1.0)), |step| (step.loss, step.lambda));
        self.prepare_for(batch, loss)?;
        self.network.reserve(buffer)?;
        self.network.quantize(buffer)?;
        if batch.tables().is_some() {
            return self.stage_packed(batch, loss, lambda);
        }
        let (staged, uploaded) = self.buffers.uploads.acquire_slot(&mut self.reports)?;
        write_indexed_batch(&self.network.topology, batch, step, staged, uploaded)
    }

    fn stage_packed(&mut self, batch: &Batch, loss: &Loss, lambda: Lambda<'_>) -> Result<StagedBatch, Error> {
        let upload = PackedUpload {
            topology: &self.network.topology,
            batch,
            loss,
            lambda,
            tables: self.tables.as_ref().expect("`prepare_for` has uploaded the tables").argument,
            outputs: &self.buffers.unpacked,
            needs_total_weight: self.network.shards.is_some(),
        };
        let (staged, uploaded) = self.buffers.uploads.acquire_slot(&mut self.reports)?;
        Ok(upload.write(staged, uploaded))
    }

    /// Also queues the launches that unpack it.
    fn upload_without_step(&mut self, staged: &StagedBatch) -> Result<(), Error> {
        self.buffers.uploads.upload(staged, &StepParameters::default())?;
        staged.unpack.map_or(Ok(()), |unpack| self.network.gpu.run(&unpack.record_launches()))
    }

    fn get_config(&self, batch: &Batch) -> LaunchConfig {
        self.config.unwrap_or_else(|| self.pinned_choices.get_default_config(&self.network, 2 * batch.len()))
    }

    /// With `times`, waits for the step and adds those of its phases.
    fn run_step(&mut self, batch: &Batch, step: &Step<'_>, mut times: Option<&mut PhaseTimes>) -> Result<(), Error> {
        step.validate(&self.network.topology, batch)?;
        step.update.list_used_buffers().try_for_each(|buffer| self.network.reserve(buffer))?;
        let staged = self.stage(batch, Some(step), Buffer::Weights)?;
        self.network.select_deferred_tables(&step.update)?;
        let (config, network) = (self.get_config(batch), &self.network);
        // Also confirms that all ranks are alive and have allocated their memory before any blocks in NCCL.
        let [total_weight, position_count] = match &network.shards {
            Some(shards) => shards.ranks.total([staged.total_weight, batch.len() as f64])?,
            None => [staged.total_weight, batch.len() as f64],
        };
        let BatchBuffers { uploads, workspace, .. } = &mut self.buffers;
        uploads.upload(&staged, &StepParameters::new(&network.topology, step, total_weight, position_count))?;

        let mut submit = |list| match &mut times {
            Some(times) => network.gpu.time(&list, times),
            // Instantiating a graph may allocate, which could deadlock with another rank's NCCL kernel.
            None if network.shards.is_some() => network.gpu.run(&list),
            None => self.graphs.run(&network.gpu, list),
        };
        // Not part of the pass, which tuning repeats.
        staged.unpack.map_or(Ok(()), |unpack| submit(unpack.record_launches()))?;

        let mut pass = Pass { network, workspace, batch: staged.batch, parameters: staged.parameters, config };
        if self.config.is_none() {
            pass.config = *self.config.insert(tuning::find_fastest_config(pass, &self.pinned_choices)?);
            (self.report_choices)(pass.config.into());
            // Timing has created and freed events, which must not overlap another rank's NCCL kernel.
            network.shards.as_ref().map_or(Ok(()), |shards| shards.ranks.barrier())?;
        }
        uploads.finish_step(|report| pass.run_step(&step.update, report, submit))?;
        self.network.is_sharded = self.network.shards.is_some();
        Ok(())
    }
}

impl Backend for Cuda {
    fn describe(&self) -> String {
        format!("{}, {} kernels", self.network.gpu, self.network.layout.types.pick("integer", "float"))
    }

    fn uses_host_memory(&self) -> bool {
        false
    }

    fn accepts_packed_batches(&self) -> bool {
        self.accepts_packed_batches
    }

    fn topology(&self) -> &Topology {
        &self.network.topology
    }

    fn set_precision(&mut self, precision: Precision) -> Result<(), Error> {
        if precision == self.network.topology.precision {
            return Ok(());
        }
        // The new quantized weights are made from all rows.
        self.network.gather_shards()?;
        let capacities = self.buffers.capacities;
        self.replace_batch_buffers(Capacities::default())?;
        (self.graphs, self.config) = (GraphCache::default(), None);
        self.network.set_precision(precision)?;
        // The other kernels may not allow the pinned choices. The next step then times and reports new ones.
        if self.pinned_choices.validate(&self.network).is_err() {
            self.pinned_choices = LaunchChoices::default();
        }
        self.replace_batch_buffers(capacities)
    }

    fn write(&mut self, buffer: Buffer, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        self.network.write(buffer, tensor, values)
    }

    fn read(&mut self, buffer: Buffer, tensor: Tensor, values: &mut [f32]) -> Result<(), Error> {
        self.network.read(buffer, tensor, values)
    }

    fn variance_sum(&mut self) -> Result<f64, Error> {
        self.network.variance_sum()
    }

    fn set_variance_sum(&mut self, sum: f64) -> Result<(), Error> {
        self.network.set_variance_sum(sum)
    }

    fn train(&mut self, batch: &Batch, step: &Step<'_>) -> Result<(), Error> {
        self.run_step(batch, step, None)
    }

    fn profile_step(&mut self, batch: &Batch, step: &Step<'_>) -> Result<PhaseTimes, Error> {
        let mut times = PhaseTimes::default();
        self.run_step(batch, step, Some(&mut times))?;
        Ok(times)
    }

    fn reports(&mut self, wait: Wait) -> Result<Vec<StepReport>, Error> {
        self.buffers.uploads.collect(wait, &mut self.reports)?;
        Ok(std::mem::take(&mut self.reports))
    }

    fn evaluate(&mut self, batch: &Batch, buffer: Buffer) -> Result<Vec<Output>, Error> {
        self.network.replay_all_rows()?;
        let staged = self.stage(batch, None, buffer)?;
        self.upload_without_step(&staged)?;
        let pass = Pass {
            network: &self.network,
            workspace: &self.buffers.workspace,
            batch: staged.batch,
            parameters: staged.parameters,
            config: self.get_config(batch),
        };
        pass.compute_outputs()
    }

    fn gather_shards(&mut self) -> Result<(), Error> {
        self.network.gather_shards()
    }
}
