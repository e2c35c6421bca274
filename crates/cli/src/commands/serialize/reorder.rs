//! The flags of `serialize` that reorder the transformer's neurons.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nnue_data::{Dataset, Entry, Filters, Loader, LoaderOptions, Split};
use nnue_eval::{AccumulatorStack, Evaluator, Position};
use nnue_features::CustomFeatureSets;
use nnue_format::{AnyNetwork, NetworkSpec};
use nnue_model::{Model, Source};
use nnue_quant::{Permutation, ZeroSamples};

use crate::fens::print_data_warnings;
use crate::field::format_field;
use crate::filter_flags::FilterFlags;
use crate::progress::Progress;

/// The fraction of games that is held out from the search, and the positions taken from them.
const VALIDATION_FRACTION: f64 = 0.2;
const VALIDATION_POSITION_COUNT: usize = 20_000;
/// A permutation of the widest net takes 64 kB.
const MAX_NPY_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(mut_args = relabel_filter_heading)]
pub(super) struct ReorderFlags {
    /// Reorder the transformer's neurons as this NumPy array says; no evaluation changes
    #[arg(long, value_name = "FILE.npy", conflicts_with = "ft_optimize")]
    ft_perm: Option<PathBuf>,
    /// Reorder them so that engines can skip more all-zero groups of four
    #[arg(long, requires = "ft_optimize_data")]
    ft_optimize: bool,
    /// Training data that gives --ft-optimize its positions
    #[arg(long, value_name = "FILE", requires = "ft_optimize")]
    ft_optimize_data: Option<PathBuf>,
    /// The positions that the search sees, up to 250000
    #[arg(long, value_name = "N", default_value_t = 10_000, requires = "ft_optimize")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=250_000))]
    ft_optimize_count: u32,
    #[command(flatten)]
    filters: FilterFlags,
}

fn relabel_filter_heading(flag: clap::Arg) -> clap::Arg {
    match flag.get_help_heading() {
        Some("Filters") => flag.help_heading("Filters for --ft-optimize").hide_short_help(true),
        _ => flag,
    }
}

/// The order that the flags ask for, if any, and the report's lines on it.
#[derive(Default)]
pub(super) struct Reordering {
    pub(super) permutation: Option<Permutation>,
    pub(super) report: String,
    /// With `--ft-optimize`, the fraction of all-zero groups on unseen positions, before and after the search.
    zero_group_fractions: Option<[f64; 2]>,
}

impl Reordering {
    pub(super) fn to_json(&self) -> serde_json::Value {
        serde_json::json!({"applied": self.permutation.is_some(), "zero_group_shares": self.zero_group_fractions})
    }
}

impl ReorderFlags {
    pub(super) fn list_inputs(&self) -> impl Iterator<Item = PathBuf> {
        self.ft_perm.iter().chain(&self.ft_optimize_data).cloned()
    }

    /// Reorders `network`, and returns the order.
    pub(super) fn apply(&self, network: &mut AnyNetwork) -> anyhow::Result<Reordering> {
        let order = match &self.ft_optimize_data {
            Some(data) => self.optimize_order(network.clone(), data)?,
            None => self.load_order(&network.to_spec())?,
        };
        if let Some(permutation) = &order.permutation {
            permutation.apply(network)?;
        }
        Ok(order)
    }

    /// The order for the net that `floats` would give as `model`.
    pub(super) fn compute_float_order(&self, model: &Model, floats: &dyn Source) -> anyhow::Result<Reordering> {
        match &self.ft_optimize_data {
            Some(data) => self.optimize_order(model.export(floats)?.network, data),
            None => self.load_order(model.network_spec()),
        }
    }

    fn load_order(&self, spec: &NetworkSpec) -> anyhow::Result<Reordering> {
        let Some(path) = &self.ft_perm else {
            return Ok(Reordering::default());
        };
        let permutation = read_npy(path, spec).with_context(|| path.display().to_string());
        Ok(Reordering {
            permutation: Some(permutation?),
            report: format_field("reordered", format_args!("by {}", path.display())),
            zero_group_fractions: None,
        })
    }

    fn optimize_order(&self, network: AnyNetwork, data: &Path) -> anyhow::Result<Reordering> {
        let evaluator = &Evaluator::from_any(network, &CustomFeatureSets::default())?;
        let (dataset, count) = (Dataset::open([data])?, self.ft_optimize_count as usize);
        let filters = self.filters.apply_overrides(&Filters::default())?;
        let sample_split = |split, batch_size| {
            let options = LoaderOptions { batch_size, split, filters: filters.clone(), ..LoaderOptions::default() };
            measure_sparsity(evaluator, &dataset, options)
        };
        let (training, validation) = rayon::join(
            || sample_split(Split::Training(VALIDATION_FRACTION), count),
            || sample_split(Split::Validation(VALIDATION_FRACTION), VALIDATION_POSITION_COUNT),
        );
        let (training, validation) = (training?, validation?);
        let progress = Progress::new("reordering", "rounds", Some(ZeroSamples::ROUNDS as u64));
        let optimized = training.best_order(|| progress.advance(1));

        let current = Permutation::identity(evaluator.spec().transformer.outputs());
        let [before, after] = [&current, &optimized].map(|order| 100.0 * validation.zero_group_share(order));
        let summary = match after > before {
            true => format!("{before:.2}% -> {after:.2}% on unseen positions"),
            false => format!("{before:.2}% on unseen positions; the order stays, as the search reached {after:.2}%"),
        };
        Ok(Reordering {
            permutation: (after > before).then_some(optimized),
            report: format_field("zero groups", summary),
            zero_group_fractions: Some([before / 100.0, after / 100.0]),
        })
    }
}

fn read_npy(path: &Path, spec: &NetworkSpec) -> anyhow::Result<Permutation> {
    let mut bytes = Vec::new();
    let len = File::open(path)?.take(MAX_NPY_BYTES).read_to_end(&mut bytes)?;
    ensure!(len < MAX_NPY_BYTES as usize, "expected a permutation, which is far below 1 MiB");
    let permutation = Permutation::from_npy(&bytes)?;
    permutation.check_len(spec)?;
    Ok(permutation)
}

/// The outputs that the engine's own arithmetic makes zero, on positions chosen as for training.
fn measure_sparsity(evaluator: &Evaluator, dataset: &Dataset, options: LoaderOptions) -> anyhow::Result<ZeroSamples> {
    let collect = |entries: &[Entry], positions: &mut Vec<Position>| {
        *positions = entries.iter().map(|entry| entry.position).collect();
    };
    let positions = std::mem::take(Loader::start(dataset, &options, None, collect)?.next_batch()?);
    print_data_warnings(dataset);
    let mut samples = ZeroSamples::new(evaluator.spec().transformer.outputs());
    let mut stack = AccumulatorStack::new(evaluator, &Position::START);
    for position in &positions {
        stack.reset(position);
        stack.evaluate();
        samples.push(&stack.activations().transformer());
    }
    Ok(samples)
}
