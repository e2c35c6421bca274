//! Writing checkpoints.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use nnue_model::{Model, Source};
use nnue_quant::check_finite;
use nnue_sparse_kernels::{Buffer, Optimizer, Tensor};
use serde_json::{Map, Value, json};

use super::checksum::{CHECKSUM_KEY, Checksum, OPTIMIZER_CHECKSUM_KEY};
use super::{DESCRIPTION_KEY, FORMAT, ModelRecord, REGISTERS_NAME, State, VERSION, format_tensor_name};
use crate::{Error, Provenance};

/// Saves `source` as the float weights of `model`. They can be exported or fine-tuned, but not resumed.
///
/// # Errors
///
/// If `source` cannot be read, a weight is not finite, or `path` cannot be written.
pub fn save_weights(path: &Path, model: &Model, source: &dyn Source) -> Result<(), Error> {
    save_weights_with_provenance(path, model, source, None)
}

/// As [`save_weights`], with the provenance that a net exported from the file will record.
///
/// # Errors
///
/// As [`save_weights`].
pub fn save_weights_with_provenance(
    path: &Path,
    model: &Model,
    source: &dyn Source,
    provenance: Option<&Provenance>,
) -> Result<(), Error> {
    let mut file = AtomicWriteFile::open(path).map_err(Error::from_write(path))?;
    let mut fill = |_, tensor, out: &mut [f32]| Ok(model.fill(source, tensor, out)?);
    CheckpointHeader::new(model, build_metadata(model, provenance), &[None], &[]).write(
        file.as_file_mut(),
        path,
        &mut fill,
    )?;
    file.commit().map_err(Error::from_write(path))
}

/// Gives a tensor of an optimizer's buffer or, for `None`, of the weights to export.
type TensorReader<'a> = dyn FnMut(Option<Buffer>, Tensor, &mut [f32]) -> Result<(), Error> + 'a;

/// A checkpoint's header and tensor list, without the values. The safetensors crate needs all values at
/// once, and orders its metadata nondeterministically.
pub(crate) struct CheckpointHeader {
    model: Model,
    header: Vec<u8>,
    tensors: Vec<(Option<Buffer>, Tensor)>,
    /// Empty if unique positions are not counted.
    registers: Vec<u8>,
}

impl CheckpointHeader {
    /// `recipe_text` is [`Recipe::to_toml`](crate::Recipe::to_toml).
    pub(crate) fn for_training(
        model: &Model,
        (optimizer, recipe_text): (&Optimizer, &str),
        state: &State,
        provenance: &Provenance,
        registers: &[u8],
    ) -> Self {
        let mut metadata = build_metadata(model, Some(provenance));
        metadata["recipe"] = recipe_text.into();
        metadata["state"] = json!(state).to_string().into();
        Self::new(model, metadata, &state.get_stored_buffers(optimizer), registers)
    }

