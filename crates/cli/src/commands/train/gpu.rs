//! Training on a GPU. A build without the `cuda` feature has `no_gpu.rs` instead.

use anyhow::Context;
use nnue_ranks::Ranks;
use nnue_sparse_kernels::cuda::{self, Capacity, Cuda, CudaError, LaunchChoices};
use nnue_sparse_kernels::{Backend, Error, Topology};

use super::abort::abort_with;
use crate::failure;
use crate::progress::print_diagnostic;

/// Active features of a position that memory is reserved for: 32 pieces for each side, and more for
/// each further block. The buffers grow for batches that have more.
const PIECE_FEATURES: usize = 64;
const FEATURES_PER_FURTHER_BLOCK: usize = 40;
const GPU_ERROR_CONTEXT: &str = "cannot train on a GPU (--device cpu needs none)";

pub(crate) struct Gpu {
    device: cuda::Gpu,
    launch_choices: LaunchChoices,
    uses_host_features: bool,
}

/// Whether `error` says only that the machine has no usable GPU, in which case it is printed as a
/// note. A GPU that is there but does not work stays an error: it must not fall back to the CPU.
pub(super) fn can_fall_back_to_cpu(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(Error::Cuda(CudaError::NoDevice { count: 0, .. })) => {
            print_diagnostic("note: the NVIDIA driver sees no GPU, so training runs on the CPU")
        }
        Some(Error::Cuda(cause)) if cause.is_gpu_unavailable() => {
            print_diagnostic(format_args!("note: training runs on the CPU, because {cause}"))
        }
        _ => return false,
    }
    true
}

/// Whether a GPU has failed within a step, so that the other ranks may wait in NCCL for ever.
pub(super) fn can_deadlock_ranks(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(nnue_train::Error::Backend(Error::Cuda(_))))
}

impl Gpu {
    pub(super) fn count() -> anyhow::Result<usize> {
        cuda::Gpu::count().context(GPU_ERROR_CONTEXT)
    }

    pub(super) fn open(ordinal: u32, launch_choices: Option<&str>, uses_host_features: bool) -> anyhow::Result<Self> {
        Ok(Self {
            launch_choices: launch_choices.map_or(Ok(LaunchChoices::default()), str::parse).map_err(failure::usage)?,
            uses_host_features,
            device: cuda::Gpu::open(ordinal as usize).context(GPU_ERROR_CONTEXT)?,
        })
    }

    pub(super) fn describe(&self) -> String {
        self.device.to_string()
    }

    pub(super) fn create_backend(
        &self,
        topology: Topology,
        positions: usize,
        ranks: &Ranks,
    ) -> anyhow::Result<Box<dyn Backend>> {
        let capacity = Capacity {
            positions,
            indices: positions
                * (PIECE_FEATURES + (topology.transformer.tables.len() - 1) * FEATURES_PER_FURTHER_BLOCK),
        };
        // In this order, a lack of memory is reported with the run's needs and not the trial's.
        let backend = Cuda::new(&self.device, topology, capacity)?;
        let report = |choices| print_diagnostic(format_args!("GPU launch choices: --cuda-launch {choices}"));
        let backend = backend.with_launch_choices(self.launch_choices, report).map_err(failure::usage)?;
        let backend = if self.uses_host_features { backend.with_host_features() } else { backend };
        self.device.compare_with_cpu(backend.topology())?;
        if ranks.world_size() == 1 {
            return Ok(Box::new(backend));
        }
        match backend.with_process_group(ranks) {
            Err(error @ Error::Cuda(CudaError::Nccl { .. })) => abort_with(ranks, error.into()),
            backend => Ok(Box::new(backend?)),
        }
    }
}
