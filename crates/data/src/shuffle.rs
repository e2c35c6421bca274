//! Shuffling more entries than fit in memory.
//!
//! Each entry gets a random key and they are sorted by it, so the order does not depend on the memory.
//! What does not fit is partitioned into files by the key's first bits, and each of those is sorted in
//! turn, being partitioned again by the next bits if it is still too large.

use std::io;
use std::path::PathBuf;

use nnue_features::Move;
use rayon::prelude::*;

use crate::formats::viri;
use crate::select::{Select, with_select};
use crate::spill::{PARTITION_BITS, SpillDirectory, SpillWriter, reserve_memory};
use crate::{Entry, Error, FormatError, Outcome, mix_seed};

const RECORD_BYTES: usize = 44;
const ENTRIES_PER_CHUNK: usize = 1 << 18;

/// A key and an entry.
type Record = [u8; RECORD_BYTES];

/// Puts any number of entries in a random order that depends only on the seed and their number.
pub struct Shuffler {
    seed: u64,
    entry_count: u64,
    directory: SpillDirectory,
    /// It never grows beyond `capacity`.
    records: Vec<Record>,
    capacity: usize,
    files: Vec<SpillWriter<RECORD_BYTES>>,
}

impl Shuffler {
    /// Holds at most `memory_bytes` bytes of entries, at 44 each, and the others in anonymous files in
    /// `directory`, which are deleted on any exit.
    ///
    /// # Errors
    ///
    /// [`Error::Option`] if `memory_bytes` cannot be allocated.
    pub fn new(seed: u64, memory_bytes: usize, directory: impl Into<PathBuf>) -> Result<Self, Error> {
        let (records, capacity) = reserve_memory(memory_bytes)?;
        Ok(Self {
            seed: mix_seed(&[seed]),
            entry_count: 0,
            directory: SpillDirectory::new(directory.into(), memory_bytes),
            records,
            capacity,
            files: Vec::new(),
        })
    }

    /// Takes more entries.
    ///
    /// # Errors
    ///
    /// [`Error::TemporaryFile`] if a temporary file cannot be written.
    pub fn add(&mut self, mut entries: &[Entry]) -> Result<(), Error> {
        while !entries.is_empty() {
            if self.records.len() == self.capacity {
                self.partition(0)?;
            }
            let (head, tail) = entries.split_at(entries.len().min(self.capacity - self.records.len()));
            let (seed, first) = (self.seed, self.entry_count);
            // Mixing one number is a permutation, so no two keys are the same.
            let keyed = |(index, entry)| pack(mix_seed(&[seed ^ (first + index as u64)]), entry);
            self.records.par_extend(head.par_iter().enumerate().map(keyed));
            (self.entry_count, entries) = (first + head.len() as u64, tail);
        }
        Ok(())
    }

    /// Gives all entries to `consume`, one chunk at a time.
    ///
    /// # Errors
    ///
    /// If a temporary file cannot be read or written, or `consume` fails.
    pub fn finish<E: From<Error>>(mut self, mut consume: impl FnMut(&[Entry]) -> Result<(), E>) -> Result<(), E> {
        self.drain(0, &mut consume)
    }

    /// Empties the records and files, whose keys agree in the bits of the levels before.
    fn drain<E: From<Error>>(
        &mut self,
        level: u32,
        consume: &mut impl FnMut(&[Entry]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.files.is_empty() {
            self.records.par_sort_unstable_by_key(get_key);
            let mut entries = Vec::new();
            for records in self.records.chunks(ENTRIES_PER_CHUNK) {
                unpack_all(records, &mut entries)
                    .map_err(|damage| self.directory.to_error(io::Error::other(damage)))?;
                consume(&entries)?;
            }
            self.records.clear();
            return Ok(());
        }
        self.partition(level)?;
        for mut file in self.directory.reopen(std::mem::take(&mut self.files))? {
            while file.has_records() {
                if !self.records.is_empty() {
                    self.partition(level + 1)?;
                }
                file.read_into(&mut self.records, self.capacity).map_err(|error| self.directory.to_error(error))?;
            }
            drop(file);
            self.drain(level + 1, consume)?;
        }
        Ok(())
    }

    /// Moves the records to the files.
    fn partition(&mut self, level: u32) -> Result<(), Error> {
        self.directory
            .partition(&mut self.records, &mut self.files, |record| get_key(record) << (level * PARTITION_BITS))
    }
}

fn get_key(record: &Record) -> u64 {
    u64::from_le_bytes(record.as_chunks().0[0])
}

fn pack(key: u64, entry: &Entry) -> Record {
    let high_clock = entry.position.halfmove_clock() & 0xFF00;
    let result = u16::from(entry.result.to_code());
    let words = [entry.mv.to_bits(), entry.score as u16, entry.ply, high_clock | result];
    let mut record = [0; RECORD_BYTES];
    record[..8].copy_from_slice(&key.to_le_bytes());
    record[8..16].copy_from_slice(words.map(u16::to_le_bytes).as_flattened());
    record[16..].copy_from_slice(&viri::write_position(&entry.position));
    record
}

#[inline(always)]
fn unpack(select: impl Select, record: &Record) -> Result<Entry, FormatError> {
    let read_word = |index: usize| u16::from_le_bytes(record.as_chunks().0[4 + index]);
    let position = viri::read_position(select, &std::array::from_fn(|index| record[16 + index]))?;
    let clock = read_word(3) & 0xFF00 | position.halfmove_clock();
    Ok(Entry {
        position: position.with_clocks(clock, position.fullmove_number()),
        mv: Move::from_bits(read_word(0)),
        score: read_word(1) as i16,
        ply: read_word(2),
        result: Outcome::from_code(read_word(3) as u8)?,
    })
}

fn unpack_all(records: &[Record], entries: &mut Vec<Entry>) -> Result<(), FormatError> {
    const CHUNK_ENTRIES: usize = 1 << 12;
    entries.resize(records.len(), Entry::unlabelled(nnue_features::Position::START));
    let chunks = entries.par_chunks_mut(CHUNK_ENTRIES).zip(records.par_chunks(CHUNK_ENTRIES));
    chunks.try_for_each(|(entries, records)| {
        with_select!(select => {
            for (entry, record) in entries.iter_mut().zip(records) {
                *entry = unpack(select, record)?;
            }
            Ok(())
        })
    })
}
