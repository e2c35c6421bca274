//! The memory that a stage needs, from the sizes of its largest allocations.

use std::num::NonZeroUsize;

use nnue_data::{Entry, MAX_PREFETCH_BATCHES, SHUFFLE_BUFFER_ENTRIES};
use nnue_sparse_kernels::{CpuFootprint, Label};
use serde::Serialize;

use crate::stage_plan::StagePlan;
use crate::validation::{MAX_PRELOAD_BYTES, fits_cache};
use crate::{Error, ValidationData};

const FLOAT_BYTES: usize = size_of::<f32>();
const INDEX_BYTES: usize = size_of::<u32>();
/// An entry, with its index in a shuffle buffer or its file and slot in the validation cache.
const ENTRY_BYTES: usize = size_of::<Entry>() + 2 * INDEX_BYTES;
/// The code, the stacks and the small allocations.
const BASE_BYTES: usize = 24 << 20;

/// One is used while the next is filled.
const SHUFFLE_BUFFER_COUNT: f64 = 2.0;
/// The spare capacity of their vectors, in unscaled buffers.
const SPARE_BUFFER_COUNT: f64 = 0.5;
/// Besides one for each worker: one more in the queue, one that waits for the queue, and one in use.
const EXTRA_BATCH_COUNT: usize = 3;

/// The peak memory of one rank in a stage, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryEstimate {
    /// The resident memory of the process: the sum of the three parts, and a constant for the program.
    pub host_bytes: usize,
    /// The weights and the optimizer's state. With a GPU, the copy from which a checkpoint is written.
    pub state_bytes: usize,
    /// The scratch memory of a step on the CPU, and that of saving and exporting.
    pub scratch_bytes: usize,
    /// The shuffle buffers, the prepared batches and the validation positions.
    pub data_bytes: usize,
    /// With a GPU, a lower bound on its memory: the state, the gradient, the rounded weights and the accumulators.
    pub min_gpu_bytes: Option<usize>,
}

impl MemoryEstimate {
    /// `batch_index_count` is the number of active features in this rank's shard of a batch, or `None` if the stage
    /// takes no step. `on_host` is whether the backend is the CPU.
    pub(crate) fn for_stage(
        plan: &StagePlan,
        batch_index_count: Option<usize>,
        thread_count: NonZeroUsize,
        on_host: bool,
    ) -> Result<Self, Error> {
        // The first steps may be unrounded, which takes more memory.
        let topology = plan.model.topology(plan.stage.quantization.get_precision_at(0));
        let parameter_bytes = FLOAT_BYTES * topology.parameter_count();
        let (position_count, index_count) = batch_index_count.map_or((0, 0), |count| (plan.get_shard().len(), count));
        let cpu = CpuFootprint::new(&topology, position_count, index_count, thread_count.get());
        let buffer_bytes = if on_host { cpu.buffer_bytes } else { parameter_bytes };
        let buffer_count = plan.optimizer.used_buffers().len();
        let average_bytes = plan.stage.optimizer.swa_start_epoch.map_or(0, |_| parameter_bytes);
        let net_bytes = plan.model.architecture().raw_file_len() as usize;

        // Saving frees the accumulators, and then copies one tensor at a time. The net is exported in the background.
        let max_tensor_len = topology.tensors().into_iter().map(|tensor| topology.len(tensor)).max().unwrap_or(0);
        let mut scratch_bytes = (FLOAT_BYTES * max_tensor_len).max(net_bytes);
        if on_host && batch_index_count.is_some() {
            let distributed_gradient_bytes = if plan.ranks.world_size() > 1 { buffer_bytes } else { 0 };
            scratch_bytes =
                scratch_bytes.max(cpu.accumulator_bytes + net_bytes) + cpu.workspace_bytes + distributed_gradient_bytes;
        }
        let state_bytes = buffer_count * buffer_bytes + average_bytes;
        let data_bytes = batch_index_count.map_or(Ok(0), |index_count| count_data_bytes(plan, index_count))?;
        Ok(Self {
            host_bytes: BASE_BYTES + state_bytes + scratch_bytes + data_bytes,
            state_bytes,
            scratch_bytes,
            data_bytes,
            min_gpu_bytes: (!on_host)
                .then_some((buffer_count + 1) * parameter_bytes + net_bytes + cpu.accumulator_bytes),
        })
    }
}

fn count_data_bytes(plan: &StagePlan, index_count: usize) -> Result<usize, Error> {
    let buffer_len = plan.data.estimate_shuffle_buffer_len(&plan.stage.filters, &plan.surveys)?;
    let spare_count = SPARE_BUFFER_COUNT * buffer_len.min(SHUFFLE_BUFFER_ENTRIES as f64);
    let entry_count = SHUFFLE_BUFFER_COUNT * buffer_len + spare_count + count_validation_entries(plan);
    let batch_bytes = plan.get_shard().len() * (ENTRY_BYTES + size_of::<Label>()) + INDEX_BYTES * index_count;
    let batch_count = plan.worker_count.get().min(MAX_PREFETCH_BATCHES) + EXTRA_BATCH_COUNT;
    Ok(ENTRY_BYTES * entry_count as usize + batch_count * batch_bytes)
}

/// The entries in the validation cache, and in the second loader that reads them during training.
fn count_validation_entries(plan: &StagePlan) -> f64 {
    let (data, max_position_count) = (&plan.validation_data, plan.stage.get_max_validation_positions());
    // An uncompressed entry takes at least two bytes.
    let mut position_count = max_position_count.min(data.size() / 2) as f64;
    let mut buffer_count = SHUFFLE_BUFFER_COUNT + SPARE_BUFFER_COUNT;
    match plan.validation_kind {
        // The search for held-out positions in the training games reads many buffers.
        ValidationData::HeldOut => {
            position_count = position_count.min(plan.stage.validation.validation_split * data.size() as f64 / 2.0);
        }
        _ => buffer_count = buffer_count.min(1.0 + position_count / SHUFFLE_BUFFER_ENTRIES as f64),
    }
    let buffered_count = buffer_count * SHUFFLE_BUFFER_ENTRIES as f64;
    match fits_cache(data, max_position_count) {
        _ if max_position_count == 0 => 0.0,
        true if data.size() <= MAX_PRELOAD_BYTES => position_count,
        true => position_count + buffered_count,
        false => buffered_count,
    }
}
