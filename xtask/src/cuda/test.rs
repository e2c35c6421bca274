//! `cargo xtask cuda-test`

use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::{COMMAND_TESTS, DEVICES, Features, KERNEL_TESTS, barriers, build_tests, emulator};
use crate::process;

/// Tests with this in their name need faulty or multiple devices, which the emulator provides.
const EMULATOR_ONLY: &str = "emulator";
/// Tests with this in their name test large sizes, so one compute capability is enough.
const LARGE: &str = "large_";
/// Tests with this in their name must run alone on real GPUs. Another test's allocation would wait
/// for one rank's NCCL kernel, and could block the rank which that kernel waits for.
const NCCL: &str = "nccl_";

fn has_gpu() -> bool {
    let listing = Command::new("nvidia-smi").arg("--list-gpus").output();
    listing.is_ok_and(|listing| listing.stdout.starts_with(b"GPU"))
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    features: Features,
    /// Also run the tests that need NNUE_CONFORMANCE_DIR and Stockfish
    #[arg(long)]
    conformance: bool,
}

pub(crate) fn run(Arguments { features, conformance }: Arguments) -> Result<()> {
    super::find_toolkit()?;
    let artifacts = build_tests(features, &[])?;
    let ignored = conformance.then_some("--include-ignored");
    let (kernel_tests, command_tests) =
        (artifacts.find_executable(KERNEL_TESTS)?, artifacts.find_executable(COMMAND_TESTS)?);
    if has_gpu() {
        for tests in [kernel_tests, command_tests] {
            process::run(Command::new(tests).args(["--skip", EMULATOR_ONLY, "--skip", NCCL]).args(ignored))?;
        }
        process::run(Command::new(kernel_tests).args(["--test-threads=1", NCCL]))?;
        println!("The CUDA tests passed on a real GPU.");
        return Ok(());
    }

    println!("No GPU found: testing on the emulator.");
    let driver = emulator::build()?;
    let create_command = |tests, capability: u32, devices: usize| {
        let mut command = Command::new(tests);
        command
            .args(ignored)
            .env("LD_LIBRARY_PATH", &driver)
            .env("EMULATOR_DEVICES", devices.to_string())
            .env("EMULATOR_ARCHITECTURE", capability.to_string());
        command
    };
    let [older @ .., (newest, _)] = DEVICES;
    let mut runs = vec![create_command(kernel_tests, newest, 2), create_command(command_tests, newest, 2)];
    // NCCL's tests take one rank for each device, so they run with one, two and three.
    for ((capability, _), devices) in older.into_iter().zip([1, 3]) {
        runs.push_mut(create_command(kernel_tests, capability, devices)).args(["--skip", LARGE]);
    }
    // Each emulator process uses one core.
    thread::scope(|scope| {
        let runs: Vec<_> = runs.into_iter().map(|run| scope.spawn(|| run_and_print(run))).collect();
        runs.into_iter().try_for_each(|run| run.join().expect("reporting does not panic"))
    })?;
    barriers::check(|| create_command(kernel_tests, newest, 1))?;
    println!("The CUDA tests passed on the emulator, not on a GPU.");
    Ok(())
}

/// Prints all of a run's output at once.
fn run_and_print(mut run: Command) -> Result<()> {
    let output = run.output().with_context(|| format!("cannot run {run:?}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{run:?}{stdout}{stderr}");
    ensure!(output.status.success(), "{run:?} failed: {}", output.status);
    Ok(())
}
