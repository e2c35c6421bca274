//! Benchmarks: whole commands end to end, and each library's criterion benchmarks.

mod arguments;
mod commands;
mod libraries;
mod measurement;
mod rows;

use std::fs;

use anyhow::{Context, Result};

pub(crate) use self::arguments::Arguments;
use self::measurement::{Measurement, Measurements};

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let baseline: Measurements = match &arguments.baseline {
        Some(path) => serde_json::from_slice(&fs::read(path).with_context(|| path.display().to_string())?)?,
        None => Measurements::new(),
    };
    let mut measurements = commands::measure(arguments)?;
    measurements.extend(libraries::measure(arguments)?);
    anyhow::ensure!(!measurements.is_empty(), "no row's name starts with {}", arguments.only.join(" or "));

    println!("{:<60} {:>12} {:>14} {:>7} {:>9}", "work", "ms", "items/s", "MB", "speed-up");
    for (name, Measurement { seconds, items, memory }) in &measurements {
        let rate = items.map(|items| format!("{:.0}", items / seconds)).unwrap_or_default();
        let memory = memory.map(|bytes| (bytes / 1_000_000).to_string()).unwrap_or_default();
        let speedup = baseline.get(name).map(|old| format!("{:.2}", old.seconds / seconds)).unwrap_or_default();
        println!("{name:<60} {:>12.3} {rate:>14} {memory:>7} {speedup:>9}", seconds * 1e3);
    }
    if let Some(path) = &arguments.save {
        fs::write(path, serde_json::to_string_pretty(&measurements)?).with_context(|| path.display().to_string())?;
    }
    Ok(())
}
