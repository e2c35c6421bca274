//! Positioned reads of one file from several threads.

use std::fs::File;
use std::io;

#[derive(Debug)]
pub(super) struct SharedFile(#[cfg(unix)] File, #[cfg(not(unix))] std::sync::Mutex<File>);

impl SharedFile {
    #[cfg(unix)]
    pub(super) fn new(file: File) -> Self {
        Self(file)
    }

    #[cfg(not(unix))]
    pub(super) fn new(file: File) -> Self {
        Self(file.into())
    }

    #[cfg(unix)]
    pub(super) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.0, buffer, offset)
    }

    #[cfg(not(unix))]
    pub(super) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        use io::{Read, Seek};
        let mut file = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        file.seek(io::SeekFrom::Start(offset))?;
        file.read_exact(buffer)
    }
}
