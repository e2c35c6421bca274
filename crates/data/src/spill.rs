//! Temporary files for records that do not fit in memory. They are anonymous, so any exit deletes them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use crate::Error;

/// Few enough files, several levels deep, for any limit on descriptors.
pub(crate) const PARTITION_BITS: u32 = 6;
const MAX_FILE_BUFFER_BYTES: usize = 1 << 17;

/// An empty vector that never has to grow for `memory_bytes` of items, and that number of items.
pub(crate) fn reserve_memory<T>(memory_bytes: usize) -> Result<(Vec<T>, usize), Error> {
    let (mut items, capacity) = (Vec::new(), (memory_bytes / size_of::<T>()).max(2));
    items.try_reserve_exact(capacity).map_err(|_| Error::Option {
        option: "memory".to_owned(),
        actual: (memory_bytes >> 20) as f64,
        expected: "no more MiB than the machine has",
    })?;
    Ok((items, capacity))
}

/// Where temporary files are created.
pub(crate) struct SpillDirectory {
    path: PathBuf,
    buffer_bytes: usize,
}

impl SpillDirectory {
    /// The write buffers of one set of partitions take at most a quarter of `memory_bytes`.
    pub(crate) fn new(path: PathBuf, memory_bytes: usize) -> Self {
        Self { path, buffer_bytes: (memory_bytes >> (PARTITION_BITS + 2)).min(MAX_FILE_BUFFER_BYTES) }
    }

    pub(crate) fn create_file<const N: usize>(&self) -> Result<SpillWriter<N>, Error> {
        let file = tempfile::tempfile_in(&self.path).map_err(|error| self.to_error(error))?;
        Ok(SpillWriter(BufWriter::with_capacity(self.buffer_bytes, file)))
    }

    /// Moves each of `records` to the one of `files` that the top bits of its key select. Missing files are created.
    pub(crate) fn partition<const N: usize>(
        &self,
        records: &mut Vec<[u8; N]>,
        files: &mut Vec<SpillWriter<N>>,
        get_key: impl Fn(&[u8; N]) -> u64,
    ) -> Result<(), Error> {
        while files.len() < 1 << PARTITION_BITS {
            files.push(self.create_file()?);
        }
        let write = |record| files[(get_key(&record) >> (u64::BITS - PARTITION_BITS)) as usize].write(&record);
        records.drain(..).try_for_each(write).map_err(|error| self.to_error(error))
    }

    /// Flushes `files` and frees their buffers.
    pub(crate) fn reopen<const N: usize>(&self, files: Vec<SpillWriter<N>>) -> Result<Vec<SpillReader<N>>, Error> {
        files.into_iter().map(SpillWriter::into_reader).collect::<Result<_, _>>().map_err(|error| self.to_error(error))
    }

    pub(crate) fn to_error(&self, source: io::Error) -> Error {
        Error::TemporaryFile { directory: self.path.display().to_string(), source }
    }
}

/// A temporary file of records of `N` bytes, while it is written.
pub(crate) struct SpillWriter<const N: usize>(BufWriter<File>);

impl<const N: usize> SpillWriter<N> {
    #[inline]
    pub(crate) fn write(&mut self, record: &[u8; N]) -> io::Result<()> {
        self.0.write_all(record)
    }

    pub(crate) fn into_reader(self) -> io::Result<SpillReader<N>> {
        let mut file = self.0.into_inner()?;
        let record_count = file.stream_position()? / N as u64;
        let mut reader = SpillReader { file, record_count, remaining_count: 0 };
        reader.rewind().map(|()| reader)
    }
}

pub(crate) struct SpillReader<const N: usize> {
    file: File,
    record_count: u64,
    remaining_count: u64,
}

impl<const N: usize> SpillReader<N> {
    pub(crate) fn rewind(&mut self) -> io::Result<()> {
        self.remaining_count = self.record_count;
        self.file.rewind()
    }

    pub(crate) fn has_records(&self) -> bool {
        self.remaining_count > 0
    }

    /// Appends the next records until `records` has `max_len` or the file ends.
    pub(crate) fn read_into(&mut self, records: &mut Vec<[u8; N]>, max_len: usize) -> io::Result<()> {
        let start = records.len();
        let count = self.remaining_count.min((max_len - start) as u64);
        records.resize(start + count as usize, [0; N]);
        self.remaining_count -= count;
        self.file.read_exact(records[start..].as_flattened_mut())
    }
}
