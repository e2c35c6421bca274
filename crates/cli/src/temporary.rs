//! Files and directories that are removed even when a stop signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, mem};

static LIVE_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A file or directory that this process created. Dropping this removes it.
pub(crate) struct TemporaryPath(PathBuf);

impl TemporaryPath {
    pub(crate) fn new(path: PathBuf) -> Self {
        lock_live_paths().push(path.clone());
        Self(path)
    }

    /// An empty directory in the system's temporary directory.
    pub(crate) fn create_directory() -> io::Result<Self> {
        Ok(Self::new(tempfile::tempdir()?.keep()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        let mut live_paths = lock_live_paths();
        live_paths.retain(|path| *path != self.0);
        remove_path(&self.0);
    }
}

/// Whether any [`TemporaryPath`] exists.
pub(crate) fn has_live_paths() -> bool {
    !lock_live_paths().is_empty()
}

/// For a process that is about to exit without unwinding. Other threads can add no path afterwards.
pub(crate) fn remove_all_before_exit() {
    let live_paths = lock_live_paths();
    live_paths.iter().for_each(|path| remove_path(path));
    mem::forget(live_paths);
}

fn lock_live_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE_PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove_path(path: &Path) {
    // A leftover file is harmless, so errors are ignored.
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}
