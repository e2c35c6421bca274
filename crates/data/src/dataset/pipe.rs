//! Standard input and other pipes, which can be read only once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// Enough for everything that opening a file reads.
const HEAD_BYTES: u64 = 32 << 20;

/// Several stages or ranks may name the same pipe.
static SPOOLED_PIPES: Mutex<BTreeMap<PathBuf, Arc<File>>> = Mutex::new(BTreeMap::new());

/// Whether `path` is `-` or names something that cannot seek.
pub(super) fn is_pipe(path: &Path) -> bool {
    let metadata = path.metadata();
    path == "-" || metadata.is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Opens a file or a pipe. `-` is standard input.
pub(super) fn open_reader(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match path == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    })
}

/// Copies a pipe to an unnamed temporary file, for readers that make several passes.
pub(super) fn spool_pipe(path: &Path) -> io::Result<Arc<File>> {
    let mut spooled = SPOOLED_PIPES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = spooled.get(path) {
        return Ok(file.clone());
    }
    let mut input = open_reader(path)?;
    let mut copy = || {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut input, &mut file).map(|_| Arc::new(file))
    };
    let file = copy().map_err(|error| {
        let directory = std::env::temp_dir();
        io::Error::other(format!(
            "copying it to a temporary file in {} failed: {error}; set TMPDIR to another directory",
            directory.display()
        ))
    })?;
    spooled.insert(path.to_owned(), file.clone());
    Ok(file)
}

/// A pipe whose head can be read any number of times, and whose tail once.
pub(super) struct StreamedPipe {
    head: Vec<u8>,
    /// The pipe, and the offset of its next byte.
    tail: Mutex<(Box<dyn Read + Send>, u64)>,
}

impl StreamedPipe {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let (mut input, mut head) = (open_reader(path)?, Vec::new());
        let length = input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let tail = Mutex::new((input, length as u64));
        Ok(Self { head, tail })
    }

    pub(super) fn head(&self) -> &[u8] {
        &self.head
    }

    pub(super) fn has_tail(&self) -> bool {
        self.head.len() as u64 == HEAD_BYTES
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset < HEAD_BYTES {
            let rest = self.head.get(offset as usize..);
            return rest.unwrap_or_default().read(buffer);
        }
        let (input, next_offset) = &mut *self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        if offset != *next_offset {
            return Err(io::Error::other("a pipe cannot be read twice beyond its first 32 MiB; save it as a file"));
        }
        let length = input.read(buffer)?;
        *next_offset += length as u64;
        Ok(length)
    }
}
