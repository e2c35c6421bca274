//! Reading checkpoints.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nnue_data::{HyperLogLog, PositionCounts};
use nnue_model::{Model, Source};
use nnue_sparse_kernels::{Backend, Buffer, Optimizer, Tensor};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::checksum::{CHECKSUM_KEY, Checksum, OPTIMIZER_CHECKSUM_KEY};
use super::shared_file::SharedFile;
use super::{
    CheckpointError, DESCRIPTION_KEY, FORMAT, ModelRecord, REGISTERS_NAME, State, VERSION, VERSION_1,
    format_tensor_name,
};
use crate::run_files::{CONFIG, LAST_CHECKPOINT, is_checkpoint, list_checkpoints};
use crate::{Error, Provenance, Recipe, Stage};

const MAX_HEADER_BYTES: u64 = 100 << 20;

fn to_damaged_error<E: ToString>(part: &str) -> impl Fn(E) -> CheckpointError {
    |reason| CheckpointError::Damaged { part: part.to_owned(), reason: reason.to_string() }
}

/// An open checkpoint. As a [`Source`] it gives the weights to export, read from the file on demand.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    file: SharedFile,
    header: Metadata,
    /// The bytes of all tensors in the file.
    data_range: Range<u64>,
    /// The offset at which the optimizer's tensors follow the model's.
    weights_end: u64,
    model: Model,
    state: Option<State>,
    /// Parsed on first use: an export does not need it, and many stages take long to parse.
    recipe: OnceLock<Recipe>,
}

