//! `nnue-cli validate`.

mod json;
mod text;

use std::io::{self, Write};
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nnue_data::Format;
use nnue_eval::Evaluator;
use nnue_features::CustomFeatureSets;
use nnue_train::{
    Checkpoint, Comparison, ConfigOverrides, RunFolder, SettingGroup, ValidationRecipe, ValidationSet, is_torch_file,
};

use super::data::output_file::{FinishedFile, OutputFile, resolve_output_format};
use crate::fens::print_data_warnings;
use crate::filter_flags::FilterFlags;
use crate::nets::{self, ArchitectureFlags};
use crate::output::Output;
use crate::progress::{Progress, print_diagnostic};
use crate::recipe_flags::{FlagSet, IgnoredFlag, RecipeFlags};
use crate::{failure, recipe_file};

/// Measure the losses of nets on the same positions, and compare them with the first
///
/// The filters, the loss and lambda are those of --config, else of the first checkpoint or run among the nets, else
/// the defaults of training the first net. Flags override them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli validate runs/first
  nnue-cli validate old.nnue runs/new --data held-out.binpack
  nnue-cli validate runs/new --data games.binpack --limit 1e7 --worst 1000 --worst-out hard.epd")]
pub(crate) struct Args {
    /// Nets, checkpoints or run directories; the first is the baseline
    #[arg(required = true, value_name = "NET")]
    nets: Vec<PathBuf>,
    /// Data files and directories, as train takes them [default: the recipe's validation data]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    data: Vec<PathBuf>,
    /// Read at most N positions, sampled from all files [default: all of --data, else as many as the recipe]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
    /// List the N positions on which the last net has the highest loss
    #[arg(long, value_name = "N")]
    worst: Option<NonZeroU32>,
    /// Write those positions to this file instead: an opening book as .epd, or data in any writable format
    #[arg(long, value_name = "FILE", requires = "worst")]
    worst_out: Option<PathBuf>,
    /// The format of --worst-out [default: by extension]
    #[arg(long, value_name = "FORMAT", requires = "worst_out")]
    output_format: Option<Format>,
    /// Replace --worst-out if it exists
    #[arg(long, requires = "worst_out")]
    overwrite: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    #[command(flatten)]
    architecture: ArchitectureFlags,
    #[command(flatten)]
    settings: RecipeFlags<ValidateFlags>,
    #[command(flatten)]
    filters: FilterFlags,
}

struct ValidateFlags;

impl FlagSet for ValidateFlags {
    const IGNORED_FLAGS: &[IgnoredFlag] = &[];

    fn groups() -> Vec<SettingGroup> {
        ValidationRecipe::list_setting_groups()
    }
}

/// What the text and the JSON are made from.
struct Report<'a> {
    net_paths: &'a [PathBuf],
    /// The file or run whose settings apply; `None` for the defaults.
    recipe_path: Option<&'a Path>,
    set: &'a ValidationSet,
    comparison: Comparison,
    /// The file of the worst positions, if one was written.
    output: Option<&'a FinishedFile>,
}

