//! The reference backend: one position at a time, in `f64`, without SIMD. It is the specification that the fast
//! backends are tested against, and so has its own quantization, loss and optimizer.

mod activation;
mod loss;
mod optimizer;
mod penalty;
mod position;
mod quantization;

use self::loss::compute_position_loss;
use self::position::Pass;
pub use self::position::PytorchCompatibility;
use self::quantization::{quantize_weights, to_stored_gradients};
use crate::{
    Backend, Batch, Buffer, Error, Lambda, Loss, Output, Parameters, Precision, Step, StepReport, Tensor, Topology,
    Update, Wait,
};

/// The slow reference [`Backend`].
#[derive(Clone, Debug)]
pub struct Reference {
    topology: Topology,
    compatibility: PytorchCompatibility,
    buffers: [Parameters; Buffer::COUNT],
    variance_sum: f64,
    reports: Vec<StepReport>,
}

impl Reference {
    /// A backend whose buffers are all zeros.
    ///
    /// # Errors
    ///
    /// [`Error::Topology`] if `topology` is invalid.
    pub fn new(topology: Topology) -> Result<Self, Error> {
        topology.validate()?;
        Ok(Self {
            buffers: Buffer::ALL.map(|_| Parameters::zeros(&topology)),
            topology,
            compatibility: PytorchCompatibility::default(),
            variance_sum: 0.0,
            reports: Vec::new(),
        })
    }

    #[doc(hidden)]
    pub fn with_pytorch_compatibility(self, compatibility: PytorchCompatibility) -> Self {
        Self { compatibility, ..self }
    }

    /// All tensors of one buffer.
    pub fn buffer(&mut self, buffer: Buffer) -> &mut Parameters {
        &mut self.buffers[buffer as usize]
    }

    /// The first half of a step: the batch's loss and its gradient.
    ///
    /// # Errors
    ///
    /// If `batch` does not fit the topology, or `lambda` does not fit `batch`.
    pub fn compute_gradients(
        &self,
        batch: &Batch,
        loss: &Loss,
        lambda: Lambda<'_>,
    ) -> Result<(f64, Parameters), Error> {
        let topology = &self.topology;
        batch.validate(topology)?;
        lambda.validate(batch)?;
        loss.penalties.validate(topology)?;
        let weights = quantize_weights(topology, &self.buffers[Buffer::Weights as usize]);
        let mut gradients: Parameters =
            weights.iter().map(|(tensor, values)| (tensor, vec![0.0; values.len()])).collect();
        let total_weight: f64 = batch.labels().iter().map(|label| f64::from(loss::compute_weight(loss, label))).sum();
        let score_per_output = topology.score_scale / topology.output_scale;
        let (mut total_error, mut total_penalty) = (0.0, 0.0);
        for (position, label) in batch.labels().iter().enumerate() {
            let pass = Pass::forward(topology, self.compatibility, &weights, batch, position);
            let evaluation = (pass.output.psqt as f32 + pass.output.positional as f32) * score_per_output;
            let terms = compute_position_loss(loss, label, lambda.get(position), evaluation);
            total_error += f64::from(terms.error);
            let (penalty, d_inputs) = pass.compute_penalty(loss.penalties, batch.len());
            total_penalty += penalty;
            pass.backward(f64::from(terms.derivative * score_per_output) / total_weight, &d_inputs, &mut gradients);
        }
        Ok((total_error / total_weight + total_penalty, to_stored_gradients(topology, &gradients)))
    }

    /// The second half of a step: updates and clips. Returns [`StepReport::gradient_norm`].
    pub fn apply_gradients(&mut self, gradients: &Parameters, update: &Update) -> f64 {
        optimizer::apply_update(&self.topology, update, gradients, &mut self.buffers, &mut self.variance_sum)
    }
}

impl Backend for Reference {
    fn describe(&self) -> String {
        "CPU, plain reference".to_owned()
    }

    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn set_precision(&mut self, precision: Precision) -> Result<(), Error> {
        self.topology.precision = precision;
        Ok(())
    }

    fn write(&mut self, buffer: Buffer, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        self.buffer(buffer)[tensor].copy_from_slice(values);
        Ok(())
    }

    fn read(&mut self, buffer: Buffer, tensor: Tensor, values: &mut [f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        values.copy_from_slice(&self.buffer(buffer)[tensor]);
        Ok(())
    }

    fn variance_sum(&mut self) -> Result<f64, Error> {
        Ok(self.variance_sum)
    }

    fn set_variance_sum(&mut self, sum: f64) -> Result<(), Error> {
        self.variance_sum = sum;
        Ok(())
    }

    fn train(&mut self, batch: &Batch, step: &Step<'_>) -> Result<(), Error> {
        step.validate(&self.topology, batch)?;
        let (loss, gradients) = self.compute_gradients(batch, step.loss, step.lambda)?;
        let gradient_norm = self.apply_gradients(&gradients, &step.update);
        self.reports.push(StepReport { loss, gradient_norm });
        Ok(())
    }

    fn reports(&mut self, _: Wait) -> Result<Vec<StepReport>, Error> {
        Ok(std::mem::take(&mut self.reports))
    }

    fn evaluate(&mut self, batch: &Batch, buffer: Buffer) -> Result<Vec<Output>, Error> {
        batch.validate(&self.topology)?;
        let weights = quantize_weights(&self.topology, &self.buffers[buffer as usize]);
        let output = |position| Pass::forward(&self.topology, self.compatibility, &weights, batch, position).output;
        Ok((0..batch.len()).map(output).collect())
    }
}
