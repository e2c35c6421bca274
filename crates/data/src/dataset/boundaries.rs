//! Finding where decoding can start in the middle of a file.

use super::InputFile;
use crate::Error;

const FIRST_WINDOW_BYTES: u64 = 1 << 16;
/// Beyond the longest line or game. Binpack headers are found across windows too.
const MAX_WINDOW_BYTES: u64 = 32 << 20;
/// More than a boundary needs around it in any binary format.
const OVERLAP_BYTES: u64 = 64;

impl InputFile {
    /// The first offset from `offset` on that is recognizably the start of a binpack chunk, game,
    /// record or line, or else the file's size. The file must not be sequential.
    pub(crate) fn find_chunk_start(&self, offset: u64) -> Result<u64, Error> {
        if offset == 0 || offset >= self.size {
            return Ok(offset.min(self.size));
        }
        if let Some(record_bytes) = self.format.record_bytes() {
            return Ok(offset.next_multiple_of(record_bytes).min(self.size));
        }
        let mut start = offset.saturating_sub(self.format.boundary_prefix_bytes());
        let (mut window_bytes, mut window) = (FIRST_WINDOW_BYTES, Vec::new());
        loop {
            let end = self.size.min(start + window_bytes);
            self.read(start, end, &mut window)?;
            match self.decoder.find_boundary(&window) {
                Some(index) => return Ok(start + index as u64),
                None if end == self.size => return Ok(end),
                None if window_bytes < MAX_WINDOW_BYTES => window_bytes *= 2,
                None => start = end - OVERLAP_BYTES,
            }
        }
    }
}
