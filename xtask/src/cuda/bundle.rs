//! `cargo xtask gpu-bundle`

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{COMMAND_TESTS, Features, KERNEL_TESTS, build_tests};
use crate::process;

const MAX_BYTES: u64 = 40_000_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The directory to fill, relative to the repository
    #[arg(long, value_name = "DIR", default_value = "target/gpu-bundle")]
    out: PathBuf,
}

pub(crate) fn run(Arguments { out }: &Arguments) -> Result<()> {
    super::find_toolkit()?;
    let artifacts = build_tests(Features { mpi: false }, &["--release", "--bench=cuda"])?;
    let programs = [
        ("nnue-cli", artifacts.find_program()?),
        ("kernel-tests", artifacts.find_executable(KERNEL_TESTS)?),
        ("command-tests", artifacts.find_executable(COMMAND_TESTS)?),
        ("benchmarks", artifacts.find_executable("sparse-kernels/benches/cuda.rs")?),
    ];
    fs::create_dir_all(out)?;
    let mut bytes = fs::copy("xtask/gpu-bundle/run", out.join("run"))?;
    for (name, source) in programs {
        let target = out.join(name);
        process::run(Command::new("strip").arg(source).arg("-o").arg(&target))?;
        bytes += fs::metadata(target)?.len();
    }
    let megabytes = bytes as f64 / 1e6;
    ensure!(bytes < MAX_BYTES, "the bundle has grown to {megabytes:.1} MB");
    println!("Copy {} ({megabytes:.1} MB) to a machine with a GPU, and start its `run`.", out.display());
    Ok(())
}
