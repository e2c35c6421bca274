//! Loading a net from a file, for all commands.

use std::path::{Path, PathBuf};

use anyhow::Context;
use nnue_check::NetHeader;
pub(crate) use nnue_check::{format_engines, format_releases};
use nnue_eval::Evaluator;
use nnue_features::CustomFeatureSets;
use nnue_format::{AnyArchitecture, AnyNetwork, Architecture, Encoding};
use nnue_sparse_kernels::Tensor;
use nnue_train::{Checkpoint, Provenance, RunFolder, WeightsFile, get_layout_description_path};
pub(crate) use nnue_train::{compute_file_digest, format_hex, hash_stream};

use crate::{failure, recipe_file};

/// The flags that override detection.
#[derive(clap::Args)]
pub(crate) struct ArchitectureFlags {
    /// Read the file as this architecture instead of detecting it: sfnnv1 ... sfnnv20 or small,
    /// with any changes, as in `sfnnv4,l1=512`
    #[arg(long, value_name = "NAME")]
    pub(crate) arch: Option<Architecture>,
    /// The recipe that describes the net, such as a run's config.toml; a headerless net needs it
    /// unless its .txt description lies beside it
    #[arg(long, value_name = "FILE", conflicts_with = "arch")]
    pub(crate) config: Option<PathBuf>,
}

impl ArchitectureFlags {
    /// The files that [`load`] may read for the net at `path`.
    pub(crate) fn list_inputs(&self, path: &Path) -> Vec<PathBuf> {
        list_inputs(path, self.config.as_deref())
    }
}

/// The files that may be read for the net at `path`, with the recipe `config`.
pub(crate) fn list_inputs(path: &Path, config: Option<&Path>) -> Vec<PathBuf> {
    let path = RunFolder::resolve_weights_path(path);
    let mut inputs = vec![get_layout_description_path(&path), path];
    inputs.extend(config.map(Path::to_owned));
    inputs
}

/// Why float weights may not replace a file for which [`is_training_checkpoint`] holds.
pub(crate) const CHECKPOINT_TARGET_REASON: &str =
    "this is a run's checkpoint, whose optimizer state would be lost; choose another name";

pub(crate) fn is_training_checkpoint(path: &Path) -> bool {
    Checkpoint::open(path).is_ok_and(|checkpoint| checkpoint.training().is_ok())
}

/// A quantized net, and the metadata of its file.
pub(crate) struct LoadedNet {
    pub(crate) network: AnyNetwork,
    /// `None` if the file is not a `.nnue`.
    pub(crate) encoding: Option<Encoding>,
    /// The Stockfish releases that load the file as it is.
    pub(crate) releases: Vec<&'static str>,
    /// Whether the file holds float weights, of which `network` is the export.
    pub(crate) is_checkpoint: bool,
    pub(crate) provenance: Option<Provenance>,
}

/// Reads the net in a file or a run's directory, or exports a checkpoint in memory.
pub(crate) fn load(path: &Path, flags: &ArchitectureFlags) -> anyhow::Result<LoadedNet> {
    let path = &RunFolder::resolve_weights_path(path);
    let (architecture, file) = match &flags.config {
        Some(recipe) => {
            let opened = recipe_file::load_last_stage(Some(recipe))?.open_weights(path);
            let (model, file) = opened.map_err(failure::to_usage_error)?;
            (Some(model.architecture().clone()), file)
        }
        None => {
            let architecture = flags.arch.clone().map(AnyArchitecture::from);
            let file = WeightsFile::open(path, architecture.as_ref())?;
            (architecture, file)
        }
    };
    let (encoding, releases) = match &file {
        WeightsFile::Net(net) => (Some(net.encoding), net.releases()),
        WeightsFile::Headerless(_) | WeightsFile::Checkpoint(_) => (None, Vec::new()),
    };
    let is_checkpoint = matches!(file, WeightsFile::Checkpoint(_));
    let provenance = file.read_provenance(path)?;
    let export = file.into_export(architecture.as_ref());
    Ok(LoadedNet {
        network: export.with_context(|| path.display().to_string())?.network,
        encoding,
        releases,
        is_checkpoint,
        provenance,
    })
}

/// As [`load`], prepared for evaluation.
pub(crate) fn load_evaluator(path: &Path, flags: &ArchitectureFlags) -> anyhow::Result<Evaluator> {
    Ok(Evaluator::from_any(load(path, flags)?.network, &CustomFeatureSets::default())?)
}

impl LoadedNet {
    /// The net, if an engine cannot read it from its file.
    pub(crate) fn get_export(&self) -> Option<&AnyNetwork> {
        self.is_checkpoint.then_some(&self.network)
    }

    /// `None` if the file is not a `.nnue`.
    pub(crate) fn get_header(&self) -> Option<NetHeader<'_>> {
        Some(NetHeader { encoding: self.encoding?, releases: &self.releases })
    }
}

/// Formats the number of weights of each tensor that an export clamped to the clip limits.
pub(crate) fn format_clamped(counts: &[(Tensor, u64)]) -> String {
    let counts = counts.iter().map(|(tensor, count)| format!("{count} in {tensor}"));
    match counts.collect::<Vec<_>>().join(", ") {
        list if list.is_empty() => "no weights".to_owned(),
        list => format!("weights beyond their limits: {list}"),
    }
}

/// The counts of [`format_clamped`] as a JSON object.
pub(crate) fn describe_clamped(counts: &[(Tensor, u64)]) -> serde_json::Value {
    counts.iter().map(|(tensor, count)| (tensor.to_string(), *count)).collect()
}
