//! The unit of decoding.

use std::ops::Range;
use std::sync::Arc;

use crate::FormatError;

/// A byte range of a file. Offsets count decompressed bytes.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub(crate) start: u64,
    /// The chunk without its header.
    pub(crate) payload: Range<u64>,
    pub(crate) is_last: bool,
    /// The bytes from `start` on, for a sequential file. Other files are read by the decoding thread.
    pub(super) bytes: Option<Arc<Vec<u8>>>,
    /// If a binpack header is invalid, the chunk reaches to the next valid one.
    pub(super) header_damage: Option<Arc<FormatError>>,
}

impl Chunk {
    pub(super) fn len(&self) -> u64 {
        self.payload.end - self.start
    }
}
