//! Errors in reading and writing training data.

use std::io;

use nnue_features::{FenError, PositionError};

use crate::format::MAX_BINPACK_PLY;
use crate::{FilterCounts, Format};

/// A failure to read training data.
// Large fields are boxed: an error larger than an entry slows iterators of both by a third.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be opened or read.
    #[error("cannot read {name}")]
    Io {
        /// The file.
        name: String,
        /// The underlying I/O error.
        source: io::Error,
    },
    /// A file is not well-formed.
    #[error("{name}, offset {offset}: {damage}")]
    Damaged {
        /// The file.
        name: String,
        /// Where the chunk, chain, game or record in error starts, in decompressed bytes.
        offset: u64,
        /// The format violation.
        damage: Box<FormatError>,
    },
    /// A text file is not well-formed.
    #[error("{name}, line {line}: {damage}")]
    InvalidLine {
        /// The file.
        name: String,
        /// Counted from 1.
        line: u64,
        /// The format violation.
        damage: Box<FormatError>,
    },
    /// A file's content does not match its extension or its explicit format.
    #[error(
        "{name} does not read as {expected}, but as {likely}; if it is that, pass --format {likely}, or add :{likely} to its path"
    )]
    FormatMismatch {
        /// The file.
        name: String,
        /// The format that was tried.
        expected: Format,
        /// A format that matches the start of the file.
        likely: Format,
        /// The parse error, if the file may be malformed text of the expected format.
        #[source]
        cause: Option<Box<Self>>,
    },
    /// A setting after a path is invalid.
    #[error("{name}, {problem}")]
    Setting {
        /// The path.
        name: String,
        /// The setting, and its valid values.
        problem: Box<str>,
    },
    /// The point of view of the scores follows from neither the format nor the content.
    #[error(
        "cannot establish whether the scores in {name} are White's or those of the side to move; add :score-pov=white or :score-pov=mover to its path"
    )]
    UnknownPointOfView {
        /// The file.
        name: String,
    },
    /// The content of a file contradicts the point of view of its format.
    #[error("{name}: {problem}")]
    WrongPointOfView {
        /// The file.
        name: String,
        /// The labels that have the wrong sign, and the settings that fit them.
        problem: Box<str>,
    },
    /// A shuffle or a deduplication could not use its temporary files.
    #[error("cannot use temporary files in {directory}")]
    TemporaryFile {
        /// The directory of the temporary files.
        directory: String,
        /// The underlying I/O error.
        source: io::Error,
    },
    /// A second pass over the data found other entries than the first.
    #[error("the input changed while it was read")]
    InputChanged,
    /// A file to train on has no scores.
    #[error(
        "{name} is a list of positions without scores, so it cannot be trained on; score it with `data relabel`, or if its lines are `FEN | score | result`, add :bullet-text to its path"
    )]
    Unlabeled {
        /// The file.
        name: String,
    },
    /// The list of files is empty.
    #[error("no data files were given")]
    NoFiles,
    /// An option is out of range.
    #[error("{option} is {actual}, expected {expected}")]
    Option {
        /// The option, spelled as its flag.
        option: String,
        /// Its value.
        actual: f64,
        /// The allowed values.
        expected: &'static str,
    },
    /// The filters dropped every position in a large amount of data.
    #[error(
        "the filters dropped every position in {names}: {counts}; relax them or turn them off, or if the plies are placeholders, add :plies=no to the path"
    )]
    AllFiltered {
        /// The files.
        names: String,
        /// What dropped the positions.
        counts: Box<FilterCounts>,
    },
    /// One side of the validation split has no games.
    #[error("{names} has no games for {purpose}; use more data")]
    NoGames {
        /// The files.
        names: String,
        /// "training" or "validation".
        purpose: &'static str,
    },
    /// A saved [`DataPosition`](crate::DataPosition) does not fit the files.
    #[error("the saved data position belongs to other files than {names}; give the same files in the same order")]
    DatasetMismatch {
        /// The files that were given now.
        names: String,
    },
    /// Another rank cannot read its shard of the data.
    #[error("{0}")]
    RemoteRank(String),
    /// Another rank has exited.
    #[error(transparent)]
    RankExited(#[from] nnue_ranks::RankExitedError),
    /// The loader has already reported an error, or one of its threads has panicked.
    #[error("the data loader has stopped")]
    Stopped,
    /// A [single pass](crate::Loader::start_single_pass) has no more batches.
    #[error("all of the data has been read")]
    EndOfData,
    /// A thread could not be spawned.
    #[error("cannot start a thread of the data loader; raise the limit on memory or processes, or lower --num-workers")]
    Thread(#[source] io::Error),
}

impl Error {
    pub(crate) fn io(name: &str, source: io::Error) -> Self {
        let name = name.to_owned();
        Self::Io { name, source }
    }

    pub(crate) fn from_setting(name: &str, setting: &str, expected: &str) -> Self {
        Self::Setting { name: name.to_owned(), problem: format!("setting `{setting}`: {expected}").into() }
    }
}

/// A failure to write training data.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An entry that starts a binpack chain has a ply beyond 14 bits.
    #[error("an entry has ply {0}, but binpack holds at most {MAX_BINPACK_PLY}")]
    Ply(u16),
    /// The format has no writer.
    #[error("{0} can be read but not written; choose another format")]
    ReadOnly(Format),
}

