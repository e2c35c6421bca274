//! Errors of reading and writing net files.

use std::error::Error;
use std::path::PathBuf;
use std::{fmt, io};

use crate::file_type::DOWNLOAD_HINT;
use crate::headerless::LayoutDescriptionError;
use crate::{Architecture, ArchitectureError, DetectedFileType, Preset};

/// The advice that ends the message for a well-formed header that matches no architecture.
struct NewerNetHint;

impl fmt::Display for NewerNetHint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [.., newest] = Preset::ALL;
        write!(f, "the net is newer than this program knows (up to {newest}), or made for a fork; look for an update")
    }
}

/// Why bytes are not a usable net.
#[derive(Debug)]
#[non_exhaustive]
pub enum ReadError {
    /// Reading failed.
    Io(io::Error),
    /// The file does not start like a net.
    WrongFileType(DetectedFileType),
    /// The file is truncated.
    Truncated {
        /// The section that is incomplete.
        section: String,
        /// The offset at which that section should end.
        required_len: u64,
        /// The file's length.
        len: u64,
    },
    /// The file has bytes after the last stack.
    TrailingBytes {
        /// The offset at which the net ends.
        end: u64,
        /// The file's length.
        len: u64,
    },
    /// A section contains invalid data.
    Damaged {
        /// The name of the section.
        section: String,
        /// The byte offset of the invalid data.
        offset: u64,
        /// What was expected there.
        expected: String,
    },
    /// The header's hash matches no known feature blocks.
    UnknownFeatures {
        /// The transformer's hash word.
        hash: u32,
    },
    /// The transformer is known, but the header's stack hash matches no dense layers.
    UnknownStackHash {
        /// The stack hash.
        hash: u32,
    },
    /// The length of the file's stack table does not match the stack keys.
    UnknownStackKeys {
        /// The number of combinations of the detected or requested keys.
        expected: usize,
        /// The number of entries in the table.
        actual: usize,
    },
    /// The transformer is known, but no known dense layers fit the rest of the file.
    UnknownLayers {
        /// The names of the feature blocks.
        features: String,
        /// The transformer's width.
        l1: usize,
        /// The file's length.
        len: u64,
    },
    /// The header does not match the requested architecture.
    WrongArchitecture {
        /// The requested architecture.
        requested: Box<Architecture>,
        /// The file's architecture, if it could be detected.
        detected: Option<Box<Architecture>>,
    },
    /// The size of a headerless file does not match its architecture.
    WrongSize {
        /// The architecture, formatted for display.
        architecture: String,
        /// The expected size in bytes, without padding.
        required_len: u64,
        /// The file's length.
        len: u64,
    },
    /// The layout description of a headerless net is damaged, or describes another architecture.
    Description(LayoutDescriptionError),
    /// The architecture from the caller or the description is invalid.
    Architecture(ArchitectureError),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::WrongFileType(kind) => write!(f, "not a Stockfish NNUE file: {kind}"),
            Self::Truncated { section, required_len, len } => write!(
                f,
                "the file is cut off at byte {len}, in {section}, which should end at byte \
                 {required_len}; {DOWNLOAD_HINT}"
            ),
            Self::TrailingBytes { end, len } => write!(
                f,
                "the net ends at byte {end}, but the file has {len} bytes, which engines reject; \
                 {DOWNLOAD_HINT}"
            ),
            Self::Damaged { section, offset, expected } => {
                write!(f, "the file is damaged at byte {offset}, in {section}: expected {expected}; {DOWNLOAD_HINT}")
            }
            Self::UnknownFeatures { hash } => write!(
                f,
                "the version word is Stockfish's, but the transformer hash {hash:08X} is that of no known \
                 features and width; {NewerNetHint}"
            ),
            Self::UnknownStackHash { hash } => write!(
                f,
                "the version word is Stockfish's, but the stack hash {hash:08X} is that of no known dense \
                 layers; {NewerNetHint}"
            ),
            Self::UnknownStackKeys { expected, actual } => write!(
                f,
                "the stack table has {actual} entries, but the stack keys have {expected} combinations; name \
                 the keys in its architecture, as in sfnnv20,keys=piececount:queen; otherwise {NewerNetHint}"
            ),
            Self::UnknownLayers { features, l1, len } => write!(
                f,
                "the header says {features} with L1 {l1}, but no known layers fit a file of {len} \
                 bytes; if it is cut off, {DOWNLOAD_HINT}, else name its architecture"
            ),
            Self::WrongArchitecture { requested, detected } => {
                write!(f, "the header is not that of {requested}")?;
                detected.iter().try_for_each(|detected| write!(f, "; the file holds {detected}"))
            }
            Self::WrongSize { architecture, required_len, len } => write!(
                f,
                "it has {len} bytes, but {architecture} takes {required_len} and some padding; the \
                 recipe describes another net, or the file is cut off"
            ),
            Self::Description(error) => error.fmt(f),
            Self::Architecture(error) => error.fmt(f),
        }
    }
}

impl Error for ReadError {}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<ArchitectureError> for ReadError {
    fn from(error: ArchitectureError) -> Self {
        Self::Architecture(error)
    }
}

/// A [`ReadError`] and the file that it is about.
#[derive(Debug)]
pub struct LoadError {
    /// The file.
    pub path: PathBuf,
    /// The cause.
    pub reason: ReadError,
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.reason)
    }
}

impl Error for LoadError {}

pub(crate) const STOCKFISH_18_MAX_DESCRIPTION_BYTES: usize = 256;

/// Why a net was not written.
#[derive(Debug)]
#[non_exhaustive]
pub enum WriteError {
    /// Writing failed.
    Io(io::Error),
    /// The description is longer than an engine for this net can read. Nothing was written.
    DescriptionTooLong {
        /// Its length in bytes, with the architecture tag if the net needs one.
        len: usize,
        /// The maximum length in bytes.
        limit: usize,
    },
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::DescriptionTooLong { len, limit } => {
                write!(f, "the description has {len} bytes, but ")?;
                if *limit == STOCKFISH_18_MAX_DESCRIPTION_BYTES {
                    write!(f, "Stockfish 18 aborts on more than {limit}; shorten it")
                } else {
                    write!(f, "the limit is {limit}; shorten it")
                }
            }
        }
    }
}

impl Error for WriteError {}

impl From<io::Error> for WriteError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
