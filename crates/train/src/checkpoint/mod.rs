//! Checkpoints: one safetensors file with the weights, and all else that an exact resume needs.
//!
//! Reading holds one tensor in memory at a time. So does writing, unless a GPU's tensors are copied.

mod checksum;
mod error;
mod read;
mod record;
mod shared_file;
mod write;

use nnue_data::{DataPosition, Dataset, Split};
use nnue_sparse_kernels::{Buffer, Optimizer, Progress, Tensor};
use serde::{Deserialize, Serialize};

pub use self::error::CheckpointError;
use self::error::{VERSION, VERSION_1};
pub use self::read::Checkpoint;
pub(crate) use self::read::read_summary;
use self::record::ModelRecord;
pub(crate) use self::write::CheckpointHeader;
pub use self::write::{save_weights, save_weights_with_provenance};

const _: () = assert!(cfg!(target_endian = "little"), "tensors are copied as they lie in memory");

const FORMAT: &str = "nnue-cli";
/// The metadata key of the [`Provenance`](crate::Provenance).
const DESCRIPTION_KEY: &str = "description";
/// The tensor of the HyperLogLog registers, which follows the optimizer's.
const REGISTERS_NAME: &str = "data.unique_registers";

/// The state of a run, apart from its tensors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The recipe's current stage, from 0.
    pub stage: usize,
    /// Finished epochs.
    pub epochs: u64,
    /// Steps taken.
    pub steps: u64,
    /// Positions trained on.
    pub positions: u64,
    /// Steps taken in an unfinished epoch, and the sum of their losses.
    pub(crate) epoch_steps: u64,
    pub(crate) epoch_loss: f64,
    /// The epochs in the weight average; 0 if there is none.
    pub(crate) averaged_epochs: u64,
    pub(crate) lambda_jitter: f64,
    pub(crate) variance_sum: f64,
    /// The optimizer's steps in earlier stages, which `steps` does not count.
    #[serde(default)]
    pub(crate) earlier_optimizer_steps: u64,
    pub(crate) peak_rate: f64,
    pub(crate) average_weight: f64,
    pub(crate) data: Option<DataPosition>,
    /// With `count-unique-positions`. The estimator's registers are a tensor of the checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position_counts: Option<crate::PositionTotals>,
    /// The fingerprints of the stage's validation files.
    pub(crate) validation_files: Option<Vec<u64>>,
    /// The fingerprint of the stage's teacher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) teacher: Option<u32>,
    /// The format version with which the run started. It selects the data order and the
    /// validation split, which must not change within a run.
    #[serde(default)]
    pub(crate) initial_version: InitialVersion,
}

/// See [`State::initial_version`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum InitialVersion {
    /// Files are read from start to end, and games are held out by their offset.
    #[default]
    #[serde(rename = "1")]
    V1,
    /// Files are read in a seeded order, and games are held out by their content.
    #[serde(rename = "2")]
    V2,
}

impl InitialVersion {
    /// The games for training, and those for validation, if `held_out_fraction` of them is held out.
    pub(crate) fn get_splits(self, held_out_fraction: f64) -> (Split, Split) {
        match self {
            _ if held_out_fraction == 0.0 => (Split::All, Split::All),
            Self::V1 => (Split::TrainingByOffset(held_out_fraction), Split::ValidationByOffset(held_out_fraction)),
            Self::V2 => (Split::Training(held_out_fraction), Split::Validation(held_out_fraction)),
        }
    }

    /// `None` for the loader's own start, in the order of its seed.
    pub(crate) fn get_first_position(self, dataset: &Dataset) -> Result<Option<DataPosition>, nnue_data::Error> {
        (self == Self::V1).then(|| DataPosition::start_in_file_order(dataset)).transpose()
    }
}

impl State {
    pub(crate) fn get_optimizer_state(&self) -> Progress {
        let steps = self.earlier_optimizer_steps + self.steps;
        Progress { steps, peak_learning_rate: self.peak_rate, average_weight: self.average_weight }
    }

    pub(crate) fn set_optimizer_state(&mut self, progress: Progress) {
        self.steps = progress.steps - self.earlier_optimizer_steps;
        (self.peak_rate, self.average_weight) = (progress.peak_learning_rate, progress.average_weight);
    }

    /// The first state of a stage that keeps only the optimizer's part of this one.
    pub(crate) fn restart_with_optimizer(&self) -> Self {
        let progress = self.get_optimizer_state();
        let mut state = Self { earlier_optimizer_steps: progress.steps, ..Self::default() };
        state.set_optimizer_state(progress);
        state
    }

    /// The buffer that is stored as the model's weights. With a weight average, none is.
    fn get_exported_buffer(&self, optimizer: &Optimizer) -> Option<Buffer> {
        (self.averaged_epochs == 0).then(|| optimizer.saved_buffer())
    }

    /// What a checkpoint stores: `None` for the model's weights, then the other buffers that the
    /// optimizer uses.
    fn get_stored_buffers(&self, optimizer: &Optimizer) -> Vec<Option<Buffer>> {
        let (exported, used) = (self.get_exported_buffer(optimizer), optimizer.used_buffers());
        let others = used.into_iter().map(Some).filter(|&b| b != exported);
        [None].into_iter().chain(others).collect()
    }
}

/// The name in the file of a tensor of the optimizer's buffer or, for `None`, of the model.
fn format_tensor_name(buffer: Option<Buffer>, tensor: Tensor) -> String {
    let prefix = match buffer {
        None => "",
        Some(Buffer::Weights) => "optimizer.weights.",
        Some(Buffer::Variance) => "optimizer.variance.",
        Some(Buffer::Momentum) => "optimizer.momentum.",
        Some(Buffer::EvenMomentum) => "optimizer.even_momentum.",
        Some(Buffer::Averaged) => "optimizer.averaged.",
        Some(Buffer::Anchor) => "optimizer.anchor.",
    };
    format!("{prefix}{tensor}")
}
