//! The error type.

use nnue_format::ArchitectureError;
use nnue_quant::{ScaleError, Unfit};
use nnue_sparse_kernels::Tensor;

/// A model cannot be built, loaded or exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The architecture exceeds a limit.
    #[error(transparent)]
    Architecture(#[from] ArchitectureError),
    /// Its scales overflow.
    #[error(transparent)]
    Scale(#[from] ScaleError),
    /// A custom feature set is not registered.
    #[error(transparent)]
    MissingFeatureSet(#[from] nnue_features::MissingFeatureSetError),
    /// The feature string names other blocks than the architecture has.
    #[error("{architecture} does not have the features {features}")]
    Features {
        /// The architecture, formatted for display.
        architecture: String,
        /// The feature string.
        features: String,
    },
    /// The stack factors do not fit the stack keys.
    #[error("invalid stack factors: {0}")]
    StackFactors(String),
    /// Weights belong to another model.
    #[error("the weights are those of {actual}, and do not fit {expected}")]
    Mismatch {
        /// The model that they belong to.
        actual: String,
        /// The model that they were requested for.
        expected: String,
    },
    /// No weights of a model evaluate exactly as those of another.
    #[error("{source_model} cannot grow into {target_model} and keep its evaluations, because {reason}")]
    Growth {
        /// The model of the weights.
        source_model: String,
        /// The model that they were to grow into.
        target_model: String,
        /// What would change.
        reason: String,
    },
    /// A value cannot be converted.
    #[error("the tensor {tensor} {value}")]
    Quantization {
        /// The tensor that contains the value.
        tensor: Tensor,
        /// The cause.
        value: Unfit,
    },
    /// A [`Source`](crate::Source) failed.
    #[error("cannot read the tensor {tensor}: {cause}")]
    Read {
        /// The tensor that was being read.
        tensor: Tensor,
        /// The I/O error.
        cause: std::io::Error,
    },
    /// The backend failed.
    #[error(transparent)]
    Backend(#[from] nnue_sparse_kernels::Error),
}
