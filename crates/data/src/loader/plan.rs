//! Which bytes a round reads.
//!
//! Amounts are in units, of which an entry takes about the same number in every format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, Slice};
use crate::dataset::{ChunkFinder, InputFile, MIN_TASK_UNITS};
use crate::filter::FilterState;
use crate::{Dataset, Error, mix_seed};

/// The entries that a shuffle buffer should hold, before `random-fen-skipping` scales it.
pub const SHUFFLE_BUFFER_ENTRIES: u64 = 1 << 20;
/// About one shuffle buffer of games if nothing is filtered.
const FIRST_ROUND_UNITS: u64 = 5 << 19;
pub(super) const ROUND_UNITS: Range<u64> = 1 << 16..1 << 25;
/// A round is divided among the files in this many equal quotas.
const QUOTA_COUNT: u64 = 256;
/// The decompressed bytes of compressed files, which a round holds in memory.
const MAX_DECOMPRESSED_BYTES: u64 = 1 << 28;

/// The loader's state at the start of a round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RoundStart {
    pub(super) number: u64,
    /// The units to read, estimated from the previous round's pass rate.
    units: u64,
    #[serde(flatten)]
    pub(super) filter_state: FilterState,
    files: Vec<Cursor>,
    /// The cursors of files that were read before, for the case that they are read again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_files: Vec<Cursor>,
    /// Whether `random-fen-skipping` enlarges the shuffle buffer. A stream that was saved without this drops entries.
    #[serde(default)]
    pub(super) scales_shuffle_buffer: bool,
}

impl RoundStart {
    /// Without a `seed`, the stream is that of checkpoint format 1, which reads each file from start to end.
    pub(super) fn first(dataset: &Dataset, seed: Option<u64>) -> Result<Self, Error> {
        let files = dataset.sources().iter().zip(dataset.compute_fingerprints()?);
        let cursors = files.zip(0..).map(|((source, fingerprint), index)| {
            Cursor::new(source, fingerprint, seed.map(|seed| mix_seed(&[seed, index])))
        });
        Ok(Self {
            number: 0,
            units: FIRST_ROUND_UNITS,
            filter_state: FilterState::default(),
            files: cursors.collect(),
            earlier_files: Vec::new(),
            scales_shuffle_buffer: seed.is_some(),
        })
    }

    /// As [`Self::first`], but each file that this has read keeps its cursor.
    pub(super) fn transfer_to(&self, dataset: &Dataset, seed: Option<u64>) -> Result<Self, Error> {
        let mut start = Self::first(dataset, seed)?;
        let mut unmatched = [&self.files[..], &self.earlier_files].concat();
        let files = dataset.sources().iter().zip(dataset.compute_fingerprints()?);
        for ((source, fingerprint), cursor) in files.zip(&mut start.files) {
            if let Some(index) = unmatched.iter().position(|saved| saved.belongs_to(source, fingerprint)) {
                *cursor = unmatched.remove(index);
            }
        }
        unmatched.retain(|cursor| cursor.fingerprint.is_some());
        (start.number, start.earlier_files) = (self.number.wrapping_add(1), unmatched);
        start.scales_shuffle_buffer = self.scales_shuffle_buffer;
        Ok(start)
    }

    /// How the files of `dataset` differ from those that this was saved with, if they do.
    pub(super) fn describe_file_change(&self, dataset: &Dataset) -> Result<Option<String>, Error> {
        let (saved_count, count) = (self.files.len(), dataset.sources().len());
        if saved_count != count {
            return Ok(Some(format!("the number of data files is {count}, not {saved_count}")));
        }
        let files = dataset.sources().iter().zip(dataset.compute_fingerprints()?);
        let changed =
            files.zip(&self.files).find(|((source, fingerprint), cursor)| !cursor.belongs_to(source, *fingerprint));
        Ok(changed.map(|((source, _), _)| format!("the content of {} has changed", source.name)))
    }

