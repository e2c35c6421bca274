//! Splitting shuffle buffers into batches.

use std::ops::Range;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use fearless_simd::{Level, dispatch};

use super::plan::RoundStart;
use super::pool::{PendingJob, Priority, ThreadPool};
use super::shuffle_buffer::ShuffleBuffer;
use crate::hyperloglog::Observation;
use crate::{Entry, Error, FilterCounts};

/// Where a batch ends.
pub(super) struct StreamProgress {
    pub(super) round: Arc<RoundStart>,
    pub(super) used: usize,
    pub(super) counts: FilterCounts,
    /// See [`ShuffleBuffer::passes`].
    pub(super) passes: Arc<[Range<f64>]>,
    pub(super) shuffle_buffer_len: usize,
}

pub(super) struct PendingBatch<B> {
    pub(super) buffers: PendingJob<Buffers<B>>,
    pub(super) progress: StreamProgress,
    /// The entries of the whole batch, on all ranks, and those that were decoded for it.
    pub(super) kept_count: u64,
    pub(super) decoded_count: u64,
}

#[derive(Default)]
pub(super) struct Buffers<B> {
    entries: Vec<Entry>,
    file_indices: Vec<u32>,
    /// One for each entry, if positions are counted.
    pub(super) observations: Vec<Observation>,
    pub(super) batch: B,
}

/// Splits shuffle buffers into batches and builds them on the thread pool.
pub(super) struct BatchAssembler<B, F> {
    pub(super) shuffle_buffers: Receiver<Result<PendingJob<ShuffleBuffer>, Error>>,
    pub(super) shuffle_buffer: Option<Arc<ShuffleBuffer>>,
    /// Whether a single pass has given its last shuffle buffer.
    pub(super) has_ended: bool,
    pub(super) used: usize,
    pub(super) batch_size: usize,
    /// The part of each batch that is built here.
    pub(super) shard: Range<usize>,
    pub(super) pool: Arc<ThreadPool>,
    pub(super) free_buffers: Receiver<Buffers<B>>,
    pub(super) build: Arc<F>,
    pub(super) counts_positions: bool,
}

impl<B: Default + Send + 'static, F: Fn(&[Entry], &[u32], &mut B) + Send + Sync + 'static> BatchAssembler<B, F> {
    pub(super) fn next(&mut self) -> Result<PendingBatch<B>, Error> {
        let mut ranges: Vec<(Arc<ShuffleBuffer>, Range<usize>)> = Vec::new();
        let (mut remaining_count, mut decoded_count) = (self.batch_size, 0);
        let shuffle_buffer = loop {
            let shuffle_buffer = match self.shuffle_buffer.take() {
                Some(shuffle_buffer) => shuffle_buffer,
                None if self.has_ended => return Err(Error::EndOfData),
                None => match (self.shuffle_buffers.recv().map_err(|_| Error::Stopped)?, ranges.last()) {
                    (Err(Error::EndOfData), Some((last, _))) if remaining_count < self.batch_size => {
                        (self.has_ended, self.used) = (true, last.len());
                        break last.clone();
                    }
                    (shuffle_buffer, _) => Arc::new(shuffle_buffer?.wait()?),
                },
            };
            let start = self.used.min(shuffle_buffer.len());
            self.used = shuffle_buffer.len().min(start + remaining_count);
            let filled = self.batch_size - remaining_count;
            let to_buffer_index = |index: usize| self.used.min(start + index.saturating_sub(filled));
            let local_range = to_buffer_index(self.shard.start)..to_buffer_index(self.shard.end);
            remaining_count -= self.used - start;
            decoded_count += shuffle_buffer.count_decoded(self.used) - shuffle_buffer.count_decoded(start);
            ranges.push((shuffle_buffer.clone(), local_range));
            if remaining_count == 0 {
                break self.shuffle_buffer.insert(shuffle_buffer).clone();
            }
            self.used = 0;
        };
        let progress = StreamProgress {
            round: shuffle_buffer.start.clone(),
            used: self.used,
            counts: shuffle_buffer.counts,
            passes: shuffle_buffer.passes.clone(),
            shuffle_buffer_len: shuffle_buffer.len(),
        };
        let (free_buffers, build, counts_positions) =
            (self.free_buffers.clone(), self.build.clone(), self.counts_positions);
        let buffers = self.pool.run(Priority::Batch, move || {
            let mut buffers = free_buffers.try_recv().unwrap_or_default();
            buffers.entries.clear();
            buffers.file_indices.clear();
            for (shuffle_buffer, range) in ranges {
                shuffle_buffer.gather(range.clone(), &mut buffers.entries);
                shuffle_buffer.gather_file_indices(range, &mut buffers.file_indices);
            }
            if counts_positions {
                buffers.observations.clear();
                let observations = &mut buffers.observations;
                observations.reserve(buffers.entries.len());
                // Dispatched for the processor's bit instructions.
                dispatch!(Level::new(), _ => for entry in &buffers.entries {
                    observations.push(Observation::new(entry.compute_unique_hash()));
                });
            }
            build(&buffers.entries, &buffers.file_indices, &mut buffers.batch);
            buffers
        });
        Ok(PendingBatch { buffers, progress, kept_count: (self.batch_size - remaining_count) as u64, decoded_count })
    }
}
