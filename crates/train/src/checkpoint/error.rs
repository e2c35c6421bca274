//! Checkpoint errors, and the format versions that they name.

use std::io;

pub(super) const VERSION: &str = "2";
/// Has no checksums, and stores every buffer of the optimizer.
pub(super) const VERSION_1: &str = "1";

/// Why a file is not a usable checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// Reading failed.
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    /// It does not start like a safetensors file.
    #[error(
        "expected a safetensors checkpoint, but byte 0 starts something else; \
         to train from a .nnue or .pt, use --resume-from-model"
    )]
    NotSafetensors,
    /// Another program wrote it.
    #[error("it is a safetensors file, but not one that nnue-cli wrote")]
    OtherProgram,
    /// It has another format version.
    #[error("its format version is {0}, and this nnue-cli reads {VERSION_1} and {VERSION}; use a newer one")]
    Version(String),
    /// It is shorter or longer than its header says.
    #[error("it ends at byte {actual}, not at {expected}; it is cut off or damaged, so copy it again")]
    Length {
        /// The file's size.
        actual: u64,
        /// The size that its header implies.
        expected: u64,
    },
    /// A part of the header is missing or invalid.
    #[error("its {part} is damaged: {reason}")]
    Damaged {
        /// The part.
        part: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Its bytes are not those that were written.
    #[error("the checksum of its {part} is {actual}, expected {expected}; the file is damaged")]
    Checksum {
        /// The bytes that the checksum covers.
        part: &'static str,
        /// The checksum in the header.
        expected: String,
        /// The checksum of the bytes in the file.
        actual: String,
    },
    /// It cannot be resumed.
    #[error("it holds weights but no optimizer state; use --resume-from-model")]
    WeightsOnly,
}
