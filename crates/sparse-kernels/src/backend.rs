//! The interface between a training loop and the device that computes.

use crate::{Batch, Buffer, Error, Lambda, Loss, Output, PhaseTimes, Precision, Tensor, Topology, Update};

/// The parameters of a training step, other than its batch.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    /// The loss.
    pub loss: &'a Loss,
    /// The weight of the score in the targets.
    pub lambda: Lambda<'a>,
    /// From [`Optimizer::advance`](crate::Optimizer::advance).
    pub update: Update,
}

impl Step<'_> {
    /// Checks that the lambdas fit `batch`, and that the penalties and the parameter groups fit `topology`.
    pub(crate) fn validate(&self, topology: &Topology, batch: &Batch) -> Result<(), Error> {
        self.lambda.validate(batch)?;
        self.loss.penalties.validate(topology)?;
        self.update.groups.validate(topology)
    }
}

/// The metrics of a finished step, computed before its weight update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepReport {
    /// The batch's loss, its [`Penalties`](crate::Penalties) included.
    pub loss: f64,
    /// The L2 norm of the gradient of the parameters that are not frozen, before clipping.
    pub gradient_norm: f64,
}

/// Whether [`Backend::reports`] waits for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Return only the reports that are ready.
    No,
    /// Finish all steps first.
    ForAll,
}

/// Holds a network's weights and optimizer state, and trains them.
///
/// A backend may run steps in the background. Every other method sees all steps issued before it.
pub trait Backend: Send {
    /// A human-readable description of the device and its mode.
    fn describe(&self) -> String;

    /// The network that the backend was created for.
    fn topology(&self) -> &Topology;

    /// Changes the precision of [`Self::topology`] for all later steps and evaluations. Weights and optimizer state
    /// are kept. All ranks must call it between the same two steps.
    ///
    /// # Errors
    ///
    /// If memory runs out, a rank has exited, or the device fails.
    fn set_precision(&mut self, precision: Precision) -> Result<(), Error>;

    /// Whether the buffers are in host memory, so that a host copy of them would double its use.
    fn uses_host_memory(&self) -> bool {
        true
    }

    /// Whether it computes the features of a [packed](Batch::reset) batch. Others reject such a batch.
    fn accepts_packed_batches(&self) -> bool {
        false
    }

    /// Replaces one tensor of a buffer.
    ///
    /// # Errors
    ///
    /// If the topology has no `tensor`, `values` has the wrong length, or the device fails.
    fn write(&mut self, buffer: Buffer, tensor: Tensor, values: &[f32]) -> Result<(), Error>;

    /// Copies out one tensor of a buffer.
    ///
    /// # Errors
    ///
    /// As for [`Self::write`].
    fn read(&mut self, buffer: Buffer, tensor: Tensor, values: &mut [f32]) -> Result<(), Error>;

    /// The running sum of [`Buffer::Variance`], by which weight decay is normalized.
    /// A checkpoint must hold it.
    ///
    /// # Errors
    ///
    /// If the device fails.
    fn variance_sum(&mut self) -> Result<f64, Error>;

    /// Restores [`Self::variance_sum`].
    ///
    /// # Errors
    ///
    /// If the device fails.
    fn set_variance_sum(&mut self, sum: f64) -> Result<(), Error>;

    /// Takes one step: forward, loss, backward, update, clip. The batch may be reused at once.
    ///
    /// # Errors
    ///
    /// If `batch` or `step` is invalid, memory runs out, a rank has exited, or the device fails.
    fn train(&mut self, batch: &Batch, step: &Step<'_>) -> Result<(), Error>;

    /// Takes a step as [`Self::train`] does, but waits for it and times its phases. Phases that
    /// otherwise overlap may run one after another.
    ///
    /// # Errors
    ///
    /// As for [`Self::train`].
    fn profile_step(&mut self, batch: &Batch, step: &Step<'_>) -> Result<PhaseTimes, Error> {
        self.train(batch, step).map(|()| PhaseTimes::default())
    }

    /// The reports of the steps that finished since the last call, oldest first.
    ///
    /// # Errors
    ///
    /// If a step has failed on the device.
    fn reports(&mut self, wait: Wait) -> Result<Vec<StepReport>, Error>;

    /// Runs the forward pass with the weights in `buffer`. Training is not affected.
    ///
    /// # Errors
    ///
    /// If `batch` is invalid, memory runs out, or the device fails.
    fn evaluate(&mut self, batch: &Batch, buffer: Buffer) -> Result<Vec<Output>, Error>;

    /// Gathers the state that training steps leave sharded across ranks. All ranks must call it between a step and
    /// the next `read`, `write` or `evaluate`.
    ///
    /// # Errors
    ///
    /// If a rank has exited, or the device fails.
    fn gather_shards(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl Topology {
    /// The score that corresponds to one unit of raw output.
    pub fn score_per_output(&self) -> f32 {
        self.score_scale / self.output_scale
    }

    /// Checks the arguments of [`Backend::read`] and [`Backend::write`].
    pub(crate) fn check_tensor(&self, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        if !self.tensors().contains(&tensor) {
            return Err(Error::NoSuchTensor(tensor));
        }
        Error::check_length(tensor, values.len(), self.len(tensor))
    }
}
