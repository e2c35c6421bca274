//! Import errors.

use std::io;
use std::path::PathBuf;

/// A file cannot be imported.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// The cause.
    pub kind: ImportErrorKind,
}

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportErrorKind {
    /// Reading failed.
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    /// The archive's directory, which comes last, cannot be read.
    #[error("expected a whole zip archive ({0}); it may be cut off, so copy it again")]
    Archive(String),
    /// The archive has no `data.pkl`.
    #[error("it is a zip archive but not a PyTorch file, as it has no data.pkl; unpack it first")]
    NoPickle,
    /// One of the archive's files is missing or unusable.
    #[error("its entry {name} {reason}; copy the file again as PyTorch wrote it")]
    Entry {
        /// The entry.
        name: String,
        /// The cause.
        reason: String,
    },
    /// The pickle is damaged, or is not one that `torch.save` writes.
    #[error("cannot read byte {offset} of its data.pkl: expected {expected}")]
    Pickle {
        /// The byte offset of the instruction.
        offset: usize,
        /// The expected content.
        expected: &'static str,
    },
    /// A tensor of the model is absent.
    #[error("it has no tensor {0}; expected a .ckpt or .pt of nnue-pytorch, from 2022 to commit 5441e7a")]
    Missing(String),
    /// The model has a tensor of unknown meaning.
    #[error("its model has the unknown tensor {0}; it is from a fork, or newer than this program knows")]
    Unknown(String),
    /// The stack keys or the stack factors do not fit the tensors.
    #[error(
        "{0}; a .ckpt names neither its stack keys nor its stack factors, so pass its run's --ls-keys and --ls-factors"
    )]
    Stacks(String),
    /// The file has no state of AdamW.
    #[error("it has no state of PyTorch's AdamW; start from its weights alone with --resume-from-model")]
    NoOptimizerState,
    /// The tensors of the optimizer's state cannot be matched to those of the model.
    #[error(
        "its AdamW state is not in one of nnue-pytorch's parameter orders; start from its weights alone with --resume-from-model"
    )]
    ParameterOrder,
    /// A tensor has the wrong shape or type.
    #[error("its tensor {name} has the shape {shape:?}; expected {expected}")]
    Tensor {
        /// The tensor's key.
        name: String,
        /// Its shape.
        shape: Vec<usize>,
        /// The expected shape or type.
        expected: String,
    },
    /// The shapes give an architecture that is beyond the limits.
    #[error("{0}")]
    Model(#[from] nnue_model::Error),
}