    /// A copy of a saved state, if it fits the files.
    pub(super) fn validate_against(&self, dataset: &Dataset) -> Result<Self, Error> {
        let mismatch_error = || Error::DatasetMismatch { names: dataset.names() };
        if self.describe_file_change(dataset)?.is_some() {
            return Err(mismatch_error());
        }
        let mut checked = self.clone();
        let files = dataset.sources().iter().zip(dataset.compute_fingerprints()?);
        for ((source, fingerprint), cursor) in files.zip(&mut checked.files) {
            if !cursor.is_valid(source)? {
                return Err(mismatch_error());
            }
            cursor.fingerprint = Some(fingerprint);
        }
        Ok(checked)
    }

    pub(super) fn has_finished_first_pass(&self) -> bool {
        self.files.iter().all(Cursor::has_finished_first_pass)
    }

    /// For each file, the passes that have been made over it.
    pub(super) fn count_passes(&self, dataset: &Dataset) -> Vec<f64> {
        let files = self.files.iter().zip(dataset.sources());
        files.map(|(cursor, source)| cursor.count_passes(source)).collect()
    }

    /// At most one pass, unless that is tiny, so that a shuffle buffer repeats no position.
    pub(super) fn get_units_to_read(&self, dataset: &Dataset) -> u64 {
        let max_units = dataset
            .sources()
            .iter()
            .filter(|source| source.is_sequential())
            .map(|source| MAX_DECOMPRESSED_BYTES / source.format.bytes_per_unit())
            .fold(ROUND_UNITS.end, u64::min);
        self.units.min(dataset.unit_count()).clamp(ROUND_UNITS.start, max_units)
    }

    /// Lists the round's tasks, each a series of slices, and moves the cursors past them.
    pub(super) fn plan(
        &mut self,
        dataset: &Dataset,
        finders: &mut [ChunkFinder],
        seed: u64,
        is_single_pass: bool,
    ) -> Result<Vec<Vec<Slice>>, Error> {
        // Systematic sampling over the concatenated files, with a random phase: each file gets its
        // fraction to within one quota, and exactly on average. So all files advance by the same
        // fraction of their length, times their weight, in any format.
        let compute_extent =
            |(source, cursor): (&InputFile, &Cursor)| match is_single_pass && cursor.has_finished_first_pass() {
                true => 0,
                false => (source.unit_count() as f64 * source.weight).ceil() as u128,
            };
        let extents: Vec<_> = dataset.sources().iter().zip(&self.files).map(compute_extent).collect();
        let total: u128 = extents.iter().sum();
        let phase = u128::from(mix_seed(&[seed, self.number])) % total;
        let round_units = self.get_units_to_read(dataset);
        let units_before =
            |offset: u128| ((offset * u128::from(QUOTA_COUNT) + phase) / total) as u64 * round_units / QUOTA_COUNT;

        let (mut tasks, mut task, mut task_units) = (Vec::new(), Vec::new(), 0);
        let mut offset = 0;
        for (file, (source, cursor)) in dataset.sources().iter().zip(&mut self.files).enumerate() {
            let unit = source.format.bytes_per_unit();
            let quota = unit * (units_before(offset + extents[file]) - units_before(offset));
            offset += extents[file];
            cursor.take_slices((file, source), &mut finders[file], quota, is_single_pass, |slice, length| {
                task_units += length.div_ceil(unit);
                task.push(slice);
                if task_units >= MIN_TASK_UNITS {
                    tasks.push(std::mem::take(&mut task));
                    task_units = 0;
                }
            })?;
        }
        match tasks.last_mut() {
            Some(last) => last.append(&mut task),
            None => tasks.push(task),
        }
        Ok(tasks)
    }

    /// Records the offset at which a slice's last game ended.
    pub(super) fn finish_slice(&mut self, slice: &Slice, end: u64) {
        // Only a file's last slice of the round can stop short of its chunk's end.
        if slice.range.end < slice.chunk.payload.end {
            self.files[slice.file].advance(&slice.chunk, end);
        }
    }

    pub(super) fn finish_round(&mut self, units_read: u64, kept_count: u64, buffer_scale: u32) {
        self.number = self.number.wrapping_add(1);
        self.units = units_read * SHUFFLE_BUFFER_ENTRIES * u64::from(buffer_scale) / kept_count.max(1);
    }
}
