//! Atomic file writes.

use std::io::{self, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::Error;

/// Replaces the file at `path` once `write` has succeeded. Until then the old file is unchanged.
///
/// # Errors
///
/// [`Error::Write`] if `write` or a file operation fails.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let replace = || {
        let mut file = AtomicWriteFile::open(path)?;
        write(&mut file)?;
        wait_until_replaceable(path);
        file.commit()
    };
    replace().map_err(Error::from_write(path))
}

/// Windows cannot replace a file that an engine, TensorBoard or a virus scanner has open. This waits
/// a few seconds for them; the rename that follows reports a file that is still open.
#[cfg(windows)]
pub(crate) fn wait_until_replaceable(path: &Path) {
    use std::os::windows::fs::OpenOptionsExt;
    use std::time::{Duration, Instant};

    const TIMEOUT: Duration = Duration::from_secs(10);
    const POLL_INTERVAL: Duration = Duration::from_millis(10);
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let is_open = || {
        let exclusive = std::fs::File::options().read(true).share_mode(0).open(path);
        exclusive.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
    };
    let start = Instant::now();
    while is_open() && start.elapsed() < TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// A rename replaces an open file here.
#[cfg(not(windows))]
pub(crate) fn wait_until_replaceable(_path: &Path) {}

/// Copies `source`, and replaces `destination` atomically.
pub(crate) fn copy_file(source: &Path, destination: &Path) -> Result<(), Error> {
    write_atomically(destination, |copy| {
        let mut original = io::BufReader::with_capacity(1 << 20, std::fs::File::open(source)?);
        io::copy(&mut original, copy).map(drop)
    })
}
