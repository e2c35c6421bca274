//! Training errors.

use std::io;
use std::path::{Path, PathBuf};

use nnue_quant::Unfit;
use nnue_sparse_kernels::Tensor;

use crate::{CheckpointError, RecipeError};

/// A run cannot start or continue, or a file of weights cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recipe is wrong in itself, or does not fit the weights that it starts from.
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    /// Weights cannot be loaded or exported.
    #[error(transparent)]
    Model(#[from] nnue_model::Error),
    /// The training or validation data cannot be read.
    #[error(transparent)]
    Data(#[from] nnue_data::Error),
    /// A net cannot be read.
    #[error(transparent)]
    Net(#[from] nnue_format::LoadError),
    /// A file has no header that says what it is.
    #[error("{0}; to read a headerless net, give its recipe with --config")]
    NoHeader(nnue_format::LoadError),
    /// A file has no header, and no layout description lies beside it.
    #[error("{0}; a headerless net needs its .txt layout description beside it")]
    NoLayoutDescription(nnue_format::LoadError),
    /// The net that `teacher` names cannot be loaded.
    #[error("cannot load the teacher")]
    Teacher(#[source] Box<Self>),
    /// A checkpoint cannot be read.
    #[error("{}: {reason}", path.display())]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: CheckpointError,
    },
    /// A checkpoint cannot be read, but another of its run can.
    #[error(
        "{}: {reason}. The newest intact checkpoint is {}; to continue from it, pass it to \
         --resume-from-checkpoint, with --out {}",
        path.display(),
        intact.display(),
        run_directory.display()
    )]
    DamagedCheckpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: Box<CheckpointError>,
        /// The run that it belongs to.
        run_directory: PathBuf,
        /// The run's newest checkpoint that passes every check.
        intact: PathBuf,
    },
    /// A file of nnue-pytorch cannot be read.
    #[error(transparent)]
    Import(#[from] nnue_pytorch_import::Error),
    /// The backend cannot be created.
    #[error(transparent)]
    Device(Box<dyn std::error::Error + Send + Sync>),
    /// The backend failed.
    #[error(transparent)]
    Backend(#[from] nnue_sparse_kernels::Error),
    /// Another rank has failed.
    #[error(transparent)]
    RankExited(#[from] nnue_ranks::RankExitedError),
    /// The ranks were started with different inputs.
    #[error(
        "rank {rank} does not have the {property} of rank 0; \
         all need the same command, and the same files at the same paths"
    )]
    RanksDiffer {
        /// The first rank that differs from rank 0.
        rank: usize,
        /// The property that differs.
        property: &'static str,
    },
    /// A file or directory cannot be written.
    #[error("cannot write {}", path.display())]
    Write {
        /// The file or directory.
        path: PathBuf,
        /// The underlying I/O error.
        source: io::Error,
    },
    /// The output directory belongs to another run.
    #[error(
        "{} already exists; choose another --out, or continue that run with --resume",
        .0.display()
    )]
    DirectoryNotEmpty(PathBuf),
    /// Another process is training in the output directory.
    #[error("another run is using {}; stop it, or choose another --out", .0.display())]
    DirectoryLocked(PathBuf),
    /// A run was to be resumed unchanged, but its data files differ.
    #[error(
        "this is not the run's own data ({0}); restore the files, or continue on these with \
         --resume-from-checkpoint"
    )]
    DataChanged(String),
    /// A step's loss or gradient is not a finite number.
    #[error(
        "training diverged in step {step}: the loss or its gradient is not finite; \
         any earlier checkpoint is intact, so lower --lr and go on with --resume-from-checkpoint"
    )]
    Diverged {
        /// The step, counted from 1.
        step: u64,
    },
    /// Weights that were about to be saved are not finite, or too large for any net.
    #[error("the tensor {tensor} {value}; these weights have diverged and were not saved")]
    Overflowed {
        /// The tensor.
        tensor: Tensor,
        /// What is wrong with it.
        value: Unfit,
    },
}

impl Error {
    pub(crate) fn from_write(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Write { path: path.to_owned(), source }
    }
}
