//! The rule for output files, which `docs/commands.md` states: an existing file is replaced only
//! with `--overwrite`, an input never, and a second writer is rejected.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use nnue_data::strip_source_settings;
use nnue_train::write_atomically;
use same_file::Handle;

use crate::temporary::TemporaryPath;

/// A path that this process may write. No other command can reserve it until this is dropped.
pub(crate) struct Output {
    path: PathBuf,
    destination: PathBuf,
    _lock: WriterLock,
}

impl Output {
    /// Checks and locks `path`, without creating or changing it. Call it before the work.
    ///
    /// `inputs` are all files that the command reads; `-` is standard input.
    pub(crate) fn reserve(
        path: &Path,
        overwrite: bool,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        let name = path.display();
        ensure!(path != "-", "- does not stand for standard output here; name a file");
        let destination = resolve_destination(path)?;
        if let Ok(existing) = Handle::from_path(&destination) {
            let mut inputs = inputs.into_iter();
            ensure!(
                !inputs.any(|input| open_input(input.as_ref()).as_ref() == Some(&existing)),
                "{name} is also an input; choose another name for the output"
            );
        }
        let lock = WriterLock::acquire(&destination).with_context(|| format_write_error(path))?;
        // Only under the lock does the result of this test stay valid.
        ensure!(overwrite || !destination.exists(), "{name} exists; choose another name, or pass --overwrite");
        Ok(Self { path: path.to_owned(), destination, _lock: lock })
    }

    /// The path as the user gave it, for messages.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The file to write: the path itself, or the target of its symbolic link.
    pub(crate) fn destination(&self) -> &Path {
        &self.destination
    }

    /// Starts a file that replaces the destination once committed.
    pub(crate) fn create(&self) -> Result<AtomicWriteFile> {
        AtomicWriteFile::open(&self.destination).with_context(|| format_write_error(&self.path))
    }

    /// Replaces the destination once `write` has succeeded.
    pub(crate) fn replace(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        Ok(write_atomically(&self.destination, write)?)
    }

    /// Replaces the destination by `bytes`, and opens it for an output that grows.
    pub(crate) fn replace_and_open(&self, bytes: &[u8]) -> Result<File> {
        self.replace(|file| file.write_all(bytes))?;
        let file = File::options().write(true).open(&self.destination);
        file.with_context(|| format_write_error(&self.path))
    }
}

/// `None` for anything but a regular file, since opening a named pipe blocks.
fn open_input(argument: &Path) -> Option<Handle> {
    let path = strip_source_settings(argument);
    match path == "-" {
        true => Handle::stdin().ok(),
        false => path.is_file().then(|| Handle::from_path(path).ok())?,
    }
}

/// Writing ends in a rename, which would replace a symbolic link, a pipe or a device by a file.
fn resolve_destination(path: &Path) -> Result<PathBuf> {
    let metadata = path.symlink_metadata();
    ensure!(metadata.is_err() || path.is_file(), "{} is not a regular file; choose another name", path.display());
    match metadata.is_ok_and(|metadata| metadata.is_symlink()) {
        true => path.canonicalize().with_context(|| format_write_error(path)),
        false => Ok(path.to_owned()),
    }
}

/// An advisory lock on `.NAME.lock` beside the output. It ends with the process, so a lock file
/// that a killed process left behind blocks nothing.
struct WriterLock {
    // Fields drop in order: the file is unlinked while it is still locked.
    _path: TemporaryPath,
    _file: Handle,
}

impl WriterLock {
    /// With the dot and the suffix, the lock's name stays within the common limit of 255 bytes.
    const MAX_NAME_BYTES: usize = 240;

    fn acquire(destination: &Path) -> Result<Self> {
        let name = destination.file_name().unwrap_or_default();
        let name = name.to_string_lossy();
        let name = &name[..name.floor_char_boundary(Self::MAX_NAME_BYTES)];
        let path = destination.with_file_name(format!(".{name}.lock"));
        loop {
            // Windows cannot lock a file that is open only for appending.
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            // Some cluster file systems have no locks, which is not a reason to reject the output.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                bail!("another process is writing it; wait for that, or choose another name");
            }
            // The previous holder may have unlinked the file between the open and the lock.
            let file = Handle::from_file(file)?;
            match Handle::from_path(&path) {
                Ok(current) if current == file => {
                    return Ok(Self { _path: TemporaryPath::new(path), _file: file });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
    }
}

pub(crate) fn format_write_error(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
