//! Code reads a net's `NetworkSpec`, not its family.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

/// What tells Stockfish's nets from headerless ones.
const PATTERNS: [&str; 6] = [
    "AnyArchitecture::Stockfish",
    "AnyArchitecture::Headerless",
    "AnyNetwork::Stockfish",
    "AnyNetwork::Headerless",
    "as_stockfish",
    "into_stockfish",
];

/// The codecs, the choice between them, and the recipe's keys and defaults for each family.
const EXEMPT_PATHS: [&str; 4] =
    ["nnue-format/src", "train/src/checkpoint/record.rs", "train/src/weights_file.rs", "train/src/recipe"];

pub(crate) fn check() -> Result<()> {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates");
    let mut pending = fs::read_dir(&crates)?.map(|entry| Ok(entry?.path().join("src"))).collect::<Result<Vec<_>>>()?;
    while let Some(path) = pending.pop() {
        if EXEMPT_PATHS.iter().any(|exempt| path == crates.join(exempt)) {
            continue;
        }
        if path.is_dir() {
            pending.extend(fs::read_dir(&path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path)?;
            for pattern in PATTERNS {
                ensure!(!source.contains(pattern), "{} uses {pattern}; read the NetworkSpec instead", path.display());
            }
        }
    }
    Ok(())
}