impl Report<'_> {
    fn list_file_names(&self) -> Vec<&str> {
        self.set.dataset().files().map(|file| file.name).collect()
    }

    /// `None` if the targets are the data's own scores.
    fn get_teacher_path(&self) -> Option<&Path> {
        let settings = &self.set.recipe().stage().teacher;
        settings.teacher.as_deref().filter(|_| settings.get_weight() > 0.0)
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if let Some(threads) = args.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get().into());
        pool.build_global().context("cannot start the threads; lower --threads")?;
    }
    let (mut evaluators, mut checkpoint_paths) = (Vec::new(), Vec::new());
    for path in &args.nets {
        let net = nets::load(path, &args.architecture)?;
        checkpoint_paths.extend((net.is_checkpoint && !is_torch_file(path)).then_some(path.as_path()));
        let evaluator = Evaluator::from_any(net.network, &CustomFeatureSets::default());
        evaluators.push(evaluator.with_context(|| path.display().to_string())?);
    }
    let (recipe, recipe_path) = find_recipe(args, &evaluators[0], &checkpoint_paths)?;
    let set = ValidationSet::open(apply_flags(args, recipe)?).map_err(failure::to_usage_error)?;
    set.warnings().iter().for_each(|warning| print_diagnostic(format_args!("note: {warning}")));
    let output = args.worst_out.as_deref().map(|path| create_output(args, &set, path)).transpose()?;

    let progress = Progress::new("validating", "positions", args.limit.map(NonZeroU64::get));
    let worst_count = args.worst.map_or(0, |count| count.get() as usize);
    let comparison = set.compare(&evaluators, worst_count, &mut |count| progress.advance(count));
    drop(progress);
    print_data_warnings(set.dataset());
    let comparison = comparison?;

    let output = output.map(|output| write_worst(output, &comparison)).transpose()?;
    let report = Report { net_paths: &args.nets, recipe_path, set: &set, comparison, output: output.as_ref() };
    let text = if args.json { format!("{:#}", json::to_json(&report)) } else { text::format_report(&report) };
    output.map_or(Ok(()), FinishedFile::commit)?;
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// The settings before the flags, and the path that they come from.
fn find_recipe<'a>(
    args: &'a Args,
    first_net: &Evaluator,
    checkpoint_paths: &[&'a Path],
) -> Result<(ValidationRecipe, Option<&'a Path>)> {
    let config = args.architecture.config.as_deref();
    for &path in checkpoint_paths.iter().filter(|_| config.is_none()) {
        let checkpoint = Checkpoint::open(&RunFolder::resolve_weights_path(path))?;
        if checkpoint.state().is_some() {
            return Ok((ValidationRecipe::from_checkpoint(&checkpoint)?, Some(path)));
        }
    }
    let stage = recipe_file::load_last_stage(config)?;
    let recipe = ValidationRecipe::from_stage(stage, first_net.network().architecture());
    Ok((recipe.map_err(failure::to_usage_error)?, config))
}

fn apply_flags(args: &Args, mut recipe: ValidationRecipe) -> Result<ValidationRecipe> {
    if !args.data.is_empty() {
        recipe = recipe.with_data(args.data.clone());
    }
    let filter_flags = ConfigOverrides::new(args.filters.to_table(), "".as_ref()).map_err(failure::usage)?;
    for overrides in [args.settings.to_overrides()?, filter_flags] {
        recipe = recipe.with_overrides(&overrides).map_err(failure::usage)?;
    }
    // Before the limit, which would otherwise select the training data of a run without validation.
    if !recipe.has_data() {
        return Err(failure::usage("no recipe names validation data; give the files with --data"));
    }
    Ok(args.limit.into_iter().fold(recipe, |recipe, limit| recipe.with_limit(limit.get())))
}

fn create_output(args: &Args, set: &ValidationSet, path: &Path) -> Result<OutputFile> {
    let format = resolve_output_format(path, args.output_format)?;
    let net_paths = args.nets.iter().chain(&set.recipe().stage().teacher.teacher);
    let net_files = net_paths.flat_map(|net| args.architecture.list_inputs(net));
    let data_files = set.dataset().files().filter_map(|file| Some(file.path?.to_owned()));
    let output = Output::reserve(path, args.overwrite, net_files.chain(data_files).chain(args.data.clone()))?;
    OutputFile::create(output, format, u64::MAX)
}

fn write_worst(mut output: OutputFile, comparison: &Comparison) -> Result<FinishedFile> {
    output.write(&comparison.worst.iter().map(|position| position.entry).collect::<Vec<_>>())?;
    let file = output.finish()?;
    file.print_losses();
    ensure!(file.position_count > 0, "no position is left, so {} was not written", file.path().display());
    Ok(file)
}
