//! Runs the criterion benchmarks and collects their medians.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Arguments, Measurement, Measurements};
use crate::process::{self, cargo};

/// Packages and their benchmark targets.
const BENCHMARKS: [(&str, &str); 7] = [
    ("nnue-sparse-kernels", "kernels"),
    ("nnue-sparse-kernels", "machine"),
    ("nnue-data", "loader"),
    ("nnue-format", "files"),
    ("nnue-eval", "evaluate"),
    ("nnue-quant", "reorder"),
    ("nnue-cli", "libraries"),
];

/// Rows are named `package/criterion's name`.
pub(super) fn measure(arguments: &Arguments) -> Result<Measurements> {
    let mut measurements = Measurements::new();
    for (package, target) in BENCHMARKS {
        let to_filter = |prefix: &String| Some(format!("^{}", prefix.strip_prefix(package)?.strip_prefix('/')?));
        let filter = arguments.only.iter().filter_map(to_filter).collect::<Vec<_>>().join("|");
        if !arguments.is_selected(package) && filter.is_empty() {
            continue;
        }
        let home = tempfile::tempdir()?;
        let mut command = cargo();
        command.args([
            "bench",
            "--package",
            package,
            "--bench",
            target,
            "--",
            "--warm-up-time=1",
            "--measurement-time=2",
        ]);
        command.args((!arguments.is_selected(package)).then_some(filter));
        command.env("NNUE_BENCH_DATA", std::path::absolute(&arguments.data)?);
        process::output(command.env("CRITERION_HOME", home.path()))?;
        collect_measurements(package, home.path(), &mut measurements)?;
    }
    Ok(measurements)
}

fn collect_measurements(package: &str, directory: &Path, measurements: &mut Measurements) -> Result<()> {
    if !directory.ends_with("new") {
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.is_dir() {
                collect_measurements(package, &path, measurements)?;
            }
        }
        return Ok(());
    }
    let read = |name: &str| -> Result<Value> { Ok(serde_json::from_slice(&fs::read(directory.join(name))?)?) };
    let (benchmark, estimates) = (read("benchmark.json")?, read("estimates.json")?);
    let name = benchmark["full_id"].as_str().context("criterion wrote no name")?;
    let nanoseconds = estimates["median"]["point_estimate"].as_f64().context("criterion wrote no median")?;
    let measurement =
        Measurement { seconds: nanoseconds * 1e-9, items: benchmark["throughput"]["Elements"].as_f64(), memory: None };
    measurements.insert(format!("{package}/{name}"), measurement);
    Ok(())
}
