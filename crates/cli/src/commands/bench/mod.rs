//! `nnue-cli bench`.

mod nets;
mod report;

use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use nnue_data::Dataset;
use nnue_ranks::Ranks;
use nnue_train::{ConfigOverrides, Plan, Recipe, Stage};

use self::report::{Report, Row};
use super::train::SAMPLE;
use super::train::device::{Device, DeviceFlags};
use crate::failure;
use crate::progress::print_diagnostic;

const SAMPLE_NAME: &str = "the built-in sample";

/// Measure how fast this machine trains
///
/// For each net it prints the positions a second of a run, those of the device and of the loader
/// alone, and the time of each phase of a step. It needs no files, and writes none.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli bench
  nnue-cli bench sfnnv9 my-recipe.toml --device cuda --data games.binpack --filters")]
pub(crate) struct Args {
    /// Stockfish architectures, 768xWIDTH, 768x10-multi-layer or recipe files
    #[arg(value_name = "NET", default_values = nets::STANDARD_NETS)]
    nets: Vec<String>,
    /// A file or directory of training data; may be repeated [default: the built-in sample]
    #[arg(long, value_name = "FILE")]
    data: Vec<PathBuf>,
    /// Apply each recipe's filters, which makes the loader decode more than it delivers
    #[arg(long)]
    filters: bool,
    /// Also time the loader alone as it runs for a GPU, which computes the features itself; needs no GPU
    #[arg(long)]
    packed_loader: bool,
    /// Positions in a batch [default: the recipe's; for a Stockfish architecture 16384, or 131072 on a GPU]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroU64>,
    /// How long each net's run is timed; all its measurements take three times that
    #[arg(long, value_name = "S", default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceFlags,
    /// Threads for training, and as many for the loader [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let threads = args.threads.map_or_else(thread::available_parallelism, Ok)?;
    rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global()?;
    let device = args.device.choose_for_single_process(threads)?;
    let create_plan =
        |name: &String| create_plan(args, nets::load_recipe(name, matches!(device, Device::Gpu(_)))?, threads);
    let plans = args.nets.iter().map(create_plan).collect::<Result<Vec<_>>>()?;

    let mut rows = Vec::new();
    for (name, (plan, batch_size)) in args.nets.iter().zip(plans) {
        print_diagnostic(format_args!("timing {name}"));
        let mut create_backend =
            |topology, positions| Ok(device.create_backend(topology, positions, &Ranks::single_process())?);
        // A net that is too large for the device should not cost the other rows.
        let row = plan.measure_speed(&mut create_backend, args.seconds).and_then(|speed| {
            let packed_loader = args.packed_loader.then(|| plan.measure_packed_loader(args.seconds)).transpose()?;
            Ok(Row::new(name, batch_size, speed, packed_loader.flatten()))
        });
        match row {
            Ok(row) => rows.push(row),
            Err(error) => print_diagnostic(format_args!("error: {name}: {:#}", anyhow::Error::from(error))),
        }
    }
    let paths: Vec<_> = args.data.iter().map(|path| path.display().to_string()).collect();
    let report = Report {
        version: env!("CARGO_PKG_VERSION"),
        device: device.to_string(),
        threads: threads.get(),
        data: if paths.is_empty() { SAMPLE_NAME.into() } else { paths.join(", ") },
        filters: args.filters,
        rows,
    };
    match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?,
        false => write!(io::stdout(), "{report}")?,
    }
    let failure_count = args.nets.len() - report.rows.len();
    ensure!(failure_count == 0, "{failure_count} of the {} nets could not be timed", args.nets.len());
    Ok(())
}

/// Also returns the batch size.
fn create_plan(args: &Args, mut recipe: Recipe, threads: NonZeroUsize) -> Result<(Plan, u64)> {
    recipe.session.threads = Some(threads.get() as u64);
    let stage = &mut recipe.stages[0];
    stage.data.data.clone_from(&args.data);
    stage.validation = Stage::default().validation;
    let mut overrides = toml::Table::new();
    overrides.insert("no-filters".to_owned(), (!args.filters).into());
    overrides.extend(args.batch_size.map(|size| ("batch-size".to_owned(), size.to_string().into())));
    recipe.apply(&ConfigOverrides::new(overrides, "".as_ref())?).map_err(failure::usage)?;
    let sample = Dataset::from_bytes(SAMPLE_NAME, SAMPLE)?;
    let plan = Plan::new(recipe, None, Some(sample)).map_err(failure::to_usage_error)?;
    let batch_size = plan.recipe().stages[0].data.batch_size;
    Ok((plan, batch_size))
}