/// A violation of a file's format.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    /// The file has no bytes.
    #[error("the file is empty; expected training data")]
    Empty,
    /// A chunk does not start with `BINP`.
    #[error("expected a chunk starting with \"BINP\", found \"{}\"; the file is damaged, or needs --format, or the extension of its compression", .0.escape_ascii())]
    Magic(Vec<u8>),
    /// A chunk's length is beyond the format's limit.
    #[error("the chunk header specifies {0} bytes, expected at most 100 MiB; the file is damaged")]
    ChunkTooLong(u32),
    /// The file ends inside a chunk.
    #[error(
        "the chunk needs {required_bytes} bytes but the file has only {remaining_bytes} more; it is cut off, so fetch it again, or add :max-damage=0.001 to its path to read the rest"
    )]
    Truncated {
        /// The chunk's size, header included.
        required_bytes: u64,
        /// The bytes from the chunk's start to the end of the file.
        remaining_bytes: u64,
    },
    /// Decompression failed, with this message.
    #[error(
        "decompression failed shortly after this decompressed offset ({0}); it is damaged or cut off, so fetch it again"
    )]
    Compressed(String),
    /// A stored position is invalid.
    #[error("invalid position: {0}; the file is damaged")]
    Position(#[from] PositionError),
    /// A chain breaks a rule; the text says which.
    #[error("the chain of moves here {0}; the file is damaged")]
    Chain(&'static str),
    /// A record or game holds something impossible; the text says what.
    #[error("the data here has {0}; the file is damaged, or needs --format")]
    Record(&'static str),
    /// The file ends inside a record, entry or game.
    #[error("the last entry or game is unfinished; the file is cut off, so fetch it again or remove that part")]
    IncompleteItem,
    /// A line, entry or game is beyond the limit on its size.
    #[error("the line, entry or game here does not end within 20 MiB; the file is damaged, or needs --format")]
    ItemTooLong,
    /// A text has a malformed FEN.
    #[error("not a FEN: {0}")]
    Fen(#[from] FenError),
    /// A text file has an unexpected token.
    #[error("expected {expected}, found {actual:?}")]
    Text {
        /// The expected syntax.
        expected: &'static str,
        /// An excerpt of the actual text.
        actual: String,
    },
    /// An entry of a `.plain` file lacks the line with this key.
    #[error("the entry that starts here has no `{0}` line")]
    MissingKey(&'static str),
    /// A line is not an object of Lichess's evaluation database.
    #[error("expected one JSON object a line, with `fen` and `evals`; at column {column}: {reason}")]
    Json {
        /// The JSON parser's message.
        reason: String,
        /// Counted from 1.
        column: usize,
    },
    /// More of the file is damaged than may be skipped.
    #[error(
        "{first}; {damaged_bytes} bytes are damaged so far, over the limit of {max_percent}% of the file; to skip more, add :max-damage=FRACTION to its path"
    )]
    OverLimit {
        /// The first damage in the chunk that exceeded the limit.
        first: Box<Self>,
        /// The damaged bytes in the chunks read so far.
        damaged_bytes: u64,
        /// The limit.
        max_percent: f64,
    },
}

impl FormatError {
    pub(crate) fn into_error(self, name: &str, offset: u64) -> Error {
        let name = name.to_owned();
        Error::Damaged { name, offset, damage: Box::new(self) }
    }
}

/// A format error, and its offset in the bytes being decoded.
#[derive(Debug)]
pub(crate) struct DecodeError(pub(crate) usize, pub(crate) FormatError);
