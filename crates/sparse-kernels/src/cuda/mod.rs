//! Training on an NVIDIA GPU, with the feature `cuda`.
//!
//! ```no_run
//! use nnue_sparse_kernels::cuda::{Capacity, Cuda, Gpu};
//!
//! # fn start(topology: nnue_sparse_kernels::Topology) -> Result<(), nnue_sparse_kernels::Error> {
//! let gpu = Gpu::open(0)?;
//! gpu.compare_with_cpu(&topology)?;
//! let backend = Cuda::new(&gpu, topology, Capacity { positions: 16384, indices: 64 * 16384 })?;
//! # Ok(()) }
//! ```

mod arguments;
mod backend;
mod batch_buffers;
mod capacity;
mod compare;
mod deferral;
mod dense;
mod dense_buffers;
mod device_tables;
mod driver;
mod error;
mod launch_choices;
mod layers;
mod layout;
mod linear;
mod links;
mod mirror;
mod network;
mod packed_upload;
mod parameters;
mod pass;
mod readout;
mod shards;
mod sort;
mod sort_buffers;
mod tuning;
mod unpack;
mod update;
mod update_plan;
mod upload;

pub use self::backend::Cuda;
pub use self::driver::Gpu;
pub use self::error::{CudaError, Version};
pub use self::launch_choices::LaunchChoices;
pub use self::linear::{CudaLinear, DeviceFloats, DeviceInput};
pub use capacity::Capacity;
