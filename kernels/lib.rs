//! The CUDA sources, as a package: a published `nnue-sparse-kernels` cannot hold files from outside its directory.

/// The directory of the sources. The path is valid only at build time.
pub const DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");
