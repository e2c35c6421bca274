//! The files in `checkpoints/`: periodic checkpoints, and the results of each finished stage.

use std::fs;
use std::path::PathBuf;

use super::RunFolder;
use crate::Error;
use crate::atomic::copy_file;
use crate::run_files::{CHECKPOINTS, LAST_FILES};

impl RunFolder {
    /// Copies the pending checkpoint as the periodic one of `epoch`, and returns the copy's path.
    pub(crate) fn copy_periodic_checkpoint(&self, stage: usize, epoch: u64) -> Result<PathBuf, Error> {
        let name = format!("stage-{stage}-epoch-{epoch:04}.safetensors");
        let destination = self.create_checkpoints_directory()?.join(name);
        copy_file(&self.pending_checkpoint(), &destination)?;
        Ok(destination)
    }

    /// Copies the newest checkpoint and its net, before the stage after `stage` replaces them.
    pub(crate) fn copy_stage_results(&self, stage: usize) -> Result<(), Error> {
        let directory = self.create_checkpoints_directory()?;
        for name in LAST_FILES.into_iter().filter(|name| self.path.join(name).exists()) {
            copy_file(&self.path.join(name), &directory.join(format!("stage-{stage}-{name}")))?;
        }
        Ok(())
    }

    fn create_checkpoints_directory(&self) -> Result<PathBuf, Error> {
        let directory = self.path.join(CHECKPOINTS);
        fs::create_dir_all(&directory).map_err(Error::from_write(&directory))?;
        Ok(directory)
    }
}
