//! Finding repeated positions exactly, in more data than fits in memory.
//!
//! The first pass sorts records of a position and its entry's index, and saves the indices of all but the first of
//! equal positions. Records that do not fit are partitioned into files by a hash of the position, recursively. The
//! second pass looks each entry's index up in a bitmap, which is loaded for one window of indices at a time.

use std::mem;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::formats::viri;
use crate::spill::{SpillDirectory, SpillReader, SpillWriter, reserve_memory};
use crate::{Entry, Error, NO_SCORE, mix_seed};

/// The position without its clocks, and whether the entry has a score.
const KEY_BYTES: usize = 26;
const INDEX_BYTES: usize = 6;
const RECORD_BYTES: usize = KEY_BYTES + INDEX_BYTES;
const INDICES_PER_READ: usize = 1 << 13;

/// A key and a big-endian index, so that the order of the bytes is by key and then by index.
type Record = [u8; RECORD_BYTES];

/// The first pass of a deduplication: it takes all entries, and gives a [`DuplicateFilter`] for the second.
///
/// Two entries are duplicates if they have the same pieces, side to move, castling rights and en-passant square,
/// and either both or neither have a score.
pub struct DuplicateFinder {
    directory: SpillDirectory,
    entry_count: u64,
    /// It never grows beyond `capacity`.
    records: Vec<Record>,
    capacity: usize,
    partitions: Vec<SpillWriter<RECORD_BYTES>>,
    duplicate_indices: SpillWriter<INDEX_BYTES>,
    duplicate_count: u64,
}

impl DuplicateFinder {
    /// Holds at most `memory_bytes` bytes of positions, at 32 each, and the others in anonymous files in
    /// `directory`, which are deleted on any exit.
    ///
    /// # Errors
    ///
    /// [`Error::Option`] if `memory_bytes` cannot be allocated, or [`Error::TemporaryFile`].
    pub fn new(memory_bytes: usize, directory: impl Into<PathBuf>) -> Result<Self, Error> {
        let (records, capacity) = reserve_memory(memory_bytes)?;
        let directory = SpillDirectory::new(directory.into(), memory_bytes);
        Ok(Self {
            duplicate_indices: directory.create_file()?,
            directory,
            entry_count: 0,
            records,
            capacity,
            partitions: Vec::new(),
            duplicate_count: 0,
        })
    }

    /// Takes the next entries.
    ///
    /// # Errors
    ///
    /// [`Error::TemporaryFile`] if a temporary file cannot be written.
    pub fn add(&mut self, mut entries: &[Entry]) -> Result<(), Error> {
        while !entries.is_empty() {
            self.reserve(0)?;
            let (head, tail) = entries.split_at(entries.len().min(self.capacity - self.records.len()));
            let first = self.entry_count;
            self.records
                .par_extend(head.par_iter().enumerate().map(|(index, entry)| pack(entry, first + index as u64)));
            (self.entry_count, entries) = (first + head.len() as u64, tail);
        }
        Ok(())
    }

    /// Compares the remaining positions. `progress` is called between steps, and can stop them with an error.
    ///
    /// # Errors
    ///
    /// If a temporary file cannot be read or written, or `progress` fails.
    pub fn finish<E: From<Error>>(mut self, mut progress: impl FnMut() -> Result<(), E>) -> Result<DuplicateFilter, E> {
        self.drain(0, &mut progress)?;
        let Self { directory, entry_count, records, capacity, duplicate_indices, duplicate_count, .. } = self;
        drop(records);
        Ok(DuplicateFilter {
            duplicate_indices: duplicate_indices.into_reader().map_err(|error| directory.to_error(error))?,
            directory,
            duplicate_count,
            entry_count,
            max_window_len: (capacity * RECORD_BYTES) as u64 * 8,
            window: 0..0,
            bitmap: Vec::new(),
            next_index: 0,
        })
    }

    /// Frees capacity if `records` is full. Removing duplicates first keeps a frequent position from filling a
    /// partition at every level.
    fn reserve(&mut self, level: u64) -> Result<(), Error> {
        if self.records.len() == self.capacity {
            self.remove_duplicates()?;
            if self.records.len() > self.capacity / 2 {
                self.partition(level)?;
            }
        }
        Ok(())
    }

