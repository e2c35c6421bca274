//! The checks that need only Rust, a C++ compiler and cargo-deny.

use anyhow::Result;

use crate::process::{self, cargo};
use crate::{checkout, dependencies, families, fuzz};

#[derive(clap::Args, Default)]
pub(crate) struct LintArguments {
    /// The features that Clippy enables, such as `cuda,mpi`
    #[arg(long, value_delimiter = ',')]
    features: Vec<String>,
}

pub(crate) fn run() -> Result<()> {
    lint(&LintArguments::default())?;
    run_cargo("test --workspace")
}

pub(crate) fn lint(LintArguments { features }: &LintArguments) -> Result<()> {
    run_cargo("fmt --all --check")?;
    dependencies::check()?;
    families::check()?;
    checkout::check()?;
    // With the same flags, `cuda-build` and `mpi-test` reuse this run.
    run_cargo(&format!(
        "clippy --locked --workspace --all-targets --features={} -- --deny=warnings",
        features.join(",")
    ))?;
    fuzz::lint()?;
    run_cargo("doc --workspace --no-deps")
}

fn run_cargo(arguments: &str) -> Result<()> {
    eprintln!("cargo {arguments}");
    process::run(cargo().args(arguments.split(' ')).env("RUSTDOCFLAGS", "-D warnings"))
}
