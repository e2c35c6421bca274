//! Any file that holds a network's weights.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nnue_features::Factors;
use nnue_format::{AnyArchitecture, AnyNetwork, DetectedFileType, LoadError, NetFile, ReadError, headerless};
use nnue_model::{DequantizedWeights, Export, Model, Source};
use nnue_pytorch_import::{StackOptions, TorchFile};

use crate::provenance::DEFAULT_DESCRIPTION;
use crate::recipe::get_default_stack_factors;
use crate::{Checkpoint, Error, Provenance, RunFolder, Stage, write_atomically};

/// A layout description takes a few kilobytes.
const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;

/// A net or a checkpoint, distinguished by content.
pub enum WeightsFile {
    /// A `.nnue`.
    Net(Box<NetFile>),
    /// Bare tensors, for another engine.
    Headerless(Box<headerless::Network>),
    /// Float weights: a checkpoint of this trainer, or a `.ckpt` or `.pt` of nnue-pytorch.
    Checkpoint(Box<dyn Source + Send>),
}

impl WeightsFile {
    /// Opens any kind. `architecture` says how to read a net; a checkpoint knows its own. A headerless
    /// net needs it or a [layout description](get_layout_description_path), and the two must agree.
    ///
    /// # Errors
    ///
    /// If `path` is unreadable, is of no known type, or does not match `architecture`.
    pub fn open(path: &Path, architecture: Option<&AnyArchitecture>) -> Result<Self, Error> {
        Self::open_with(path, architecture, &StackOptions::default())
    }

    fn open_with(
        path: &Path,
        architecture: Option<&AnyArchitecture>,
        stack_options: &StackOptions,
    ) -> Result<Self, Error> {
        if let Some(AnyArchitecture::Headerless(architecture)) = architecture
            && !has_file_type(path, &DetectedFileType::Safetensors)
        {
            architecture.validate().map_err(nnue_model::Error::from)?;
            if let Some((description_path, described)) = read_description(path)? {
                let comparison = described.check_same_layout_description(architecture);
                comparison.map_err(|error| to_load_error(&description_path, ReadError::Description(error)))?;
            }
            let network = headerless::Network::load(path, architecture.clone())?;
            return Ok(Self::Headerless(Box::new(network)));
        }
        match NetFile::open(path, architecture.and_then(AnyArchitecture::as_stockfish)) {
            Ok(net) => Ok(Self::Net(Box::new(net))),
            Err(LoadError { reason: ReadError::WrongFileType(DetectedFileType::Safetensors), .. }) => {
                Ok(Self::Checkpoint(Box::new(Checkpoint::open(path)?)))
            }
            Err(LoadError { reason: ReadError::WrongFileType(DetectedFileType::Zip), .. }) => {
                Ok(Self::Checkpoint(Box::new(TorchFile::open_with(path, stack_options)?)))
            }
            // The first weights of a headerless net can look like the start of any other file.
            Err(_)
                if architecture.is_none()
                    && path.is_file()
                    && let Some((_, described)) = read_description(path)? =>
            {
                let network = headerless::Network::load(path, described)?;
                Ok(Self::Headerless(Box::new(network)))
            }
            Err(
                error @ LoadError {
                    reason: ReadError::WrongFileType(DetectedFileType::Unknown(_) | DetectedFileType::Zeros),
                    ..
                },
            ) => Err(Error::NoHeader(error)),
            Err(error) => Err(error.into()),
        }
    }

    /// The weights as a net. A net stays exactly as it is. A checkpoint is rounded at its own
    /// scales, or at those of `architecture`.
    ///
    /// # Errors
    ///
    /// If the weights cannot be read, do not match `architecture`, or cannot be quantized.
    pub fn into_export(self, architecture: Option<&AnyArchitecture>) -> Result<Export, Error> {
        let network = match self {
            Self::Net(net) => net.network.into(),
            Self::Headerless(network) => (*network).into(),
            Self::Checkpoint(checkpoint) => {
                let saved_model = checkpoint.model();
                let architecture = architecture.unwrap_or(saved_model.architecture()).clone();
                let mut export =
                    saved_model.with_architecture(architecture, saved_model.range())?.export(&*checkpoint)?;
                let architecture = export.network.architecture();
                let description =
                    checkpoint.description().filter(|text| architecture.fits_description(text.as_bytes()));
                export.network.set_description(description.unwrap_or(DEFAULT_DESCRIPTION).as_bytes());
                return Ok(export);
            }
        };
        let clamped = Vec::new();
        Ok(Export { network, clamped })
    }

    /// The weights as floats, and `model` with clip limits that leave every weight of a net as it is.
    pub(crate) fn into_floats(self, model: Model) -> Result<(Model, Box<dyn Source>), Error> {
        match self {
            Self::Checkpoint(checkpoint) => Ok((model, checkpoint)),
            net => {
                let network = net.into_export(None)?.network;
                let floats = DequantizedWeights::with_custom_sets(network, model.own_sets().clone())?;
                let model = model.with_architecture(model.architecture().clone(), floats.model().range())?;
                Ok((model, Box::new(floats)))
            }
        }
    }

    /// The provenance that these weights record, given the `path` that they were opened at.
    ///
    /// # Errors
    ///
    /// If the layout description of a headerless net cannot be read.
    pub fn read_provenance(&self, path: &Path) -> Result<Option<Provenance>, Error> {
        Ok(match self {
            Self::Net(net) => Provenance::parse(&String::from_utf8_lossy(net.network.description())),
            Self::Headerless(_) => read_description_text(path)?.and_then(|(_, text)| Provenance::parse(&text)),
            Self::Checkpoint(checkpoint) => checkpoint.description().and_then(Provenance::parse),
        })
    }
}