impl Checkpoint {
    /// Reads the header, and verifies the checksum of the header and the weights.
    ///
    /// # Errors
    ///
    /// If the file is unreadable, is not a checkpoint of a supported version, or fails its checksum.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::read_header(path, true).map_err(|reason| to_checkpoint_error(path, reason))
    }

    /// Skips the checksum, for a file that was just written or of which only the header is used.
    pub(crate) fn open_unverified(path: &Path) -> Result<Self, CheckpointError> {
        Self::read_header(path, false)
    }

    /// Whether the file at `path` passes every check of a resume.
    pub(crate) fn is_resumable(path: &Path) -> bool {
        Self::read_header(path, true).is_ok_and(|checkpoint| checkpoint.verify_training().is_ok())
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The run's state; `None` if the file holds weights alone.
    pub fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    /// The run's recipe and state; an error if the file holds weights alone.
    ///
    /// # Errors
    ///
    /// If the file has no training state, or its recipe is damaged.
    pub fn training(&self) -> Result<(&Recipe, &State), Error> {
        self.parse_training().map_err(|reason| to_checkpoint_error(&self.path, reason))
    }

    /// Verifies what only a resume reads: the recipe and the optimizer's tensors.
    pub(crate) fn verify_for_resume(&self) -> Result<(), Error> {
        self.verify_training().map_err(|reason| to_checkpoint_error(&self.path, reason))
    }

    /// As [`Self::verify_for_resume`], for a file that this process has written.
    pub(crate) fn verify_optimizer_tensors(&self) -> Result<(), Error> {
        self.verify_optimizer_checksum().map_err(|reason| to_checkpoint_error(&self.path, reason))
    }

    /// Fills the buffers that `optimizer` uses, in a new backend. `saved_stage` wrote the file.
    pub(crate) fn restore(
        &self,
        backend: &mut dyn Backend,
        saved_stage: &Stage,
        optimizer: &Optimizer,
    ) -> Result<(), Error> {
        let state = self.state().ok_or_else(|| to_checkpoint_error(&self.path, CheckpointError::WeightsOnly))?;
        let saved_optimizer = saved_stage.build_optimizer(&self.model)?;
        let (exported, stored_buffers) = (state.get_exported_buffer(&saved_optimizer), saved_optimizer.used_buffers());
        let mut scratch = self.model.allocate_scratch();
        for buffer in optimizer.used_buffers() {
            // A buffer that a changed setting brings into use starts as in a new run.
            let stored = match stored_buffers.contains(&buffer) {
                true => buffer,
                false if optimizer.weight_buffers().contains(&buffer) => Buffer::Weights,
                false => continue,
            };
            let part = Some(stored).filter(|&stored| Some(stored) != exported);
            for tensor in self.model.tensors() {
                let values = &mut scratch[..self.model.len(tensor)];
                self.read_tensor_rows(part, tensor, 0, values)?;
                backend.write(buffer, tensor, values)?;
            }
        }
        Ok(backend.set_variance_sum(state.variance_sum)?)
    }

    /// The loader's counts, if the run has made them.
    pub(crate) fn read_position_counts(&self) -> Result<Option<PositionCounts>, Error> {
        let read = |totals: crate::PositionTotals| {
            let to_error =
                || to_damaged_error(&format!("tensor {REGISTERS_NAME}"))("expected a HyperLogLog's registers");
            let (start, end) = self.header.info(REGISTERS_NAME).ok_or_else(to_error)?.data_offsets;
            let mut registers = vec![0; end - start];
            self.file.read_exact_at(&mut registers, self.data_range.start + start as u64)?;
            let unique = HyperLogLog::from_bytes(registers).ok_or_else(to_error)?;
            Ok(PositionCounts { decoded: totals.decoded, kept: totals.kept, unique })
        };
        let counts = self.state().and_then(|state| state.position_counts).map(read);
        counts.transpose().map_err(|reason| to_checkpoint_error(&self.path, reason))
    }

    fn read_tensor_rows(
        &self,
        part: Option<Buffer>,
        tensor: Tensor,
        first_row: usize,
        out: &mut [f32],
    ) -> Result<(), nnue_model::Error> {
        let byte_offset = first_row * self.model.shape(tensor)[1] * size_of::<f32>();
        let range = self.find_tensor(part, tensor).map_err(io::Error::other);
        range
            .and_then(|range| self.file.read_exact_at(bytemuck::cast_slice_mut(out), range.start + byte_offset as u64))
            .map_err(|cause| nnue_model::Error::Read { tensor, cause })
    }

    /// The bytes of a tensor in the file, if it has the type and shape of the model's.
    fn find_tensor(&self, part: Option<Buffer>, tensor: Tensor) -> Result<Range<u64>, CheckpointError> {
        let (name, shape) = (format_tensor_name(part, tensor), self.model.shape(tensor));
        let info = self.header.info(&name).filter(|info| info.dtype == Dtype::F32 && info.shape == shape);
        let (start, end) = info
            .ok_or_else(|| {
                to_damaged_error(&format!("tensor {name}"))(format!("expected F32 values in the shape {shape:?}"))
            })?
            .data_offsets;
        Ok(self.data_range.start + start as u64..self.data_range.start + end as u64)
    }

    fn read_header(path: &Path, verify_checksum: bool) -> Result<Self, CheckpointError> {
        // Opening a named pipe could block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("expected a file, found a directory, pipe or device").into());
        }
        let mut file = File::open(path)?;
        let (header, header_bytes) = read_safetensors_header(&mut file)?;
        let text = |key| get_metadata(&header, key);
        check_format(&header)?;
        let data_start = header_bytes.len() as u64;
        let mut checkpoint = Self {
            path: path.to_owned(),
            file: SharedFile::new(file),
            data_range: data_start..data_start + header.data_len() as u64,
            weights_end: data_start,
            model: parse_model(text("model").unwrap_or_default()).map_err(to_damaged_error("model"))?,
            state: text("state").map(parse_state).transpose()?,
            recipe: OnceLock::new(),
            header,
        };
        for tensor in checkpoint.model.tensors() {
            let end = checkpoint.find_tensor(None, tensor)?.end;
            checkpoint.weights_end = checkpoint.weights_end.max(end);
        }
        if verify_checksum && checkpoint.has_checksums() {
            let weights = Checksum::from_file(&checkpoint.file, data_start..checkpoint.weights_end)?;
            checkpoint.compare_checksum(CHECKSUM_KEY, "header and weights", weights.prepend_header(&header_bytes))?;
        }
        Ok(checkpoint)
    }

    fn has_checksums(&self) -> bool {
        get_metadata(&self.header, "version") != Some(VERSION_1) || get_metadata(&self.header, CHECKSUM_KEY).is_some()
    }

    fn compare_checksum(&self, key: &str, part: &'static str, actual: Checksum) -> Result<(), CheckpointError> {
        let expected =
            get_metadata(&self.header, key).ok_or_else(|| to_damaged_error("header")(format!("it has no `{key}`")))?;
        let (expected, actual) = (expected.to_owned(), actual.to_hex());
        if actual != expected {
            return Err(CheckpointError::Checksum { part, expected, actual });
        }
        Ok(())
    }

    fn parse_training(&self) -> Result<(&Recipe, &State), CheckpointError> {
        let state = self.state().ok_or(CheckpointError::WeightsOnly)?;
        if let Some(recipe) = self.recipe.get() {
            return Ok((recipe, state));
        }
        let text = get_metadata(&self.header, "recipe").unwrap_or_default();
        let mut recipe = Recipe::default().with_toml(text, Path::new("")).map_err(to_damaged_error("recipe"))?;
        if state.stage >= recipe.stages.len() {
            return Err(to_damaged_error("state")("the stage is out of range"));
        }
        recipe.stages.iter_mut().for_each(Stage::mark_as_saved);
        if get_metadata(&self.header, "version") == Some(VERSION_1) {
            recipe.stages.iter_mut().for_each(Stage::apply_version_1_defaults);
        }
        Ok((self.recipe.get_or_init(|| recipe), state))
    }

    fn verify_training(&self) -> Result<(), CheckpointError> {
        let (recipe, state) = self.parse_training()?;
        let optimizer = recipe.stages[state.stage].build_optimizer(&self.model).map_err(to_damaged_error("recipe"))?;
        for part in state.get_stored_buffers(&optimizer) {
            for tensor in self.model.tensors() {
                self.find_tensor(part, tensor)?;
            }
        }
        self.verify_optimizer_checksum()
    }

    fn verify_optimizer_checksum(&self) -> Result<(), CheckpointError> {
        if !self.has_checksums() {
            return Ok(());
        }
        let actual = Checksum::from_file(&self.file, self.weights_end..self.data_range.end)?;
        self.compare_checksum(OPTIMIZER_CHECKSUM_KEY, "optimizer tensors", actual)
    }
}

