//! With the `cuda` feature, compiles the kernels.

#[cfg(feature = "cuda")]
#[allow(dead_code, reason = "only its tables are used here")]
#[path = "../src/cuda/arguments.rs"]
mod arguments;
#[cfg(feature = "cuda")]
mod assertions;
#[cfg(feature = "cuda")]
mod compile;
#[cfg(feature = "cuda")]
#[allow(dead_code, reason = "only its tables are used here")]
#[path = "../src/cuda/mirror.rs"]
mod mirror;
#[cfg(feature = "cuda")]
mod toolkit;

use std::process::ExitCode;

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "cuda")]
    if let Err(message) = compile::compile_kernels() {
        eprintln!("{message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
