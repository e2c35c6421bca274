//! `nnue-cli visualize`.

mod inputs;
mod output_directory;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use nnue_plot::{Distributions, Neurons, Section, Weights};
use serde_json::json;

use crate::failure;
use crate::nets::{self, ArchitectureFlags};
use crate::progress::print_diagnostic;
use output_directory::OutputDirectory;

const MAX_NEURONS: usize = 64;

/// Draw nets and training runs, as SVG files and one HTML page
///
/// All runs share the loss curves, and all nets the histograms. The first and the last net are drawn
/// in full, and so is their difference if they have the same shapes.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nnue-cli visualize runs/001 runs/002 --out pictures")]
pub(crate) struct Args {
    /// Nets, checkpoints, directories of runs, or their metrics.jsonl
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The directory for index.html and the pictures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files there that no earlier `visualize` wrote
    #[arg(long)]
    overwrite: bool,
    /// The neurons to draw large, up to 64, such as 0,5,17 [default: the strongest]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    neurons: Vec<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    architecture: ArchitectureFlags,
}

pub(crate) fn run(args: Args) -> Result<()> {
    if args.neurons.len() > MAX_NEURONS {
        return Err(failure::usage(format_args!("--neurons takes up to {MAX_NEURONS} numbers")));
    }
    let (runs, nets) = inputs::load_runs_and_list_nets(&args.files)?;
    let mut sections = Vec::new();
    sections.extend((!runs.is_empty()).then(|| Section::runs(&runs)));
    sections.extend(draw_nets(&nets, &args)?);
    let output_directory = OutputDirectory::open(&args.out, args.overwrite, &args.files)?;
    let index = output_directory.write(&sections)?;
    if args.json {
        let figures = sections.iter().flat_map(Section::figures);
        let paths: Vec<_> =
            figures.map(|figure| output_directory.get_figure_path(figure.name()).display().to_string()).collect();
        return Ok(writeln!(io::stdout(), "{:#}", json!({"page": index.to_string_lossy(), "figures": paths}))?);
    }
    Ok(writeln!(io::stdout(), "{}", index.display())?)
}

/// Holds at most two nets in memory.
fn draw_nets(paths: &[PathBuf], args: &Args) -> Result<Vec<Section>> {
    let neurons = match &args.neurons[..] {
        [] => Neurons::Strongest,
        chosen => Neurons::Selected(chosen.to_vec()),
    };
    let (mut sections, mut all_distributions, mut first) = (Vec::new(), Vec::new(), None);
    for (number, path) in (1..).zip(paths) {
        let (name, network) = (path.display().to_string(), nets::load(path, &args.architecture)?.network);
        let l1 = network.architecture().l1();
        if let Some(neuron) = args.neurons.iter().find(|&&neuron| neuron >= l1) {
            return Err(failure::usage(format_args!("--neurons {neuron}: {name} has neurons 0 to {}", l1 - 1)));
        }
        let weights = Weights::of(&name, &network);
        let distributions = Distributions::from_weights(&weights);
        if number == 1 || number == paths.len() {
            let section = Section::weights(&format!("net{number}"), &weights, &neurons);
            sections.push(section.with_table(&distributions));
        }
        all_distributions.push(distributions);
        match &first {
            None => first = Some((name, network)),
            Some((first_name, first)) if number == paths.len() => match weights.minus(first_name, first) {
                Some(difference) if difference.is_zero_difference() => {
                    print_diagnostic(format_args!(
                        "note: {first_name} and {name} have the same weights, so no difference is drawn"
                    ));
                    let section = Section::weights("difference", &difference, &neurons);
                    sections.push(section.with_table(&Distributions::from_weights(&difference)));
                }
                Some(difference) => {
                    let distributions = Distributions::from_weights(&difference);
                    let section = Section::weights("difference", &difference, &neurons);
                    sections.push(section.with_table(&distributions).with_histograms(distributions));
                }
                None => print_diagnostic(format_args!(
                    "note: {first_name} and {name} differ in shape, so no difference is drawn"
                )),
            },
            Some(_) => {}
        }
    }
    sections.splice(..0, (!all_distributions.is_empty()).then(|| Section::histograms(&all_distributions)));
    Ok(sections)
}
