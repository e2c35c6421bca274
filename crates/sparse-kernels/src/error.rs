//! The crate's error type.

use crate::Tensor;

/// An error of a layer or a backend.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology violates a constraint.
    #[error("unusable network: {0}")]
    Topology(&'static str),
    /// The batch has no position.
    #[error("the batch is empty")]
    EmptyBatch,
    /// The backend cannot compute the features of a packed batch.
    #[error("the batch is packed, but this backend takes only feature indices")]
    PackedBatch,
    /// An index or count is too high.
    #[error("{name} {actual} is out of range: it must be below {limit}")]
    OutOfRange {
        /// The name of the value.
        name: &'static str,
        /// Its value.
        actual: usize,
        /// The exclusive upper bound.
        limit: usize,
    },
    /// A sparse vector has an index outside the layer's inputs.
    #[error("index {actual} is neither -1 nor one of the layer's {inputs} inputs")]
    SparseIndex {
        /// The index.
        actual: i32,
        /// The layer's inputs.
        inputs: usize,
    },
    /// The topology has no such tensor.
    #[error("the network has no tensor {0}")]
    NoSuchTensor(Tensor),
    /// A slice has the wrong length.
    #[error("{name} has {actual} values, expected {expected}")]
    Length {
        /// The slice's name.
        name: String,
        /// Its length.
        actual: usize,
        /// The expected length.
        expected: usize,
    },
    /// A memory allocation failed.
    #[error("cannot allocate {} MB; try a smaller network or batch", bytes.div_ceil(1_000_000))]
    Memory {
        /// The requested size.
        bytes: usize,
    },
    /// The thread pool could not be created.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    /// Another rank has exited.
    #[error(transparent)]
    RankExited(#[from] nnue_ranks::RankExitedError),
    /// The operation needs the full tables, but each rank has only its shard.
    #[error("the weights are sharded across the ranks; call `gather_shards` first")]
    Sharded,
    /// A GPU cannot be used, or has failed.
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(#[from] crate::cuda::CudaError),
}

impl Error {
    pub(crate) fn check_below(name: &'static str, actual: usize, limit: usize) -> Result<(), Self> {
        if actual < limit {
            return Ok(());
        }
        Err(Self::OutOfRange { name, actual, limit })
    }

    pub(crate) fn check_length(name: impl ToString, actual: usize, expected: usize) -> Result<(), Self> {
        if actual == expected {
            return Ok(());
        }
        Err(Self::Length { name: name.to_string(), actual, expected })
    }
}