/// The layout description beside `net`, or beside the file that `net` links to, with its path.
fn read_description_text(net: &Path) -> Result<Option<(PathBuf, String)>, LoadError> {
    let nets = [net.to_owned()].into_iter().chain(net.canonicalize());
    let Some(path) = nets.map(|net| get_layout_description_path(&net)).find(|path| path.is_file()) else {
        return Ok(None);
    };
    let read = || {
        let mut bytes = Vec::new();
        nnue_data::open_text(&path).map_err(io::Error::other)?.take(MAX_DESCRIPTION_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let text = read().map_err(|reason| to_load_error(&path, reason))?;
    Ok(Some((path, text)))
}

/// As [`read_description_text`], parsed.
fn read_description(net: &Path) -> Result<Option<(PathBuf, headerless::Architecture)>, LoadError> {
    let Some((path, text)) = read_description_text(net)? else {
        return Ok(None);
    };
    let architecture = headerless::Architecture::from_layout_description(&text)
        .map_err(|error| to_load_error(&path, ReadError::Description(error)))?;
    Ok(architecture.map(|architecture| (path, architecture)))
}

fn to_load_error(path: &Path, reason: ReadError) -> LoadError {
    let path = path.to_owned();
    LoadError { path, reason }
}

/// Whether `path` is a file that starts like a `.ckpt` or `.pt` of nnue-pytorch.
pub fn is_torch_file(path: &Path) -> bool {
    has_file_type(path, &DetectedFileType::Zip)
}

/// A pipe is not probed, since that would consume its first bytes.
fn has_file_type(path: &Path, file_type: &DetectedFileType) -> bool {
    let mut start = [0; 10];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && DetectedFileType::detect(&start) == *file_type
}

/// Writes a net in its engine's format.
///
/// # Errors
///
/// [`Error::Write`] if `path` cannot be written.
pub fn save_net(path: &Path, network: &AnyNetwork) -> Result<(), Error> {
    write_atomically(path, |file| network.write(file, None))
}

/// Writes a headerless net's [layout description](get_layout_description_path). Other nets have none.
///
/// # Errors
///
/// [`Error::Write`] if `path` cannot be written.
pub fn save_layout_description(path: &Path, network: &AnyNetwork) -> Result<(), Error> {
    let text = format_layout_description(network, None);
    text.map_or(Ok(()), |text| write_atomically(path, |file| file.write_all(text.as_bytes())))
}

/// The text beside a headerless net. `provenance` is its last line, which parsing the layout ignores.
pub fn format_layout_description(network: &AnyNetwork, provenance: Option<&Provenance>) -> Option<String> {
    let layout = network.architecture().describe_file().layout_description?;
    Some(layout + &provenance.map(|provenance| format!("\n{provenance}\n")).unwrap_or_default())
}

/// The text beside a headerless net, which states its layout and formula.
pub fn get_layout_description_path(net: &Path) -> PathBuf {
    net.with_added_extension("txt")
}

impl Stage {
    /// Opens weights, and resolves the stage's model against theirs.
    ///
    /// A net's header leaves its head and scales open, so a net is read as that model, and keeps
    /// its integers. A checkpoint keeps its floats.
    ///
    /// # Errors
    ///
    /// If `path` cannot be read, or its weights are incompatible with the stage's model.
    pub fn open_weights(&self, path: &Path) -> Result<(Model, WeightsFile), Error> {
        let path = &RunFolder::resolve_weights_path(path);
        let explicit_model = self.model.arch.is_some() || self.engine.inputs.is_some();
        let explicit_model = explicit_model.then(|| self.resolve_model(None)).transpose()?;
        let file = WeightsFile::open_with(
            path,
            explicit_model.as_ref().map(Model::architecture),
            &self.stacks.to_import_options(),
        )?;
        let file_model = match &file {
            WeightsFile::Net(net) => {
                let model = Model::factorised(net.network.architecture().clone())?;
                let stack_factors = get_default_stack_factors(&model);
                &model.with_stack_factors(stack_factors)?
            }
            WeightsFile::Headerless(network) => match &explicit_model {
                Some(explicit_model) => explicit_model,
                None => &self.build_described_model(network.architecture())?,
            },
            WeightsFile::Checkpoint(checkpoint) => checkpoint.model(),
        };
        let model = self.resolve_model(Some(file_model))?;
        if !matches!(file, WeightsFile::Checkpoint(_)) && model.architecture() != file_model.architecture() {
            let file = WeightsFile::open(path, Some(model.architecture()))?;
            return Ok((model, file));
        }
        Ok((model, file))
    }

    /// The model of a net that only its layout description describes. It has a factorizer where it can.
    fn build_described_model(&self, architecture: &headerless::Architecture) -> Result<Model, Error> {
        let build = |factors| {
            let own_sets = self.own_sets.clone();
            Model::headerless(architecture.clone(), factors, own_sets, Default::default())
        };
        Ok(build(Factors::On).or_else(|_| build(Factors::Off))?)
    }

    /// As [`open_weights`](Self::open_weights), with the weights as floats. The model's clip
    /// limits leave every weight of a net as it is.
    ///
    /// # Errors
    ///
    /// If `path` cannot be read, or its weights are incompatible with the stage's model.
    pub fn open_float_weights(&self, path: &Path) -> Result<(Model, Box<dyn Source>), Error> {
        let (model, file) = self.open_weights(path)?;
        file.into_floats(model)
    }
}
