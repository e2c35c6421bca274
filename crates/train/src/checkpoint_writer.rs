//! Asynchronous checkpoint writing.
//!
//! The loop waits only for a copy of the tensors. Those of a GPU are copied to the host's memory.
//! Those of the CPU are there already, and go to the file system's cache, which costs as little
//! and does not double the memory of the process. A thread does the rest.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use nnue_model::{FloatModel, Model, Source};
use nnue_sparse_kernels::{Backend, Optimizer, Tensor};

use crate::atomic::wait_until_replaceable;
use crate::checkpoint::CheckpointHeader;
use crate::{
    Checkpoint, Error, Provenance, RunFolder, State, WeightsFile, format_layout_description,
    get_layout_description_path, save_net, write_atomically,
};

type ClampedCounts = Vec<(Tensor, u64)>;

/// What a save borrows from the [`AsyncCheckpointWriter`] while it runs.
#[derive(Default)]
struct SaveContext {
    /// Kept between saves, since fresh pages take longer to fill.
    snapshot: Vec<Vec<f32>>,
    /// The periodic checkpoints that this writer wrote, oldest first. It deletes no others.
    periodic_paths: VecDeque<PathBuf>,
}

pub(crate) struct AsyncCheckpointWriter {
    directory: RunFolder,
    running: Option<JoinHandle<Result<(ClampedCounts, SaveContext), Error>>>,
    context: SaveContext,
    clamped: ClampedCounts,
}

/// A checkpoint that is kept beside the newest one.
#[derive(Clone, Copy)]
pub(crate) struct PeriodicCheckpoint {
    pub(crate) stage: usize,
    pub(crate) epoch: u64,
    /// The maximum number of periodic checkpoints to keep; `None` keeps all.
    pub(crate) keep: Option<u64>,
}

impl AsyncCheckpointWriter {
    pub(crate) fn new(directory: &RunFolder) -> Self {
        Self { directory: directory.clone(), running: None, context: SaveContext::default(), clamped: Vec::new() }
    }

    /// Starts to save, once the save before has ended. The weights to export are `average` if
    /// there is one, else the optimizer's saved buffer.
    pub(crate) fn start(
        &mut self,
        model: &Model,
        (optimizer, recipe_text, state, provenance): (&Optimizer, &str, &State, &Provenance),
        registers: &[u8],
        backend: &mut dyn Backend,
        average: Option<&FloatModel>,
        periodic: Option<PeriodicCheckpoint>,
    ) -> Result<(), Error> {
        self.wait()?;
        let header = CheckpointHeader::for_training(model, (optimizer, recipe_text), state, provenance, registers);
        let on_host = backend.uses_host_memory();
        let mut fill = |part: Option<_>, tensor, out: &mut [f32]| match (part, average) {
            (None, Some(average)) => Ok(model.fill(average, tensor, out)?),
            _ => Ok(backend.read(part.unwrap_or(optimizer.saved_buffer()), tensor, out)?),
        };
        let mut pending = PendingCheckpoint::create(&self.directory)?;
        let (path, mut context) = (self.directory.last_checkpoint(), std::mem::take(&mut self.context));
        if on_host {
            header.write(&mut pending.file, &path, &mut fill)?;
        } else {
            header.snapshot_tensors(&mut context.snapshot, &mut fill)?;
        }
        let model = model.clone();
        let last_path = path.clone();
        let thread = thread::Builder::new().spawn(move || {
            if !on_host {
                header.write_snapshot(&mut pending.file, &path, &context.snapshot)?;
            }
            let clamped = pending.commit(&model, periodic, &mut context.periodic_paths)?;
            Ok((clamped, context))
        });
        self.running = Some(thread.map_err(Error::from_write(&last_path))?);
        Ok(())
    }

    /// Reports the failure of a save that has ended, without waiting.
    pub(crate) fn check_finished(&mut self) -> Result<(), Error> {
        if self.running.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(())
    }

    /// Waits until all is on disk, and gives the weights that the last export clamped.
    pub(crate) fn wait(&mut self) -> Result<&[(Tensor, u64)], Error> {
        if let Some(thread) = self.running.take() {
            (self.clamped, self.context) = thread.join().unwrap_or_else(|p| resume_unwind(p))?;
        }
        Ok(&self.clamped)
    }
}

impl Drop for AsyncCheckpointWriter {
    /// A run that fails still finishes its last valid checkpoint.
    fn drop(&mut self) {
        if let Some(thread) = self.running.take() {
            // The run's own error is the one to report.
            let _ = thread.join();
        }
    }
}

/// A checkpoint that has not been validated yet. It is removed unless it is committed.
struct PendingCheckpoint {
    directory: RunFolder,
    file: File,
}

impl PendingCheckpoint {
    fn create(directory: &RunFolder) -> Result<Self, Error> {
        let file = File::create(directory.pending_checkpoint());
        Ok(Self { directory: directory.clone(), file: file.map_err(Error::from_write(&directory.last_checkpoint()))? })
    }

    /// The net is exported from the file, exactly as a later conversion would do it. Weights too
    /// large for that have diverged, and do not replace the last checkpoint.
    fn commit(
        self,
        model: &Model,
        periodic: Option<PeriodicCheckpoint>,
        periodic_paths: &mut VecDeque<PathBuf>,
    ) -> Result<ClampedCounts, Error> {
        let directory = &self.directory;
        let (pending, last) = (directory.pending_checkpoint(), directory.last_checkpoint());
        self.file.sync_all().map_err(Error::from_write(&last))?;
        let checkpoint = Checkpoint::open_unverified(&pending)
            .map_err(|reason| Error::Checkpoint { path: pending.clone(), reason })?;
        let provenance = checkpoint.description().and_then(Provenance::parse);
        let export = match WeightsFile::Checkpoint(Box::new(checkpoint)).into_export(None) {
            Err(Error::Model(nnue_model::Error::Quantization { tensor, value })) => {
                return Err(Error::Overflowed { tensor, value });
            }
            export => export?,
        };
        // A resumed run repeats nothing from before its checkpoint, so that comes last.
        directory.sync_metrics()?;
        if let Some(PeriodicCheckpoint { stage, epoch, keep }) = periodic {
            periodic_paths.push_back(directory.copy_periodic_checkpoint(stage, epoch)?);
            let excess_count = keep.map_or(0, |keep| periodic_paths.len().saturating_sub(keep as usize));
            // The user may have moved one away.
            for path in periodic_paths.drain(..excess_count).filter(|path| path.exists()) {
                fs::remove_file(&path).map_err(Error::from_write(&path))?;
            }
        }
        wait_until_replaceable(&last);
        fs::rename(&pending, &last).map_err(Error::from_write(&last))?;
        let net = directory.last_net(model);
        save_net(&net, &export.network)?;
        if let Some(text) = format_layout_description(&export.network, provenance.as_ref()) {
            write_atomically(&get_layout_description_path(&net), |file| file.write_all(text.as_bytes()))?;
        }
        Ok(export.clamped)
    }
}

impl Drop for PendingCheckpoint {
    fn drop(&mut self) {
        // After a successful save there is nothing to remove.
        let _ = fs::remove_file(self.directory.pending_checkpoint());
    }
}
