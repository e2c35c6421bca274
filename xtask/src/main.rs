//! Development tasks, run as `cargo xtask`.

mod artifacts;
mod bench;
mod checkout;
mod ci;
mod cross;
mod cuda;
mod dependencies;
mod dist;
mod families;
mod fuzz;
mod metadata;
mod mpi;
mod process;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Development tasks")]
enum Task {
    /// Run `lint`, and the tests that need no outside file
    Ci,
    /// Check formatting, dependencies, lints and docs
    Lint(ci::LintArguments),
    /// Time whole commands and the libraries' kernels, and print one table
    Bench(bench::Arguments),
    /// Fuzz the parsers with cargo-fuzz
    Fuzz(fuzz::Arguments),
    /// Lint and build the `cuda` feature, and check the kernels' machine code
    CudaBuild(cuda::Features),
    /// Test the `cuda` feature: on a GPU if there is one, else on the emulator
    CudaTest(cuda::test::Arguments),
    /// Make a directory whose script tests and times the CUDA backend on a machine without Rust
    GpuBundle(cuda::bundle::Arguments),
    /// Lint the `mpi` feature, and test it under mpirun
    MpiTest(mpi::Arguments),
    /// Make a release archive for this platform, and run the main job from it
    Dist(dist::Arguments),
    /// Lint for AArch64 Linux, and test under qemu on CPUs with and without the dot-product extension
    ArmTest(cross::Arguments),
    /// Lint for Windows, and test under Wine
    WindowsTest(cross::Arguments),
    /// Lint for macOS on Apple silicon
    MacosLint,
}

fn main() -> anyhow::Result<()> {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    match Task::parse() {
        Task::Ci => ci::run(),
        Task::Lint(arguments) => ci::lint(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::CudaBuild(features) => cuda::build::run(features),
        Task::CudaTest(arguments) => cuda::test::run(arguments),
        Task::MpiTest(arguments) => mpi::run(arguments),
        Task::Dist(arguments) => dist::run(&arguments),
        Task::ArmTest(arguments) => cross::arm::run(&arguments),
        Task::WindowsTest(arguments) => cross::windows::run(&arguments),
        Task::MacosLint => cross::lint_macos(),
        Task::GpuBundle(arguments) => cuda::bundle::run(&arguments),
    }
}
