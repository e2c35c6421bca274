//! Builds and runs the fuzz targets of `xtask/fuzz`.

use std::fs::{self, File};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::process::{self, cargo, get_target_directory};

const PACKAGE: &str = "xtask/fuzz";
/// The build, and each target's corpus, log and findings.
const OUTPUT_DIRECTORY: &str = "target/fuzz";

/// An input is at most 16 KiB, and expands to at most 2 MiB. zstd may allocate a window of 128 MiB.
const LIMITS: [&str; 4] = ["-max_len=16384", "-timeout=10", "-malloc_limit_mb=160", "-rss_limit_mb=1024"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Names of files in xtask/fuzz/fuzz_targets, without .rs [default: all]
    targets: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value = "300")]
    seconds: NonZeroU32,
    /// How many targets run in parallel [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let known =
        process::output(&mut cargo_fuzz("list")).context("fuzzing needs `cargo install --locked cargo-fuzz`")?;
    let known: Vec<_> = known.lines().map(str::to_owned).collect();
    for target in &arguments.targets {
        ensure!(known.contains(target), "no target is called {target}; expected {}", known.join(", "));
    }
    let targets = match arguments.targets.is_empty() {
        true => &known,
        false => &arguments.targets,
    };
    let programs = build()?;

    let (pending, failed) = (Mutex::new(targets.iter()), Mutex::new(Vec::new()));
    let take_next_target = || pending.lock().unwrap().next();
    let run_worker = || {
        while let Some(target) = take_next_target() {
            match fuzz(&programs, target, arguments.seconds) {
                Ok(statistics) => println!("{target:<18} {statistics}"),
                Err(error) => {
                    eprintln!("{target:<18} {error:#}");
                    failed.lock().unwrap().push(target.as_str());
                }
            }
        }
    };
    let jobs = arguments.jobs.map_or_else(thread::available_parallelism, Ok)?;
    thread::scope(|scope| {
        for _ in 0..jobs.get() {
            scope.spawn(run_worker);
        }
    });
    let failed = failed.into_inner().unwrap();
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// Checks the formatting and the lints of the package, which is outside the workspace.
pub(crate) fn lint() -> Result<()> {
    copy_lock_file()?;
    let manifest = format!("--manifest-path={PACKAGE}/Cargo.toml");
    process::run(cargo().args(["fmt", "--check", &manifest]))?;
    // In the workspace's directory and at its level, the checked dependencies are reused.
    let clippy = "--no-default-features --config=profile.dev.opt-level=1 -- --deny=warnings";
    let mut command = cargo();
    command.args(["clippy", &manifest]).args(clippy.split(' '));
    process::run(command.env("CARGO_TARGET_DIR", get_target_directory()))
}

/// Copies the workspace's lock file, so that the versions under test are those that ship.
fn copy_lock_file() -> Result<()> {
    fs::copy("Cargo.lock", Path::new(PACKAGE).join("Cargo.lock"))?;
    Ok(())
}

fn cargo_fuzz(subcommand: &str) -> Command {
    let mut command = cargo();
    command.args(["fuzz", subcommand, "--fuzz-dir", PACKAGE]);
    command
}

/// Builds the targets and writes their seeds. Returns the directory of the programs.
fn build() -> Result<PathBuf> {
    copy_lock_file()?;
    let host = process::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    // libFuzzer sees allocations only through a sanitizer, and this is the cheapest. The
    // variable lets stable Rust use it.
    process::run(
        cargo_fuzz("build")
            .args(["--sanitizer=leak", "--debug-assertions", "--codegen-units=16"])
            .args(["--target-dir", OUTPUT_DIRECTORY, "--target", host.trim()])
            .env("RUSTC_BOOTSTRAP", "1"),
    )?;
    // `--workspace` keeps the features, and so the compiled crates, of the tests.
    process::run(cargo().args(["build", "--workspace", "--example", "write_seeds"]))?;
    let writer = std::env::current_exe()?.with_file_name("examples/write_seeds");
    process::run(Command::new(writer).arg(Path::new(OUTPUT_DIRECTORY).join("corpus")))?;
    Ok(Path::new(OUTPUT_DIRECTORY).join(host.trim()).join("release"))
}

/// Runs one target, and returns its statistics.
fn fuzz(programs: &Path, target: &str, seconds: NonZeroU32) -> Result<String> {
    let log = format!("{OUTPUT_DIRECTORY}/{target}.log");
    let status = Command::new(programs.join(target))
        .args(LIMITS)
        .arg("-print_final_stats=1")
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-artifact_prefix={OUTPUT_DIRECTORY}/{target}-"))
        .arg(format!("{OUTPUT_DIRECTORY}/corpus/{target}"))
        // libFuzzer's own flag for this would switch off the limit on allocations too.
        .env("LSAN_OPTIONS", "detect_leaks=0")
        .env("RAYON_NUM_THREADS", "1")
        .stderr(File::create(&log)?)
        .status()?;
    ensure!(status.success(), "found a failure; {log} describes it and names the input");
    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let find_last_value = |key: &str| text.rsplit_once(key)?.1.split_whitespace().next();
    let [runs, edges, memory] =
        ["number_of_executed_units:", " cov:", "peak_rss_mb:"].map(|key| find_last_value(key).unwrap_or("?"));
    Ok(format!("{runs:>9} inputs  {edges:>6} edges  {memory:>4} MiB"))
}
