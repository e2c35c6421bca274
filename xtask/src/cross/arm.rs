//! `cargo xtask arm-test`

use anyhow::Result;

use super::{Arguments, Target};

/// Each CPU that qemu emulates, with the SIMD level that the evaluator must detect on it.
const CPUS: [(&str, &str); 2] = [("neoverse-n1", "NEON+dotprod"), ("cortex-a72", "NEON")];

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut target = Target::find("aarch64-unknown-linux-gnu")?;
    target.set_cargo_key("linker", "aarch64-linux-gnu-gcc");
    target.set_cargo_key("runner", "qemu-aarch64 -L /usr/aarch64-linux-gnu");
    target.lint(&[])?;
    for (cpu, simd_level) in CPUS {
        eprintln!("testing on {cpu}");
        target.set_variable("QEMU_CPU", cpu);
        target.set_variable("NNUE_EXPECTED_SIMD_LEVEL", simd_level);
        target.run_tests(arguments, "--package=nnue-eval --lib -- --include-ignored kernels::")?;
        if !arguments.quick {
            target.run_tests(arguments, "--package=nnue-eval --tests")?;
        }
    }
    if arguments.quick {
        return Ok(());
    }
    // Only the evaluator's code depends on the CPU.
    target.run_tests(arguments, "--package=nnue-format --package=nnue-sparse-kernels --tests")
}
