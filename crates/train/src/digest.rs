//! SHA-256 digests, which identify nets.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

/// The SHA-256 of a file, in hexadecimal.
///
/// # Errors
///
/// If `path` cannot be read.
pub fn compute_file_digest(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    hash_stream(&mut hasher, File::open(path)?)?;
    Ok(format_hex(&hasher.finalize()))
}

/// Adds the rest of `input` to `hasher`.
///
/// # Errors
///
/// If `input` cannot be read.
pub fn hash_stream(hasher: &mut Sha256, input: impl Read) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 18, input);
    while !reader.fill_buf()?.is_empty() {
        hasher.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(())
}

/// A digest in hexadecimal, as in the names of nets.
pub fn format_hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