    fn remove_duplicates(&mut self) -> Result<(), Error> {
        self.records.par_sort_unstable_by_key(|record| {
            let halves = record.as_chunks().0;
            (u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
        });
        let mut result = Ok(());
        self.records.dedup_by(|later, earlier| {
            let is_duplicate = later[..KEY_BYTES] == earlier[..KEY_BYTES];
            if is_duplicate && result.is_ok() {
                self.duplicate_count += 1;
                result = self.duplicate_indices.write(&std::array::from_fn(|index| later[KEY_BYTES + index]));
            }
            is_duplicate
        });
        result.map_err(|error| self.directory.to_error(error))
    }

    fn partition(&mut self, level: u64) -> Result<(), Error> {
        self.directory.partition(&mut self.records, &mut self.partitions, |record| {
            let word = |index: usize| u64::from_be_bytes(record.as_chunks().0[index]);
            mix_seed(&[level, word(0), word(1), word(2), word(3) >> (8 * INDEX_BYTES)])
        })
    }

    /// Empties the records and partitions.
    fn drain<E: From<Error>>(&mut self, level: u64, progress: &mut impl FnMut() -> Result<(), E>) -> Result<(), E> {
        progress()?;
        if self.partitions.is_empty() {
            self.remove_duplicates()?;
            self.records.clear();
            return Ok(());
        }
        self.partition(level)?;
        for mut file in self.directory.reopen(mem::take(&mut self.partitions))? {
            while file.has_records() {
                progress()?;
                self.reserve(level + 1)?;
                file.read_into(&mut self.records, self.capacity).map_err(|error| self.directory.to_error(error))?;
            }
            drop(file);
            self.drain(level + 1, progress)?;
        }
        Ok(())
    }
}

fn pack(entry: &Entry, index: u64) -> Record {
    let mut record = [0; RECORD_BYTES];
    record[..KEY_BYTES - 1].copy_from_slice(&viri::write_position(&entry.position)[..KEY_BYTES - 1]);
    record[KEY_BYTES - 1] = (entry.score == NO_SCORE).into();
    record[KEY_BYTES..].copy_from_slice(&index.to_be_bytes()[8 - INDEX_BYTES..]);
    record
}

/// The second pass of a deduplication: it says of each entry, in the order of the first pass, whether an earlier one
/// has its position.
pub struct DuplicateFilter {
    directory: SpillDirectory,
    /// In no particular order.
    duplicate_indices: SpillReader<INDEX_BYTES>,
    duplicate_count: u64,
    entry_count: u64,
    max_window_len: u64,
    /// The indices for which `bitmap` has a bit.
    window: std::ops::Range<u64>,
    bitmap: Vec<u8>,
    next_index: u64,
}

impl DuplicateFilter {
    /// The entries of the first pass.
    pub fn entry_count(&self) -> u64 {
        self.entry_count
    }

    /// Those of them that repeat an earlier position.
    pub fn duplicate_count(&self) -> u64 {
        self.duplicate_count
    }

    /// Whether the next entry is a duplicate.
    ///
    /// # Errors
    ///
    /// [`Error::TemporaryFile`], or [`Error::InputChanged`] for an entry beyond those of the first pass.
    #[inline]
    pub fn is_next_duplicate(&mut self) -> Result<bool, Error> {
        if self.next_index == self.window.end {
            self.load_next_window()?;
        }
        let bit = (self.next_index - self.window.start) as usize;
        self.next_index += 1;
        Ok(self.bitmap[bit / 8] >> (bit % 8) & 1 == 1)
    }

    #[cold]
    fn load_next_window(&mut self) -> Result<(), Error> {
        let start = self.window.end;
        if start == self.entry_count {
            return Err(Error::InputChanged);
        }
        self.window = start..self.entry_count.min(start + self.max_window_len);
        self.bitmap.clear();
        self.bitmap.resize((self.window.end - start).div_ceil(8) as usize, 0);
        let to_error = |error| self.directory.to_error(error);
        self.duplicate_indices.rewind().map_err(to_error)?;
        let mut indices = Vec::new();
        while self.duplicate_indices.has_records() {
            self.duplicate_indices.read_into(&mut indices, INDICES_PER_READ).map_err(to_error)?;
            for [a, b, c, d, e, f] in indices.drain(..) {
                let index = u64::from_be_bytes([0, 0, a, b, c, d, e, f]);
                if self.window.contains(&index) {
                    let bit = (index - start) as usize;
                    self.bitmap[bit / 8] |= 1 << (bit % 8);
                }
            }
        }
        Ok(())
    }
}
