//! Recognizing a file by its content, whatever its path or modification time.

use rayon::prelude::*;

use super::{Dataset, InputFile};
use crate::{Error, mix_seed};

/// A file is hashed whole up to this many blocks, and else in this many evenly spaced ones.
const BLOCK_COUNT: u64 = 16;
const BLOCK_BYTES: u64 = 128 << 10;

impl InputFile {
    fn compute_fingerprint(&self) -> Result<u64, Error> {
        if let Some(&fingerprint) = self.fingerprint.get() {
            return Ok(fingerprint);
        }
        let block_count = self.size.div_ceil(BLOCK_BYTES).min(BLOCK_COUNT);
        let last_start = self.size.saturating_sub(BLOCK_BYTES);
        // Offsets into the file mean something else in another format.
        let (mut checksum, mut block) = (crc32c::crc32c(self.format.name().as_bytes()), Vec::new());
        for index in 0..block_count {
            let start = last_start * index / (block_count - 1).max(1);
            self.read(start, self.size.min(start + BLOCK_BYTES), &mut block)?;
            checksum = crc32c::crc32c_append(checksum, &block);
        }
        Ok(*self.fingerprint.get_or_init(|| mix_seed(&[self.size, checksum.into()])))
    }
}

impl Dataset {
    /// For each file, a hash of its size, its format and up to 2 MiB of its bytes. Each is computed once.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if a file cannot be read.
    pub fn compute_fingerprints(&self) -> Result<Vec<u64>, Error> {
        self.sources().par_iter().map(InputFile::compute_fingerprint).collect()
    }
}
