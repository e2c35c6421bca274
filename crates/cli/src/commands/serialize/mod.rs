//! `nnue-cli serialize`.

mod reorder;
mod report;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nnue_format::{AnyArchitecture, AnyNetwork, Encoding, FileFormat};
use nnue_model::{Export, Permuted, Source};
use nnue_train::{
    LambdaSettings, LearningRateSettings, LossSettings, OptimizerSettings, ParameterSettings, Provenance,
    QuantizationSettings, RunFolder, SettingGroup, WeightsFile, format_layout_description, get_layout_description_path,
    save_weights_with_provenance,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::field::format_field;
use crate::output::Output;
use crate::progress::print_diagnostic;
use crate::recipe_flags::{FlagSet, IgnoredFlag, RecipeFlags};
use crate::{failure, nets, recipe_file, stop, tensors};
use reorder::ReorderFlags;
use report::Report;

/// Export a checkpoint as a net, or convert a net
///
/// The source's architecture is detected. The network flags override that for a .nnue, and the scale
/// flags change how a checkpoint is rounded.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli serialize last.ckpt net.nnue
  nnue-cli serialize runs/001/last.safetensors . --out-sha
  nnue-cli serialize net.nnue faster.nnue --ft-optimize --ft-optimize-data games.binpack")]
pub(crate) struct Args {
    /// A checkpoint or a run's directory, a .nnue, a headerless net, or a .ckpt or .pt of nnue-pytorch
    #[arg(required = false, required_unless_present = "estimate_size", default_value_if("estimate_size", "true", "-"))]
    source: PathBuf,
    /// A .nnue, a headerless .bin, or a .safetensors for float weights; with --out-sha, a directory will do
    #[arg(required = false, required_unless_present = "estimate_size", default_value_if("estimate_size", "true", "-"))]
    target: PathBuf,
    /// Replace the target if it exists
    #[arg(long)]
    overwrite: bool,
    /// The recipe that describes the net; a headerless source without its .txt needs it, or its flags
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to store the feature transformer [default: as the architecture's engine requires]
    #[arg(long, visible_alias = "compression", value_name = "HOW", ignore_case = true)]
    ft_compression: Option<Compression>,
    /// The text in the net's header [default: that of a .nnue source, or the provenance of a checkpoint]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Name the net nn-DIGITS.nnue, or .bin, after its SHA-256, in the target's directory
    #[arg(long)]
    out_sha: bool,
    /// Print the bins of each tensor's histogram
    #[arg(long)]
    histogram: bool,
    /// Print the uncompressed size of the net that the flags describe, without a source or target
    #[arg(long, conflicts_with_all = ["source", "target"])]
    estimate_size: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reorder: ReorderFlags,
    #[command(flatten)]
    settings: RecipeFlags<SerializeFlags>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compression {
    Leb128,
    None,
}

struct SerializeFlags;

impl FlagSet for SerializeFlags {
    const IGNORED_FLAGS: &[IgnoredFlag] = &[
        IgnoredFlag::with_value("device", "exporting runs on the CPU"),
        IgnoredFlag::with_value("loader-num-workers", "exporting uses all cores"),
        IgnoredFlag::switch("cupy", "exporting runs on the CPU"),
        IgnoredFlag::switch("no-cupy", "exporting runs on the CPU"),
    ];

    fn groups() -> Vec<SettingGroup> {
        recipe_file::list_network_groups()
    }

    fn ignored_groups() -> (Vec<SettingGroup>, &'static str) {
        let groups = vec![
            QuantizationSettings::group(),
            LearningRateSettings::group(),
            OptimizerSettings::group(),
            ParameterSettings::group(),
            LambdaSettings::group(),
            LossSettings::group(),
        ];
        (groups, "it only matters in training")
    }
}

enum TargetKind {
    Net,
    Floats,
}

impl Args {
    fn has_net_flags(&self) -> bool {
        self.out_sha || self.histogram || self.description.is_some() || self.ft_compression.is_some()
    }

    fn reserve_output(&self, path: &Path) -> anyhow::Result<Output> {
        let mut inputs = nets::list_inputs(&self.source, self.config.as_deref());
        inputs.extend(self.reorder.list_inputs());
        Output::reserve(path, self.overwrite, inputs)
    }

    fn reserve_net_outputs(&self, path: &Path, format: &FileFormat) -> anyhow::Result<NetOutputs> {
        let reserve_description = |_| self.reserve_output(&get_layout_description_path(path));
        Ok(NetOutputs {
            net: self.reserve_output(path)?,
            layout_description: format.layout_description.as_ref().map(reserve_description).transpose()?,
        })
    }

    fn check_net_flags(&self, architecture: &AnyArchitecture, format: &FileFormat) -> anyhow::Result<()> {
        let has_header = format.encoding.is_some();
        if has_header && self.target.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bin")) {
            let target = self.target.display();
            return Err(failure::usage(format_args!("{target}: a net for Stockfish needs a name that ends in .nnue")));
        }
        if !has_header && (self.description.is_some() || self.ft_compression.is_some()) {
            return Err(failure::usage(
                "--ft-compression and --description are for Stockfish's nets; a headerless net is only its \
                 tensors, so leave them out",
            ));
        }
        let description = self.description.as_deref().unwrap_or_default();
        architecture.check_description(description.as_bytes()).map_err(failure::usage)
    }

    fn get_target_kind(&self) -> anyhow::Result<TargetKind> {
        let extension = self.target.extension().unwrap_or_default();
        let reason = match extension.to_ascii_lowercase().to_str() {
            _ if self.out_sha && self.target.is_dir() => return Ok(TargetKind::Net),
            Some("nnue" | "bin") => return Ok(TargetKind::Net),
            Some("safetensors") if self.has_net_flags() => {
                "--ft-compression, --description, --histogram and --out-sha are for a .nnue target"
            }
            Some("safetensors") if nets::is_training_checkpoint(&self.target) => nets::CHECKPOINT_TARGET_REASON,
            Some("safetensors") => return Ok(TargetKind::Floats),
            Some("pt" | "ckpt") => "only nnue-pytorch can write its own files; use .safetensors for float weights",
            _ => "expected a name that ends in .nnue, .bin or .safetensors",
        };
        let target = self.target.display();
        Err(failure::usage(format_args!("{target}: {reason}")))
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut stage = recipe_file::load_overridden_stage(args.config.as_deref(), &args.settings.to_overrides()?)?;
    if args.estimate_size {
        stage.count_stack_table().map_err(failure::to_usage_error)?;
        let model = stage.resolve_model(None).map_err(failure::usage)?;
        let report = Report::for_estimate(model.architecture(), args.description.as_ref().map_or(0, String::len));
        return Ok(io::stdout().write_all(report.format(args.json).as_bytes())?);
    }
    let source = &RunFolder::resolve_weights_path(&args.source);
    let report = match args.get_target_kind()? {
        TargetKind::Net => {
            let (model, file) = stage.open_weights(source).map_err(failure::to_usage_error)?;
            write_net(&args, model.architecture(), file, source)?
        }
        TargetKind::Floats => {
            let (model, floats) = stage.open_float_weights(source).map_err(failure::to_usage_error)?;
            let output = args.reserve_output(&args.target)?;
            let order = args.reorder.compute_float_order(&model, &*floats)?;
            stop::check()?;
            let (path, provenance) = (output.destination(), floats.description().and_then(Provenance::parse));
            let save = |source: &dyn Source| save_weights_with_provenance(path, &model, source, provenance.as_ref());
            match &order.permutation {
                Some(order) => save(&Permuted::new(&*floats, order)?)?,
                None => save(&*floats)?,
            }
            let mut report = Report::for_file(&args.target, model.architecture(), "floats")?;
            report.text += &order.report;
            report.json["reordering"] = order.to_json();
            report
        }
    };
    Ok(io::stdout().write_all(report.format(args.json).as_bytes())?)
}

fn write_net(args: &Args, architecture: &AnyArchitecture, file: WeightsFile, source: &Path) -> anyhow::Result<Report> {
    let format = architecture.describe_file();
    args.check_net_flags(architecture, &format)?;
    // With --out-sha the name is known only once the net is.
    let outputs = (!args.out_sha).then(|| args.reserve_net_outputs(&args.target, &format)).transpose()?;
    let provenance = file.read_provenance(source)?;
    let export = file.into_export(Some(architecture)).with_context(|| args.source.display().to_string());
    let Export { mut network, clamped } = export?;
    let reordering = args.reorder.apply(&mut network)?;
    if let Some(description) = &args.description {
        network.set_description(description.as_bytes());
    }
    let layout_text = format_layout_description(&network, provenance.as_ref());
    let encoding = format.encoding.map(|expected| select_encoding(expected, &format, args.ft_compression));
    stop::check()?;
    let save = || match &outputs {
        Some(outputs) => outputs.save(layout_text.as_deref(), |file| network.write(file, encoding)),
        None => save_with_digest_name(args, &network, layout_text.as_deref(), &format, encoding),
    };
    let (path, summaries) = rayon::join(save, || tensors::summarize(&network));

    let path = path?;
    let form = encoding.map_or(format.name.to_owned(), |encoding| encoding.to_string());
    let Report { mut text, mut json } = Report::for_file(&path, architecture, &form)?;
    let layout_path = layout_text.map(|_| get_layout_description_path(&path).display().to_string());
    let has_expected_encoding = encoding == format.encoding;
    text += &match &layout_path {
        Some(layout_path) => format_field("layout", format_args!("in {layout_path}")),
        None => {
            let engines = nets::format_engines(&format).filter(|_| has_expected_encoding);
            format_field("loads in", engines.unwrap_or_else(|| nets::format_releases(&[])))
        }
    };
    let overview = match args.histogram {
        true => summaries.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        false => tensors::format_overview(&summaries),
    };
    text += &(format_field("clamped", nets::format_clamped(&clamped)) + &reordering.report + "\n" + &overview);
    json["layout"] = json!(layout_path);
    json["releases"] = json!(if has_expected_encoding { format.releases } else { &[] });
    json["clamped"] = nets::describe_clamped(&clamped);
    json["reordering"] = reordering.to_json();
    json["tensors"] = json!(summaries);
    Ok(Report { text, json })
}

fn select_encoding(expected: Encoding, format: &FileFormat, choice: Option<Compression>) -> Encoding {
    let chosen = match choice {
        None => expected,
        Some(Compression::Leb128) => Encoding::Leb128,
        Some(Compression::None) => Encoding::Raw,
    };
    if let Some(engines) = nets::format_engines(format).filter(|_| chosen != expected) {
        let verb = if format.releases.is_empty() { "read" } else { "reads" };
        print_diagnostic(format_args!(
            "warning: {engines} {verb} only {expected} nets and will reject this one; \
             leave out --ft-compression to suit it"
        ));
    }
    chosen
}

/// The reserved files of one net.
struct NetOutputs {
    net: Output,
    layout_description: Option<Output>,
}

impl NetOutputs {
    fn save(
        &self,
        layout_text: Option<&str>,
        write_net: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<PathBuf> {
        self.net.replace(|file| write_net(file))?;
        if let Some((output, text)) = self.layout_description.as_ref().zip(layout_text) {
            output.replace(|file| file.write_all(text.as_bytes()))?;
        }
        Ok(self.net.path().to_owned())
    }
}

fn save_with_digest_name(
    args: &Args,
    network: &AnyNetwork,
    layout_text: Option<&str>,
    format: &FileFormat,
    encoding: Option<Encoding>,
) -> anyhow::Result<PathBuf> {
    let mut bytes = Vec::new();
    network.write(&mut bytes, encoding)?;
    let extension = match args.target.is_dir() {
        true => format.extension.into(),
        false => args.target.extension().unwrap_or_default().to_string_lossy().to_lowercase(),
    };
    let name = format!("nn-{}.{extension}", nets::format_hex(&Sha256::digest(&bytes)[..6]));
    let path = match args.target.is_dir() {
        true => args.target.join(name),
        false => args.target.with_file_name(name),
    };
    // The same net under its own name needs no replacing.
    let has_contents = |path: &Path, expected: &[u8]| path.is_file() && fs::read(path).is_ok_and(|old| old == expected);
    let is_described = |text: &str| has_contents(&get_layout_description_path(&path), text.as_bytes());
    if has_contents(&path, &bytes) && layout_text.is_none_or(is_described) {
        return Ok(path);
    }
    args.reserve_net_outputs(&path, format)?.save(layout_text, |file| file.write_all(&bytes))
}
