//! `nnue-cli grow`.

use std::io::{self, Write};
use std::path::PathBuf;

use nnue_model::{Model, Source};
use nnue_sparse_kernels::Precision;
use nnue_train::{ParentNet, Provenance, RunFolder, SettingGroup, Stage, save_weights_with_provenance};
use serde_json::{Value, json};

use crate::field::format_field;
use crate::output::Output;
use crate::recipe_flags::{FlagSet, IgnoredFlag, RecipeFlags};
use crate::{failure, nets, recipe_file};

/// Make a net larger without changing its evaluations
///
/// The flags, or the recipe of --to, describe the larger net; what they leave out stays as in the source. Layers can
/// get wider, output buckets, stack keys and king buckets finer, and input blocks and factors can be added. Train the
/// result with --resume-from-model.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli grow runs/001 wide.safetensors --l1 512 --output-buckets 8
  nnue-cli grow net.nnue wide.safetensors --arch sfnnv6
  nnue-cli grow net.bin next.safetensors --to next.toml")]
pub(crate) struct Args {
    /// A checkpoint or a run's directory, a .nnue, a headerless net, or a .ckpt or .pt of nnue-pytorch
    source: PathBuf,
    /// The .safetensors file for the larger net's float weights
    target: PathBuf,
    /// The recipe whose last stage describes the larger net
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    /// The recipe that describes the source; a headerless net without its .txt needs it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The seed of the new neurons' weights [default: that of --to, else as in training]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Replace the target if it exists
    #[arg(long)]
    overwrite: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: RecipeFlags<GrowFlags>,
}

struct GrowFlags;

impl FlagSet for GrowFlags {
    const IGNORED_FLAGS: &[IgnoredFlag] = &[];

    fn groups() -> Vec<SettingGroup> {
        recipe_file::list_network_groups()
    }
}

impl Args {
    fn reserve_output(&self) -> anyhow::Result<Output> {
        let target = self.target.display();
        if !self.target.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors")) {
            return Err(failure::usage(format_args!(
                "{target}: expected a name that ends in .safetensors; `serialize` exports that file as a net"
            )));
        }
        if nets::is_training_checkpoint(&self.target) {
            return Err(failure::usage(format_args!("{target}: {}", nets::CHECKPOINT_TARGET_REASON)));
        }
        let mut inputs = nets::list_inputs(&self.source, self.config.as_deref());
        inputs.extend(self.to.clone());
        Output::reserve(&self.target, self.overwrite, inputs)
    }

    fn build_target_stage(&self, source_model: &Model) -> anyhow::Result<Stage> {
        let mut stage = recipe_file::load_overridden_stage(self.to.as_deref(), &self.settings.to_overrides()?)?;
        // A recipe with `inputs` describes its net alone, as it does in training.
        if self.to.is_none() {
            stage.inherit_model_settings(source_model);
        }
        stage.data.init_seed = self.seed.or(stage.data.init_seed);
        Ok(stage)
    }
}

fn count_parameters(model: &Model) -> usize {
    model.topology(Precision::FLOAT).parameter_count()
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let output = args.reserve_output()?;
    let opened = recipe_file::load_last_stage(args.config.as_deref())?.open_float_weights(&args.source);
    let (source_model, weights) = opened.map_err(failure::to_usage_error)?;
    let grown = args.build_target_stage(&source_model)?.grow_weights(&source_model, weights);
    let grown = grown.map_err(failure::to_usage_error)?;
    let model = grown.model();
    if *model == source_model {
        return Err(failure::usage(format_args!(
            "{model} is the source's own architecture; describe a larger one, as with --l1 or --to"
        )));
    }
    let parent = ParentNet::from_file(&RunFolder::resolve_weights_path(&args.source));
    let provenance = Provenance { parent: Some(parent), ..Provenance::default() };
    save_weights_with_provenance(output.destination(), model, &grown, Some(&provenance))?;

    let [source_rule, target_rule] = [&source_model, model].map(|model| model.network_spec().output.value_rule);
    // Without PSQT values, there is only one output to round.
    let is_rounded_differently = source_rule != target_rule && source_model.network_spec().psqt.is_some();
    let report = if args.json {
        let describe = |model: &Model| -> Value {
            json!({"architecture": model.to_string(), "features": model.feature_names(), "parameters": count_parameters(model)})
        };
        let report = json!({
            "path": args.target.to_string_lossy(),
            "source": describe(&source_model),
            "target": describe(model),
            "max_value_difference": u8::from(is_rounded_differently),
        });
        format!("{report}\n")
    } else {
        let describe = |model: &Model| format!("{model}, {} parameters", count_parameters(model));
        let evaluations = match is_rounded_differently {
            true => "the same raw outputs, which the new architecture's engine rounds differently by at most 1",
            false => "the same as the source's",
        };
        format_field("wrote", args.target.display())
            + &format_field("from", describe(&source_model))
            + &format_field("to", describe(model))
            + &format_field("evaluations", evaluations)
    };
    Ok(io::stdout().write_all(report.as_bytes())?)
}
