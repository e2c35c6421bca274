//! The shuffled kept entries of one round.

use std::ops::Range;
use std::sync::Arc;

use crossbeam_channel::Sender;
use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::packed;
use super::plan::RoundStart;
use crate::{Entry, FilterCounts, Rng};

/// Channels that return entry and index buffers for reuse.
pub(super) struct BufferPool {
    pub(super) parts: Sender<Vec<Entry>>,
    pub(super) orders: Sender<Vec<EntryIndex>>,
}

/// The index of a part, and of an entry in it.
pub(super) type EntryIndex = (u32, u32);

/// The files from which the entries of a part come: for each run of one file, its index and where the run ends.
pub(super) struct PartLayout(Vec<(u32, u32)>);

impl PartLayout {
    pub(super) fn new(runs: impl Iterator<Item = (u32, u32)>) -> Self {
        let runs: Vec<_> = runs.collect();
        Self(runs.chunk_by(|left, right| left.0 == right.0).map(|same_file| same_file[same_file.len() - 1]).collect())
    }

    fn len(&self) -> u32 {
        self.0.last().map_or(0, |&(_, end)| end)
    }

    /// The file index and the length of each run.
    pub(super) fn iter_runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let starts = [0].into_iter().chain(self.0.iter().map(|&(_, end)| end));
        self.0.iter().zip(starts).map(|(&(file_index, end), start)| (file_index as usize, (end - start) as usize))
    }

    #[inline]
    pub(super) fn get_file_index(&self, entry_index: u32) -> u32 {
        self.0[self.0.partition_point(|&(_, end)| end <= entry_index)].0
    }
}

/// Entries stay where the decoder put them; only their indices are shuffled.
pub(super) struct ShuffleBuffer {
    pub(super) start: Arc<RoundStart>,
    /// For each file, the passes made over it before and after this round.
    pub(super) passes: Arc<[Range<f64>]>,
    /// Of all rounds up to this one.
    pub(super) counts: FilterCounts,
    /// The entries that reached the filters in this round, and in the rounds without a kept entry just before it.
    pub(super) decoded_count: u64,
    pub(super) earlier_decoded_count: u64,
    pub(super) parts: Vec<Vec<Entry>>,
    /// Those of all parts, wherever they were decoded.
    pub(super) layouts: Vec<PartLayout>,
    /// With several ranks, the message from each. Only the indices in this rank's shard are then valid.
    pub(super) received: Vec<Vec<u8>>,
    /// The file of each entry in `received`.
    pub(super) received_file_indices: Vec<Vec<u32>>,
    pub(super) order: Vec<EntryIndex>,
    pub(super) buffer_pool: Arc<BufferPool>,
}

impl ShuffleBuffer {
    /// The entries on all ranks. Unlike [`Self::len`], it is valid before the shuffle.
    pub(super) fn count_kept(&self) -> u64 {
        self.layouts.iter().map(|layout| u64::from(layout.len())).sum()
    }

    pub(super) fn shuffle(&mut self, seed: u64) {
        self.order.clear();
        for (part, layout) in (0..).zip(&self.layouts) {
            self.order.extend((0..layout.len()).map(|index| (part, index)));
        }
        self.order.shuffle(&mut Rng::seed_from_u64(seed));
    }

    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    /// The decoded entries that the first `used` entries account for. A loader that resumes within this buffer does
    /// not read the rounds before it, so those count with the first entry.
    pub(super) fn count_decoded(&self, used: usize) -> u64 {
        match used {
            0 => 0,
            _ => {
                self.earlier_decoded_count + (u128::from(self.decoded_count) * used as u128 / self.len() as u128) as u64
            }
        }
    }

    pub(super) fn gather_file_indices(&self, range: Range<usize>, out: &mut Vec<u32>) {
        let entry_indices = self.order[range].iter();
        if self.passes.len() == 1 {
            out.resize(out.len() + entry_indices.len(), 0);
        } else if self.received.is_empty() {
            out.extend(entry_indices.map(|&(part, index)| self.layouts[part as usize].get_file_index(index)));
        } else {
            out.extend(entry_indices.map(|&(rank, index)| self.received_file_indices[rank as usize][index as usize]));
        }
    }

    /// Copying in a loop of its own lets the cache misses overlap.
    pub(super) fn gather(&self, range: Range<usize>, out: &mut Vec<Entry>) {
        let entry_indices = self.order[range].iter();
        let entry_indices = entry_indices.map(|&(part, index)| (part as usize, index as usize));
        if self.received.is_empty() {
            out.extend(entry_indices.map(|(part, index)| self.parts[part][index]));
        } else {
            out.extend(entry_indices.map(|(rank, index)| packed::read(&self.received[rank], index)));
        }
    }
}

impl Drop for ShuffleBuffer {
    fn drop(&mut self) {
        // If the loader has stopped, the memory is freed instead.
        for part in self.parts.drain(..) {
            let _ = self.buffer_pool.parts.send(part);
        }
        let _ = self.buffer_pool.orders.send(std::mem::take(&mut self.order));
    }
}