    fn new(model: &Model, metadata: Value, parts: &[Option<Buffer>], registers: &[u8]) -> Self {
        let tensors: Vec<_> =
            parts.iter().flat_map(|&part| model.tensors().into_iter().map(move |t| (part, t))).collect();
        let (mut json, mut end) = (Map::from_iter([("__metadata__".to_owned(), metadata)]), 0);
        for &(part, tensor) in &tensors {
            let start = end;
            end += size_of::<f32>() * model.len(tensor);
            let shape = model.shape(tensor);
            let info = json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, end] });
            json.insert(format_tensor_name(part, tensor), info);
        }
        if !registers.is_empty() {
            let info =
                json!({ "dtype": "U8", "shape": [registers.len()], "data_offsets": [end, end + registers.len()] });
            json.insert(REGISTERS_NAME.to_owned(), info);
        }
        let mut json = Value::from(json).to_string().into_bytes();
        json.resize(json.len().next_multiple_of(8), b' ');
        Self {
            model: model.clone(),
            header: [&(json.len() as u64).to_le_bytes()[..], &json].concat(),
            tensors,
            registers: registers.to_vec(),
        }
    }

    /// Writes the file that will be at `path`, holding one tensor at a time.
    pub(crate) fn write(&self, file: &mut File, path: &Path, fill: &mut TensorReader<'_>) -> Result<(), Error> {
        let mut writer = TensorWriter::start(file, path, &self.header)?;
        let mut scratch = self.model.allocate_scratch();
        for &(part, tensor) in &self.tensors {
            let values = &mut scratch[..self.model.len(tensor)];
            fill(part, tensor, values)?;
            writer.write_tensor(part, tensor, values)?;
        }
        writer.finish(&self.registers)
    }

    /// Copies all tensors, for [`write_snapshot`](Self::write_snapshot).
    pub(crate) fn snapshot_tensors(
        &self,
        snapshot: &mut Vec<Vec<f32>>,
        fill: &mut TensorReader<'_>,
    ) -> Result<(), Error> {
        snapshot.resize(self.tensors.len(), Vec::new());
        for (&(part, tensor), values) in self.tensors.iter().zip(snapshot) {
            values.resize(self.model.len(tensor), 0.0);
            fill(part, tensor, values)?;
        }
        Ok(())
    }

    pub(crate) fn write_snapshot(&self, file: &mut File, path: &Path, snapshot: &[Vec<f32>]) -> Result<(), Error> {
        let mut writer = TensorWriter::start(file, path, &self.header)?;
        for (&(part, tensor), values) in self.tensors.iter().zip(snapshot) {
            writer.write_tensor(part, tensor, values)?;
        }
        writer.finish(&self.registers)
    }
}

fn build_metadata(model: &Model, provenance: Option<&Provenance>) -> Value {
    let placeholder = Checksum::default().to_hex();
    let mut metadata = json!({
        "format": FORMAT,
        "version": VERSION,
        "model": json!(ModelRecord::from_model(model)).to_string(),
        CHECKSUM_KEY: placeholder,
        OPTIMIZER_CHECKSUM_KEY: placeholder,
    });
    if let Some(provenance) = provenance {
        metadata[DESCRIPTION_KEY] = provenance.to_string().into();
    }
    metadata
}

/// Writes the header and the tensors, and then the header again with their checksums.
struct TensorWriter<'a> {
    file: &'a mut File,
    path: &'a Path,
    header: Vec<u8>,
    weights_checksum: Checksum,
    optimizer_checksum: Checksum,
}

impl<'a> TensorWriter<'a> {
    /// Short enough to stay in cache from the checksum to the write.
    const BLOCK_VALUES: usize = 1 << 18;

    fn start(file: &'a mut File, path: &'a Path, header: &[u8]) -> Result<Self, Error> {
        file.write_all(header).map_err(Error::from_write(path))?;
        Ok(Self {
            file,
            path,
            header: header.to_vec(),
            weights_checksum: Checksum::default(),
            optimizer_checksum: Checksum::default(),
        })
    }

    fn write_tensor(&mut self, part: Option<Buffer>, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        check_finite(values).map_err(|value| Error::Overflowed { tensor, value })?;
        let checksum = match part {
            None => &mut self.weights_checksum,
            Some(_) => &mut self.optimizer_checksum,
        };
        for block in values.chunks(Self::BLOCK_VALUES) {
            let bytes = bytemuck::cast_slice(block);
            checksum.update(bytes);
            self.file.write_all(bytes).map_err(Error::from_write(self.path))?;
        }
        Ok(())
    }

    fn finish(mut self, registers: &[u8]) -> Result<(), Error> {
        self.optimizer_checksum.update(registers);
        self.file.write_all(registers).map_err(Error::from_write(self.path))?;
        self.optimizer_checksum.store_in(&mut self.header, OPTIMIZER_CHECKSUM_KEY);
        let checksum = self.weights_checksum.prepend_header(&self.header);
        checksum.store_in(&mut self.header, CHECKSUM_KEY);
        let result = self.file.rewind().and_then(|()| self.file.write_all(&self.header));
        result.map_err(Error::from_write(self.path))
    }
}