/// For a damaged file in a run directory, the error names the checkpoint to use instead.
fn to_checkpoint_error(path: &Path, reason: CheckpointError) -> Error {
    let may_be_damaged = !matches!(reason, CheckpointError::Io(_) | CheckpointError::WeightsOnly);
    let path = path.to_owned();
    match may_be_damaged.then(|| find_intact_checkpoint(&path)).flatten() {
        Some((run_directory, intact)) => {
            Error::DamagedCheckpoint { path, reason: Box::new(reason), run_directory, intact }
        }
        None => Error::Checkpoint { path, reason },
    }
}

/// The run directory of the checkpoint `damaged`, and its newest checkpoint that can be resumed.
fn find_intact_checkpoint(damaged: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut parents = damaged.ancestors().skip(1).take(2).filter(|_| is_checkpoint(damaged));
    let run_directory = parents.find(|parent| parent.join(CONFIG).exists())?;
    let saved = list_checkpoints(run_directory).into_iter().map(|file| file.path);
    let mut newest_first = saved.chain([run_directory.join(LAST_CHECKPOINT)]).rev();
    let intact = newest_first.find(|path| path != damaged && Checkpoint::is_resumable(path))?;
    let run_directory = match run_directory.as_os_str().is_empty() {
        true => Path::new("."),
        false => run_directory,
    };
    Some((run_directory.to_owned(), intact))
}

fn get_metadata<'a>(header: &'a Metadata, key: &str) -> Option<&'a str> {
    header.metadata().as_ref()?.get(key).map(String::as_str)
}

impl Source for Checkpoint {
    fn model(&self) -> &Model {
        &self.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), nnue_model::Error> {
        self.read_tensor_rows(None, tensor, first_row, out)
    }

    fn description(&self) -> Option<&str> {
        get_metadata(&self.header, DESCRIPTION_KEY)
    }
}

/// The state and the provenance in a checkpoint's header, without building its model or verifying a checksum.
pub(crate) fn read_summary(path: &Path) -> Result<(Option<State>, Option<Provenance>), CheckpointError> {
    let (header, _) = read_safetensors_header(&mut File::open(path)?)?;
    check_format(&header)?;
    let state = get_metadata(&header, "state").map(parse_state).transpose()?;
    Ok((state, get_metadata(&header, DESCRIPTION_KEY).and_then(Provenance::parse)))
}

fn check_format(header: &Metadata) -> Result<(), CheckpointError> {
    match (get_metadata(header, "format"), get_metadata(header, "version")) {
        (Some(FORMAT), Some(VERSION | VERSION_1)) => Ok(()),
        (Some(FORMAT), Some(other)) => Err(CheckpointError::Version(other.to_owned())),
        _ => Err(CheckpointError::OtherProgram),
    }
}

/// The header, checked against the file's size, and all bytes before the tensors.
fn read_safetensors_header(file: &mut File) -> Result<(Metadata, Vec<u8>), CheckpointError> {
    let actual = file.metadata()?.len();
    let mut start = Vec::new();
    file.take(9).read_to_end(&mut start)?;
    let length = match start.split_first_chunk() {
        Some((&length, b"{")) => u64::from_le_bytes(length),
        _ => u64::MAX,
    };
    if length > MAX_HEADER_BYTES {
        return Err(CheckpointError::NotSafetensors);
    }
    let data_start = 8 + length;
    if actual < data_start {
        let expected = data_start;
        return Err(CheckpointError::Length { actual, expected });
    }
    let mut bytes = vec![0; data_start as usize];
    file.rewind()?;
    file.read_exact(&mut bytes)?;
    let header: Metadata = serde_json::from_slice(&bytes[8..]).map_err(to_damaged_error("header"))?;
    let expected = data_start.saturating_add(header.data_len() as u64);
    if actual != expected {
        return Err(CheckpointError::Length { actual, expected });
    }
    Ok((header, bytes))
}

fn parse_model(json: &str) -> Result<Model, Box<dyn std::error::Error>> {
    serde_json::from_str::<ModelRecord>(json)?.into_model()
}

fn parse_state(state: &str) -> Result<State, CheckpointError> {
    let state: State = serde_json::from_str(state).map_err(to_damaged_error("state"))?;
    let counters = [state.epochs, state.steps, state.positions, state.averaged_epochs, state.earlier_optimizer_steps];
    if state.epoch_steps > state.steps || counters.iter().any(|&count| count > i64::MAX as u64) {
        return Err(to_damaged_error("state")("a counter is out of range"));
    }
    Ok(state)
}
