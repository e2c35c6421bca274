//! `nnue-cli inspect`.

mod activity;
mod sections;
mod text;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nnue_eval::{AccumulatorBounds, ProductBounds};
use nnue_format::{AnyArchitecture, Encoding};
use nnue_train::Provenance;
use serde::Serialize;

use crate::nets::{self, ArchitectureFlags, LoadedNet};
use crate::tensors::{self, TensorSummary};
use sections::{AccumulatorSection, ActivitySection, ProductSection};

/// Describe a net: its architecture, the engines that load it, and its weights
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli inspect net.nnue
  nnue-cli inspect runs/001 --data games.binpack --json")]
pub(crate) struct Args {
    /// A .nnue, a headerless net, or a checkpoint to describe as it would be exported
    file: PathBuf,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print each tensor's histogram with its bins and counts, instead of one line
    #[arg(long, conflicts_with = "json")]
    histograms: bool,
    /// Positions on which to count dead neurons and sparsity: training data or FENs
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The most positions to take from the start of --data
    #[arg(long, value_name = "N", default_value = "100000", requires = "data")]
    positions: NonZeroUsize,
}

#[derive(Serialize)]
struct Report {
    file: String,
    /// `None` for a pipe, as is `sha256`.
    size: Option<u64>,
    sha256: Option<String>,
    description: String,
    provenance: Option<Provenance>,
    /// A preset's name, `custom` or `headerless`.
    architecture: &'static str,
    /// What `--arch` takes.
    notation: Option<String>,
    features: String,
    l1: usize,
    l2: usize,
    l3: usize,
    head: Option<&'static str>,
    stacks: usize,
    stack_keys: Vec<&'static str>,
    /// For each combination of the keys, the one whose stack it uses.
    stack_table: Vec<u16>,
    psqt_buckets: usize,
    /// `raw` or `leb128`.
    encoding: Option<&'static str>,
    /// The size of the raw file over that of this one.
    compression_ratio: Option<f64>,
    releases: Vec<&'static str>,
    /// A headerless net's layout and formula.
    statement: Option<String>,
    /// `None` with a program's own feature set.
    accumulator: Option<AccumulatorSection>,
    /// `None` unless clamped accumulators are multiplied straight into the output.
    output_product: Option<ProductSection>,
    tensors: Vec<TensorSummary>,
    activity: Option<ActivitySection>,
    #[serde(skip)]
    full_architecture: AnyArchitecture,
    #[serde(skip)]
    has_full_histograms: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let LoadedNet { network, encoding, releases, provenance, .. } = nets::load(&args.file, &args.architecture)?;
    let (fingerprint, tensors) = rayon::join(
        || compute_fingerprint(&args.file).with_context(|| args.file.display().to_string()),
        || tensors::summarize(&network),
    );
    let (size, sha256) = fingerprint?.unzip();
    let architecture = network.architecture();
    let (spec, format) = (architecture.to_spec(), architecture.describe_file());
    let description = network.description().to_vec();
    let network = network.into_compute_types();
    let thread_count = NonZeroUsize::new(rayon::current_num_threads()).unwrap_or(NonZeroUsize::MIN);
    let accumulator = AccumulatorBounds::from_network(&network, thread_count).map(AccumulatorSection::from);
    let output_product = ProductBounds::from_network(&network).map(ProductSection::from);
    let activity = args.data.map(|data| activity::measure_activations(network, &data, args.positions.get()));
    let raw_size = architecture.raw_file_len() + description.len() as u64;
    let hidden = |layer: usize| spec.hidden_layers().get(layer).map_or(0, |layer| layer.neurons);
    let report = Report {
        file: args.file.display().to_string(),
        size,
        sha256,
        description: String::from_utf8_lossy(&description).into_owned(),
        provenance,
        architecture: format.name,
        notation: format.notation,
        features: architecture.feature_names(),
        l1: spec.transformer.width,
        l2: hidden(0),
        l3: hidden(1),
        head: format.head,
        stacks: spec.stack_selector.stack_count(),
        stack_keys: spec.stack_selector.keys().iter().map(|key| key.name()).collect(),
        stack_table: spec.stack_selector.to_table(),
        psqt_buckets: spec.psqt_buckets(),
        encoding: encoding.map(|encoding| match encoding {
            Encoding::Raw => "raw",
            Encoding::Leb128 => "leb128",
        }),
        compression_ratio: encoding.and(size).map(|size| raw_size as f64 / size as f64),
        releases,
        statement: format.layout_description,
        accumulator,
        output_product,
        tensors,
        activity: activity.transpose()?.map(ActivitySection::from),
        full_architecture: architecture.clone(),
        has_full_histograms: args.histograms,
    };
    let text = if args.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// The size and SHA-256 of a file that can be read again.
fn compute_fingerprint(path: &Path) -> io::Result<Option<(u64, String)>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    Ok(Some((metadata.len(), nets::compute_file_digest(path)?)))
}
