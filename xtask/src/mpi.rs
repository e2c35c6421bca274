//! `cargo xtask mpi-test`

use anyhow::Result;

use crate::process::{self, cargo};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Add the `cuda` feature, so that the build of `cuda-build --mpi` is reused
    #[arg(long)]
    cuda: bool,
}

pub(crate) fn run(Arguments { cuda }: Arguments) -> Result<()> {
    let create_command = |subcommand| {
        let mut command = cargo();
        // With the whole workspace, what `ci` has built is reused.
        command
            .args([subcommand, "--workspace", "--features=mpi", "--test=mpi"])
            .args(cuda.then_some("--features=cuda"));
        command
    };
    process::run(create_command("clippy").args(["--bins", "--", "--deny=warnings"]))?;
    process::run(&mut create_command("test"))
}
