//! Paths of external test files.

use std::path::PathBuf;

/// A file or directory in `NNUE_CONFORMANCE_DIR`, which holds test vectors and sample data.
pub(crate) fn conformance_file(relative: &str) -> PathBuf {
    resolve_existing_path("NNUE_CONFORMANCE_DIR", relative)
}

/// A file or directory in `NNUE_ENGINES_DIR`, which `.ci/fetch-engines` fills.
pub(crate) fn engines_file(relative: &str) -> PathBuf {
    resolve_existing_path("NNUE_ENGINES_DIR", relative)
}

/// Debian's Stockfish 15.1.
pub(crate) fn debian_stockfish() -> PathBuf {
    let path = PathBuf::from("/usr/games/stockfish");
    assert!(path.exists(), "{} is missing; run .ci/fetch-engines", path.display());
    path
}

fn resolve_existing_path(variable: &str, relative: &str) -> PathBuf {
    let directory = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    let path = PathBuf::from(directory).join(relative);
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
