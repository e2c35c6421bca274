//! Open files, kept between reads because opening one is a round trip on a network file system.
//!
//! Only the most recently read stay open, so that any number of files fits the limit on descriptors.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_OPEN_FILES: usize = 32;

/// By the key of their [`CachedFile`], the most recently read last.
static OPEN_FILES: Mutex<Vec<(u64, Arc<File>)>> = Mutex::new(Vec::new());
static NEXT_KEY: AtomicU64 = AtomicU64::new(0);

pub(super) struct CachedFile {
    path: PathBuf,
    key: u64,
}

impl CachedFile {
    pub(super) fn new(path: PathBuf) -> Self {
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        Self { path, key }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn get_handle(&self) -> io::Result<Arc<File>> {
        let mut files = lock_open_files();
        if let Some(index) = files.iter().position(|(key, _)| *key == self.key) {
            let file = files[index].1.clone();
            files[index..].rotate_left(1);
            return Ok(file);
        }
        // Other threads continue reading while this one waits for the file system.
        drop(files);
        let file = Arc::new(File::open(&self.path)?);
        let mut files = lock_open_files();
        if files.len() == MAX_OPEN_FILES {
            files.remove(0);
        }
        files.push((self.key, file.clone()));
        Ok(file)
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        lock_open_files().retain(|(key, _)| *key != self.key);
    }
}

fn lock_open_files() -> MutexGuard<'static, Vec<(u64, Arc<File>)>> {
    OPEN_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads at `offset`, whatever other threads do with `file`.
pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_is_reused_until_other_files_displace_it() {
        let temporary = tempfile::NamedTempFile::new().unwrap();
        let files = [(); MAX_OPEN_FILES + 1].map(|()| CachedFile::new(temporary.path().into()));
        let first = files[0].get_handle().unwrap();
        assert!(Arc::ptr_eq(&first, &files[0].get_handle().unwrap()));
        for file in &files[1..] {
            file.get_handle().unwrap();
        }
        assert_eq!(Arc::strong_count(&first), 1);
    }
}
