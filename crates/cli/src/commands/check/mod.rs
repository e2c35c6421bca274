//! `nnue-cli check`.

mod comparison;
mod engine;
mod floats;
mod positions;
mod report;
mod scale;

use std::path::PathBuf;

use anyhow::{Result, bail};
use nnue_check::CheckedNet;
use nnue_train::RunFolder;
use serde_json::json;

use crate::nets::{self, ArchitectureFlags};
use crate::stop;
use report::Report;

/// Check that a real engine evaluates with a net exactly as we do
///
/// Loads the net in a UCI engine, or builds the engine with it, and compares what its `eval`
/// command prints on many positions. On a mismatch, names the likely mistake and exits with 1.
/// Also tests that a .nnue file has the scale that the engine takes it at.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli check runs/001/last.nnue --engine stockfish
  nnue-cli check runs/001/last.bin --build 'make EVALFILE={net} EXE={exe}' --eval-pattern 'eval: {value}'")]
pub(crate) struct Args {
    /// A net, or a checkpoint or a run's directory to export for the engine
    net: PathBuf,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// The checkpoint that the net was exported from, to compare it with the float weights
    #[arg(long, value_name = "CHECKPOINT")]
    source: Option<PathBuf>,
    /// Do not judge the net's scale by its fit to the built-in sample
    #[arg(long)]
    no_scale_test: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    engine: engine::Args,
    #[command(flatten)]
    positions: positions::Args,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let loaded = nets::load(&args.net, &args.architecture)?;
    let net = CheckedNet::new(&loaded.network)?;
    let (positions, origin) = args.positions.load_positions(net.reads_clock())?;
    let mut report = Report::new(args.json);
    report.set_key("net", json!(args.net.to_string_lossy()));
    report.set_key("architecture", json!(loaded.network.architecture().to_string()));
    report.set_key("positions", json!(positions.len()));
    report.print_field("net", args.net.display());
    report.print_field("architecture", loaded.network.architecture());
    report.print_field("positions", origin);

    let cause =
        args.engine.check_engine(&RunFolder::resolve_weights_path(&args.net), &loaded, &net, &positions, &mut report);
    // An engine error after a stop signal is not caused by the net.
    stop::check()?;
    let mut failures = Vec::from_iter(cause?);
    if let Some(source) = args.source.as_ref().or(loaded.is_checkpoint.then_some(&args.net)) {
        failures.extend(floats::check_quantization_error(
            &RunFolder::resolve_weights_path(source),
            &net,
            &positions,
            &mut report,
        )?);
    } else if loaded.get_header().is_some() && !args.no_scale_test {
        // A header omits the scale, whereas a layout description or a recipe states it.
        failures.extend(scale::check_scale(&net, &mut report)?);
    }
    report.finish(&failures);
    if !failures.is_empty() {
        bail!("{}", failures.join("\nerror: "));
    }
    Ok(())
}
