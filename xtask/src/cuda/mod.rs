//! The tasks of the `cuda` feature.

mod barriers;
pub(crate) mod build;
pub(crate) mod bundle;
mod emulator;
pub(crate) mod test;
#[path = "../../../crates/sparse-kernels/build/toolkit.rs"]
mod toolkit;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::artifacts::BuildArtifacts;
use crate::process;

/// The compute capabilities that the emulator supports, each with its tier of instructions. They have 64, 99 and
/// 227 KB of shared memory.
const DEVICES: [(u32, u32); 3] = [(75, 75), (86, 80), (90, 90)];

/// The sources of the test programs.
const KERNEL_TESTS: &str = "sparse-kernels/tests/cuda/main.rs";
const COMMAND_TESTS: &str = "cli/tests/cuda.rs";

/// The features to enable besides `cuda`.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Features {
    /// Add the `mpi` feature, and so the tests of GPUs under mpirun
    #[arg(long)]
    mpi: bool,
}

/// The root of the CUDA toolkit that the kernels' build script finds.
pub(crate) fn find_toolkit() -> Result<PathBuf> {
    let nvcc = toolkit::find_nvcc(|name| env::var_os(name));
    let root = nvcc.and_then(|nvcc| Some(nvcc.ancestors().nth(2)?.to_owned()));
    root.context("found no CUDA toolkit: run `.ci/install-cuda DIR` and set CUDA_LIBRARY_PATH=DIR")
}

/// A Cargo command with the feature on. It takes the workspace, to reuse what `ci` has built.
fn cargo(subcommand: &str, features: Features) -> Command {
    let mut cargo = process::cargo();
    cargo.args([subcommand, "--workspace", "--features=cuda"]);
    cargo.args(features.mpi.then_some("--features=mpi"));
    cargo
}

/// Builds the command, the CUDA tests and what `arguments` adds.
fn build_tests(features: Features, arguments: &[&str]) -> Result<BuildArtifacts> {
    BuildArtifacts::collect(cargo("build", features).arg("--test=cuda").args(arguments))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::toolkit::find_nvcc;

    #[test]
    fn nvcc_is_found_through_the_variables_and_then_the_path() {
        let directory = tempfile::tempdir().unwrap();
        let variables = ["CUDA_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "PATH"];
        let get_bin = |variable: &str| directory.path().join(variable).join("bin");
        let get_nvcc = |variable| get_bin(variable).join(format!("nvcc{}", std::env::consts::EXE_SUFFIX));
        for variable in variables {
            fs::create_dir_all(get_bin(variable)).unwrap();
            fs::write(get_nvcc(variable), "").unwrap();
        }
        for first in 0..variables.len() {
            let get_variable = |name: &str| {
                let value = if name == "PATH" { get_bin(name) } else { directory.path().join(name) };
                variables[first..].contains(&name).then(|| value.into())
            };
            assert_eq!(find_nvcc(get_variable), Some(get_nvcc(variables[first])));
        }
    }
}
