//! `nnue-cli train`.

mod abort;
mod allocator;
pub(super) mod device;
mod dry_run;
#[cfg_attr(not(feature = "cuda"), path = "no_gpu.rs")]
mod gpu;
mod launch;
mod report;
mod start;

use std::path::PathBuf;

use anyhow::Context;
use nnue_data::Dataset;
use nnue_ranks::RankContext;
use nnue_train::{ConfigOverrides, Plan, Recipe, SessionSettings, SettingGroup, Stage};

use self::device::DeviceFlags;
use self::report::Reporter;
use self::start::StartFlags;
use crate::filter_flags::FilterFlags;
use crate::progress::print_diagnostic;
use crate::recipe_flags::{FlagSet, IgnoredFlag, RecipeFlags};
use crate::{failure, recipe_file};

pub(super) static SAMPLE: &[u8] = include_bytes!("../../../assets/sample.binpack");

/// Train a net
///
/// Without DATA it runs a short recipe on a built-in sample. Most flags are also keys of a recipe
/// file, and the flags of nnue-pytorch's train.py are accepted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli train
  nnue-cli train games.binpack --arch sfnnv16 --out runs/first
  nnue-cli train games.binpack --config recipe.toml --dry-run
  nnue-cli train --resume runs/first
  nnue-cli train games.binpack --resume-from-model official.nnue --lr 1e-4 --max-epochs 10
  nnue-cli train games.binpack --inputs 768 --l1 128")]
pub(crate) struct Args {
    /// A TOML recipe, such as a run's config.toml; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the resolved recipe, each stage's memory and each file's share and passes; write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    settings: RecipeFlags<TrainFlags>,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    filters: FilterFlags,
}

struct TrainFlags;

impl FlagSet for TrainFlags {
    const IGNORED_FLAGS: &[IgnoredFlag] = &[
        IgnoredFlag::with_value("compile-backend", "the kernels are compiled in advance"),
        IgnoredFlag::with_value("process-group-backend", "GPUs use NCCL, and processes MPI"),
        IgnoredFlag::with_value("data-loader-queue-size", "the loader sizes its own queue"),
        IgnoredFlag::with_value("param-index", "it has none in nnue-pytorch either"),
        IgnoredFlag::with_value("data-loader-threads", "--num-workers sets the loader's threads"),
        IgnoredFlag::with_value("balance-window-mb", "every shuffle buffer holds each file's fraction"),
        IgnoredFlag::with_value("shuffle-buffer-entries", "the loader sizes its own shuffle buffer"),
        IgnoredFlag::with_value("async-checkpoint-save", "checkpoints are always saved in the background"),
        IgnoredFlag::switch("adamw-fused", "the update is always fused"),
        IgnoredFlag::switch("no-adamw-fused", "the update is always fused"),
        IgnoredFlag::switch("pin-memory", "the backend manages its own memory"),
        IgnoredFlag::switch("no-pin-memory", "the backend manages its own memory"),
    ];

    fn groups() -> Vec<SettingGroup> {
        [Stage::groups(), vec![SessionSettings::group()]].concat()
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    allocator::exit_on_failed_allocation();
    launch::run(|| args.device.count_devices(), |context| train(&args, context))
}

fn train(args: &Args, context: &RankContext) -> anyhow::Result<()> {
    let start = args.start.clone().open()?;
    let saved = start.recipe.as_ref();

    let flags = args.settings.to_overrides()?;
    let filter_flags = ConfigOverrides::new(args.filters.to_table(), "".as_ref()).map_err(failure::usage)?;
    let build_recipe = |base: Recipe| -> anyhow::Result<Recipe> {
        let mut recipe = match &args.config {
            Some(path) => recipe_file::load_with_base(base, path)?,
            None => saved.cloned().unwrap_or(base),
        };
        recipe.apply(&flags).map_err(failure::usage)?;
        recipe.apply(&filter_flags).map_err(failure::usage)?;
        Ok(recipe)
    };
    let mut recipe = build_recipe(Recipe::default())?;
    if let Some(run) = start.get_missing_run_directory().map(|run| run.display()) {
        // Given data, one command line both starts a cluster job and continues it.
        anyhow::ensure!(!uses_sample(&recipe), "there is no run to resume in {run}");
        print_diagnostic(format_args!("note: {run} holds no run yet, so this starts one"));
    }
    let mut sample = None;
    if uses_sample(&recipe) && saved.is_none_or(uses_sample) && start.torch_checkpoint.is_none() {
        print_diagnostic("No data given: training on the built-in sample, from the quick-start recipe.");
        recipe = build_recipe(Recipe::quick_start())?;
        sample = Some(Dataset::from_bytes("the built-in sample", SAMPLE)?);
    }

    recipe.session.threads.get_or_insert(context.cores.get() as u64);
    let (threads, ranks) = (recipe.session.thread_count(), &context.ranks);
    if ranks.rank().is_multiple_of(context.ranks_in_process) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get() * context.ranks_in_process);
        pool.build_global()
            .context("cannot start the threads; raise the limit on memory or processes, or lower --threads")?;
    }
    ranks.barrier()?;
    let plan = match saved.filter(|_| start.is_exact) {
        Some(saved_recipe) => Plan::resume_unchanged(saved_recipe, recipe, start.checkpoint, sample),
        None if let Some(path) = &start.torch_checkpoint => Plan::from_torch_checkpoint(recipe, path),
        None => Plan::new(recipe, start.checkpoint, sample),
    };
    let plan = plan.map_err(failure::to_usage_error)?;
    // This is also a barrier, so all ranks have opened their files before the run directory changes.
    let device = args.device.choose(threads, context)?;
    let mut backend = |topology, positions| Ok(device.create_backend(topology, positions, ranks)?);
    let plan = plan.among(ranks);
    if args.dry_run {
        if ranks.rank() > 0 {
            return Ok(plan.dry_run(&mut backend, &mut |_| {}).map(drop)?);
        }
        start.destination.check_available()?;
        let stages = plan.dry_run(&mut backend, &mut |warning| print_diagnostic(format_args!("note: {warning}")))?;
        return dry_run::print_report(plan.recipe(), &stages, args.json);
    }
    let plan = plan.with_stop_flag(crate::stop::defer_exit());
    if ranks.rank() > 0 {
        return Ok(plan.run_worker(&mut backend)?);
    }
    let directory = start.destination.acquire()?;
    let mut reporter = Reporter::default();
    let result = plan.run(&directory, &mut backend, &mut |event| reporter.handle_event(event));
    drop(reporter);
    report::finish_run(&result?, &directory, args.json)
}

/// The sample is not used for fine-tuning. Nor is it used with validation files, since
/// `--validation-datasets` has then probably consumed the training data arguments.
fn uses_sample(recipe: &Recipe) -> bool {
    let has_no_inputs = |stage: &Stage| {
        stage.data.data.is_empty()
            && stage.start.resume_from_model.is_none()
            && stage.validation.validation_datasets.is_empty()
    };
    recipe.stages.iter().all(has_no_inputs)
}
