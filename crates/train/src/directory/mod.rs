//! The output directory of a run.

mod branch;
mod saved;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nnue_model::Model;

use crate::run_files::{
    CHECKPOINTS, CONFIG, LAST_CHECKPOINT, LAST_HEADERLESS_NET, LAST_NET, METRICS, list_checkpoints, list_file_names,
};
use crate::{Error, write_atomically};

const LAST_RESULTS: [&str; 3] = [LAST_CHECKPOINT, LAST_NET, LAST_HEADERLESS_NET];
const LOCK: &str = ".lock";

/// A run's output directory, locked by this process.
#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
    abandoned_branch: Option<PathBuf>,
    _lock: Arc<File>,
}

impl RunFolder {
    /// The name of the file with one line of [`Metrics`](crate::Metrics) for each epoch.
    pub const METRICS: &str = METRICS;
    /// The name of the resolved recipe.
    pub const CONFIG: &str = CONFIG;
    /// The name of the latest net, if it is for Stockfish.
    pub const LAST_NET: &str = LAST_NET;
    /// The name of the latest checkpoint.
    pub const LAST_CHECKPOINT: &str = LAST_CHECKPOINT;
    /// The name of the directory with the periodic checkpoints.
    pub const CHECKPOINTS: &str = CHECKPOINTS;

    /// Locks the directory at `path`, creating it if necessary. It must hold no other run, unless the
    /// checkpoint `resumed` is inside it. If that is not the run's newest checkpoint, all later files
    /// are moved to an [abandoned branch](Self::abandoned_branch).
    ///
    /// # Errors
    ///
    /// If `path` cannot be written, is locked by another process, or holds the results of another run.
    pub fn at(path: &Path, resumed: Option<&Path>) -> Result<Self, Error> {
        let mut directory = Self::lock(path)?;
        match resumed.filter(|checkpoint| Self::contains_checkpoint(path, checkpoint)) {
            Some(resumed) => directory.abandoned_branch = branch::move_abandoned_branch(path, resumed)?,
            None => check_no_other_run(path)?,
        }
        Ok(directory)
    }

    /// Makes the checks of [`Self::at`] or, if `is_restart`, of [`Self::open_for_restart`], without changing a file.
    ///
    /// # Errors
    ///
    /// If `path` is locked by another process, or holds the results of another run.
    pub fn check_available(path: &Path, resumed: Option<&Path>, is_restart: bool) -> Result<(), Error> {
        if let Ok(lock) = File::open(path.join(LOCK))
            && let Err(TryLockError::WouldBlock) = lock.try_lock_shared()
        {
            return Err(Error::DirectoryLocked(path.to_owned()));
        }
        match resumed.filter(|checkpoint| Self::contains_checkpoint(path, checkpoint)) {
            _ if is_restart => check_absent(path, &LAST_RESULTS),
            Some(resumed) => branch::list_abandoned_files(path, resumed).map(drop),
            None => check_no_other_run(path),
        }
    }

    /// Locks the directory of a run that ended before its first checkpoint, to start that run again.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written, is locked by another process, or holds the results of another run.
    pub fn open_for_restart(path: &Path) -> Result<Self, Error> {
        let directory = Self::lock(path)?;
        check_absent(path, &LAST_RESULTS)?;
        Ok(directory)
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let lock = fs::create_dir_all(path)
            .and_then(|()| File::options().write(true).create(true).truncate(false).open(path.join(LOCK)))
            .map_err(Error::from_write(path))?;
        // Some cluster file systems have no locks, so other lock errors are ignored.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::DirectoryLocked(path.to_owned()));
        }
        Ok(Self { path: path.to_owned(), abandoned_branch: None, _lock: Arc::new(lock) })
    }

    /// The checkpoint that the run at `path` continues from, if it has one.
    pub fn find_newest_checkpoint(path: &Path) -> Option<PathBuf> {
        let last = Some(path.join(LAST_CHECKPOINT)).filter(|last| last.exists());
        last.or_else(|| Some(list_checkpoints(path).pop()?.path))
    }

    /// Resolves `path`: the newest checkpoint if it is a run directory, otherwise `path` itself.
    pub fn resolve_weights_path(path: &Path) -> PathBuf {
        Self::find_newest_checkpoint(path).unwrap_or_else(|| path.to_owned())
    }

    /// The run directory that holds the abandoned branch, if an older checkpoint is resumed.
    pub fn abandoned_branch(&self) -> Option<&Path> {
        self.abandoned_branch.as_deref()
    }

    /// A checkpoint in a run directory below this one belongs to that other run.
    fn contains_checkpoint(directory: &Path, checkpoint: &Path) -> bool {
        let (Ok(directory), Ok(checkpoint)) = (directory.canonicalize(), checkpoint.canonicalize()) else {
            return false;
        };
        let mut owners = checkpoint.ancestors().skip(1);
        owners.find(|owner| *owner == directory || owner.join(CONFIG).exists()) == Some(&directory)
    }

    /// Creates a directory in `parent` whose name is the next free number.
    ///
    /// # Errors
    ///
    /// [`Error::Write`] if the directory cannot be created.
    pub fn create_numbered(parent: &Path) -> Result<Self, Error> {
        let create = || {
            fs::create_dir_all(parent)?;
            let existing_numbers = list_file_names(parent)?.filter_map(|name| name.parse::<u32>().ok());
            let mut number = u64::from(existing_numbers.max().unwrap_or(0));
            loop {
                number += 1;
                let path = parent.join(format!("{number:03}"));
                match fs::create_dir(&path) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    result => return result.map(|()| path),
                }
            }
        };
        Self::at(&create().map_err(Error::from_write(parent))?, None)
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The newest checkpoint.
    pub fn last_checkpoint(&self) -> PathBuf {
        self.path.join(LAST_CHECKPOINT)
    }

    /// The net exported from the newest checkpoint.
    pub fn last_net(&self, model: &Model) -> PathBuf {
        self.path.join(LAST_NET).with_extension(model.architecture().describe_file().extension)
    }

    /// The temporary path of a checkpoint until it has been validated.
    pub(crate) fn pending_checkpoint(&self) -> PathBuf {
        self.path.join(".pending.safetensors")
    }

    pub(crate) fn write_recipe(&self, text: &str) -> Result<(), Error> {
        write_atomically(&self.path.join(CONFIG), |file| file.write_all(text.as_bytes()))
    }

    pub(crate) fn sync_metrics(&self) -> Result<(), Error> {
        let path = self.path.join(METRICS);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|file| file.sync_data()).map_err(Error::from_write(&path))
    }
}

fn check_no_other_run(directory: &Path) -> Result<(), Error> {
    check_absent(directory, &LAST_RESULTS)?;
    // A start that failed before its first epoch ended has left no results.
    let is_failed_start = directory.join(METRICS).metadata().is_ok_and(|file| file.len() == 0);
    check_absent(directory, if is_failed_start { &[CHECKPOINTS] } else { &[CHECKPOINTS, METRICS, CONFIG] })
}

fn check_absent(directory: &Path, names: &[&str]) -> Result<(), Error> {
    let mut files = names.iter().map(|name| directory.join(name));
    files.find(|file| file.exists()).map_or(Ok(()), |file| Err(Error::DirectoryNotEmpty(file)))
}
