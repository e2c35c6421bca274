//! `cargo xtask cuda-build`

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Features, build_tests, cargo, find_toolkit};
use crate::process;

/// Required instructions: a kernel, an instruction's parts, and the lowest compute capability
/// that has it.
const INSTRUCTIONS: &[(&str, &[&str], u32)] = &[
    ("transformer_forward_64", &["LDG", ".128"], 75),
    ("transformer_forward_128", &["LDG", ".128"], 75),
    ("transformer_forward_float", &["LDG", ".128"], 75),
    ("sum_tile_runs_integer", &["LDS", ".128"], 75),
    ("sum_tile_runs_integer", &["LDGSTS", ".128"], 80),
    ("sum_tile_runs_integer", &["RED", ".F32x4"], 90),
    ("sum_rare_runs_integer", &["LDG", ".128"], 75),
    ("first_forward_integer", &["LDG", ".128"], 75),
    ("first_forward_integer", &["IMMA", ".S8"], 75),
    ("first_weight_gradient_integer", &["LDG", ".128"], 75),
    ("first_weight_gradient_integer", &["HMMA", ".BF16"], 80),
    ("first_input_gradient_integer", &["STG", ".128"], 75),
    ("first_input_gradient_integer", &["HMMA", ".BF16"], 80),
    ("direct_output", &["STG", ".128"], 75),
    ("head_integer", &["RED", ".F32"], 75),
    ("fold_gradient", &["LDG", ".128"], 75),
    ("compute_gradient_norm", &["LDG", ".128"], 75),
    ("update", &["LDG", ".128"], 75),
    ("update", &["STG", ".128"], 75),
    ("linear_forward_4", &["LDG", ".128"], 75),
];

/// Compute capabilities, each with the tier that it is assembled from.
const TARGETS: [(u32, u32); 4] = [(75, 75), (86, 80), (90, 90), (120, 90)];
/// GeForce cards run these at 1/64 of the f32 rate.
const F64_INSTRUCTIONS: [&str; 3] = ["DADD", "DMUL", "DFMA"];

pub(crate) fn run(features: Features) -> Result<()> {
    let tools = find_toolkit()?.join("bin");
    process::run(cargo("clippy", features).args(["--all-targets", "--", "--deny=warnings"]))?;
    let artifacts = build_tests(features, &[])?;
    check_driver_symbols(artifacts.find_program()?)?;
    let ptx_directory = artifacts.find_output_directory("nnue-sparse-kernels")?;
    let scratch = tempfile::tempdir()?;
    let mut table = BTreeMap::<String, String>::new();
    for (capability, tier) in TARGETS {
        let ptx = ptx_directory.join(format!("compute_{tier}.ptx"));
        let cubin = scratch.path().join(format!("sm_{capability}.cubin"));
        for (kernel, usage) in assemble(&tools, &ptx, capability, &cubin)? {
            *table.entry(kernel).or_default() += &format!("  sm_{capability} {usage}");
        }
        let code = process::output(Command::new(tools.join("nvdisasm")).arg("--print-code").arg(&cubin))?;
        check_instructions(&code, capability)?;
        check_no_f64(&code, capability)?;
    }
    println!("Registers and bytes of shared memory:");
    for (kernel, usages) in table {
        println!("{kernel:30}{usages:>72}");
    }
    println!("No spills, no f64 on the quantized path, and the wide loads and matrix instructions are present.");
    Ok(())
}

/// An imported driver symbol would keep the program from starting without the driver, and an exported one
/// would intercept the calls of other libraries.
pub(crate) fn check_driver_symbols(program: &Path) -> Result<()> {
    let symbols = process::output(Command::new("nm").args(["--dynamic", "--just-symbols"]).arg(program))?;
    let is_driver_symbol =
        |name: &&str| name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let names: Vec<_> = symbols.lines().filter(is_driver_symbol).collect();
    ensure!(names.is_empty(), "nnue-cli has dynamic symbols of the driver: {names:?}");
    Ok(())
}

/// Returns each kernel's registers and shared memory. ptxas itself rejects too much shared memory, and registers that
/// would not let a whole block start.
fn assemble(tools: &Path, ptx: &Path, capability: u32, cubin: &Path) -> Result<Vec<(String, String)>> {
    let output = Command::new(tools.join("ptxas"))
        .args(["--verbose", "--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"])
        .arg(format!("--gpu-name=sm_{capability}"))
        .args([ptx, Path::new("-o"), cubin])
        .output()
        .context("cannot run ptxas")?;
    let log = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "ptxas failed for sm_{capability}:\n{log}");
    let usage = |entry: &str| {
        let number = |unit| entry.split_once(unit).and_then(|(before, _)| before.rsplit(' ').next()).unwrap_or("0");
        let (kernel, _) = entry.split_once('\'')?;
        Some((kernel.to_owned(), format!("{:>3} {:>6}", number(" registers"), number(" bytes smem"))))
    };
    Ok(log.split("Compiling entry function '").skip(1).filter_map(usage).collect())
}

fn check_instructions(code: &str, capability: u32) -> Result<()> {
    for &(kernel, parts, _) in INSTRUCTIONS.iter().filter(|(.., min_capability)| capability >= *min_capability) {
        let heading = format!("{kernel}:");
        let section = code.split("\n.text.").find(|section| section.starts_with(&heading));
        let mut words = section.unwrap_or_default().split_whitespace();
        ensure!(
            words.any(|word| parts.iter().all(|part| word.contains(part))),
            "{kernel} has no {} instruction for sm_{capability}",
            parts.concat()
        );
    }
    Ok(())
}

/// Only the float kernels may compute in f64, and the one thread that finishes a step's totals.
fn check_no_f64(code: &str, capability: u32) -> Result<()> {
    for (kernel, body) in code.split("\n.text.").skip(1).filter_map(|section| section.split_once(':')) {
        let is_exempt = kernel.ends_with("_float") || kernel == "finish_totals";
        let is_f64 = |word: &str| F64_INSTRUCTIONS.iter().any(|name| word.starts_with(name));
        ensure!(is_exempt || !body.split_whitespace().any(is_f64), "{kernel} computes in f64 for sm_{capability}");
    }
    Ok(())
}
