//! The recipes, as a package: a published `nnue-cli` cannot hold files from outside its directory.

/// The directory of the recipes. The path is valid only at build time.
pub const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recipes");
