//! Checks that the tests fail when any one barrier is removed from the kernels.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

const TEST: &str = "launches::every_kernel_matches_the_reference";

/// `create_command` runs the kernel tests on the emulator.
pub(super) fn check(create_command: impl Fn() -> Command) -> Result<()> {
    let (mut barrier_count, mut undetected) = (0, Vec::new());
    for entry in fs::read_dir("kernels")? {
        let entry = entry?;
        let source = fs::read_to_string(entry.path())?;
        for (number, _) in (1..).zip(source.lines()).filter(|(_, line)| line.contains("__syncthreads()")) {
            let site = format!("{}:{number}", entry.file_name().display());
            let output = create_command().args(["--exact", TEST]).env("EMULATOR_SKIP_BARRIER", &site).output()?;
            barrier_count += 1;
            undetected.extend(output.status.success().then_some(site));
        }
    }
    ensure!(barrier_count > 0, "found no barrier in kernels/");
    ensure!(undetected.is_empty(), "{TEST} passes without the barrier at {}", undetected.join(", "));
    println!("Removing any one of the {barrier_count} barriers fails the tests.");
    Ok(())
}
