//! Resuming from a `.ckpt` of nnue-pytorch.

use std::path::Path;

use nnue_model::{Model, Source};
use nnue_pytorch_import::{AdamWState, TorchFile};
use nnue_quant::check_finite;
use nnue_sparse_kernels::{Backend, Buffer, Optimizer};

use crate::{Error, Stage, State};

/// The weights and the AdamW state of such a file.
pub(crate) struct TorchCheckpoint {
    weights: TorchFile,
    adamw: AdamWState,
}

impl TorchCheckpoint {
    /// `stage` names the stack keys and factors, which the file does not.
    pub(crate) fn open(path: &Path, stage: &Stage) -> Result<Self, Error> {
        let weights = TorchFile::open_with(path, &stage.stacks.to_import_options())?;
        Ok(Self { adamw: weights.load_adamw_state()?, weights })
    }

    pub(crate) fn model(&self) -> &Model {
        self.weights.model()
    }

    /// The counters with which `stage` continues.
    pub(crate) fn to_state(&self, stage: &Stage) -> State {
        // As in a checkpoint of this trainer, counters are at most `i64::MAX`, so incrementing them cannot overflow.
        let [epochs, steps] = [self.adamw.epoch_count, self.adamw.step_count].map(|count| count.min(i64::MAX as u64));
        let positions = steps.saturating_mul(stage.data.batch_size).min(i64::MAX as u64);
        State { epochs, steps, positions, ..State::default() }
    }

    /// Fills the buffers that `optimizer` uses, in a new backend.
    pub(crate) fn restore(&self, backend: &mut dyn Backend, optimizer: &Optimizer) -> Result<(), Error> {
        let model = self.model();
        model.load(&self.weights, backend, &optimizer.weight_buffers())?;
        let mut scratch = model.allocate_scratch();
        for (buffer, moment) in
            [(Buffer::Momentum, &self.adamw.first_moment), (Buffer::Variance, &self.adamw.second_moment)]
        {
            for tensor in model.tensors() {
                let values = &mut scratch[..model.len(tensor)];
                moment.read(tensor, 0, values)?;
                check_finite(values).map_err(|value| nnue_model::Error::Quantization { tensor, value })?;
                backend.write(buffer, tensor, values)?;
            }
        }
        Ok(())
    }
}
