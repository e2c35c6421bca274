//! Endless shuffled batches from a [`Dataset`].
//!
//! The data is read in *rounds*. A round takes a range of every file, in proportion to its size and in
//! [a seeded order](cursor), filters it, and shuffles the kept entries, about a million, in a *shuffle
//! buffer*, from which batches are assembled. A round is determined by the options and its
//! [`RoundStart`], and threads only run its fixed tasks, so neither their number nor their timing can
//! change a batch.
//!
//! One thread plans rounds and one assembles batches; both submit their work to the [`ThreadPool`]. A third
//! shuffles each round.
//!
//! For several ranks that read the same stream, see [`sharding`].

mod assembler;
mod cursor;
mod options;
mod ordered_pass;
mod packed;
mod plan;
mod pool;
mod position;
mod round;
mod sharding;
mod shuffle_buffer;
mod split;
mod survey;
mod task;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use nnue_ranks::Ranks;

pub use options::LoaderOptions;
pub use ordered_pass::GameSlice;
pub use plan::SHUFFLE_BUFFER_ENTRIES;
pub use position::DataPosition;
pub use split::Split;
pub use survey::SourceSurvey;

use crate::{Dataset, Entry, Error, FilterCounts, HyperLogLog};
use assembler::{BatchAssembler, Buffers, PendingBatch, StreamProgress};
use pool::{ThreadPool, Threads, spawn_thread};
use round::ShuffleBufferReader;
use sharding::Sharding;

/// How [`Loader::start_stream`] starts and ends a stream.
#[derive(Clone, Debug, Default)]
pub struct StreamOptions<'a> {
    /// A saved position, or `None` for the start of the stream.
    pub start_at: Option<&'a DataPosition>,
    /// Whether each file is read once, as by [`Loader::start_single_pass`].
    pub is_single_pass: bool,
    /// The counts to continue from, or `None` to count nothing.
    pub position_counts: Option<PositionCounts>,
}

/// Running counts over the batches that a loader has returned. Those that are saved with a [`DataPosition`]
/// continue exactly as without the interruption.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PositionCounts {
    /// The entries that reached the filters, on all ranks. Those of a round are spread evenly over its batches.
    pub decoded: u64,
    /// The entries of the batches, on all ranks.
    pub kept: u64,
    /// The distinct positions, whatever their clocks, in this rank's shards.
    pub unique: HyperLogLog,
}

/// An endless stream of batches of type `B`, prepared ahead on other threads.
///
/// The stream depends only on the files and on the options other than `threads`. So a loader that
/// is started anew for each validation gives the same positions every time.
pub struct Loader<B> {
    ready: Receiver<Result<PendingBatch<B>, Error>>,
    /// Taken from `ready` by [`Self::wait_for_batch`].
    peeked: Option<Result<PendingBatch<B>, Error>>,
    free_sender: Sender<Buffers<B>>,
    current: Option<Buffers<B>>,
    progress: StreamProgress,
    position_counts: Option<PositionCounts>,
    /// Dropped after `ready`, whose closing ends the threads.
    _threads: Threads,
}

impl<B: Default + Send + 'static> Loader<B> {
    /// Starts at the beginning of the stream, or at a saved position.
    ///
    /// `build` turns the entries of one batch into a `B`. It runs on several threads at once and is
    /// given used batches to overwrite, so that their memory is recycled.
    ///
    /// # Errors
    ///
    /// If `options` is invalid, `resume_at` does not match `dataset`, or a file has no scores or cannot be read.
    pub fn start(
        dataset: &Dataset,
        options: &LoaderOptions,
        resume_at: Option<&DataPosition>,
        build: impl Fn(&[Entry], &mut B) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start_distributed(&Ranks::single_process(), dataset, options, resume_at, build)
    }

    /// As [`Self::start`], but yields only this rank's [shard](Ranks::get_local_shard) of each batch, and decodes
    /// only a shard of the data. All ranks must call it with the same files and options.
    ///
    /// The shards concatenate to the batches of a single loader, whose positions and errors they have.
    ///
    /// # Errors
    ///
    /// As [`Self::start`], or if another rank has exited.
    pub fn start_distributed(
        ranks: &Ranks,
        dataset: &Dataset,
        options: &LoaderOptions,
        resume_at: Option<&DataPosition>,
        build: impl Fn(&[Entry], &mut B) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let stream = StreamOptions { start_at: resume_at, ..StreamOptions::default() };
        Self::start_stream(ranks, dataset, options, stream, move |entries, _, batch| build(entries, batch))
    }

    /// As [`Self::start_distributed`], but reads each file once. The last batch may be short, so that a
    /// rank's shard of it is empty, and after it comes [`Error::EndOfData`].
    ///
    /// # Errors
    ///
    /// As [`Self::start`], or if another rank has exited.
    pub fn start_single_pass(
        ranks: &Ranks,
        dataset: &Dataset,
        options: &LoaderOptions,
        start_at: Option<&DataPosition>,
        build: impl Fn(&[Entry], &mut B) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let stream = StreamOptions { start_at, is_single_pass: true, position_counts: None };
        Self::start_stream(ranks, dataset, options, stream, move |entries, _, batch| build(entries, batch))
    }

    /// The general form of [`Self::start_distributed`] and [`Self::start_single_pass`]. `build` is also given the
    /// index in [`Dataset::files`] of each entry's file.
    ///
    /// # Errors
    ///
    /// As [`Self::start`], or if another rank has exited.
    pub fn start_stream(
        ranks: &Ranks,
        dataset: &Dataset,
        options: &LoaderOptions,
        stream: StreamOptions<'_>,
        build: impl Fn(&[Entry], &[u32], &mut B) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let StreamOptions { start_at, is_single_pass, position_counts } = stream;
        if options.batch_size < ranks.world_size() {
            let option = "batch-size".to_owned();
            return Err(Error::Option {
                option,
                actual: options.batch_size as f64,
                expected: match ranks.world_size() {
                    1 => "at least 1",
                    _ => "at least the number of ranks",
                },
            });
        }
        let dataset = &dataset.resolve_shares(&options.filters)?;
        let (start, used) = DataPosition::resolve_start(start_at, dataset, options.seed)?;
        let progress = StreamProgress {
            round: Arc::new(start.clone()),
            used,
            counts: FilterCounts::default(),
            passes: start.count_passes(dataset).into_iter().map(|passes| passes..passes).collect(),
            shuffle_buffer_len: 0,
        };
        let mut reader = ShuffleBufferReader::new(dataset, options, start, is_single_pass)?;
        if ranks.world_size() > 1 {
            reader.set_sharding(Sharding::new(ranks.duplicate()?, options.batch_size, used));
        }
        let (pool, mut threads) = ThreadPool::start(options.threads)?;

        // The next shuffle buffer is held by the planner thread while the current one is used.
        let (shuffle_buffer_sender, shuffle_buffers) = bounded(0);
        let planner_pool = pool.clone();
        let planner = spawn_thread(move || {
            loop {
                let shuffle_buffer = reader.start_next(&planner_pool);
                let failed = shuffle_buffer.is_err();
                if shuffle_buffer_sender.send(shuffle_buffer).is_err() || failed {
                    break;
                }
            }
        })?;

        let (ready_sender, ready) = bounded(options.threads.get().min(MAX_PREFETCH_BATCHES) + 1);
        let (free_sender, free_buffers) = unbounded();
        let mut assembler = BatchAssembler {
            shuffle_buffers,
            shuffle_buffer: None,
            has_ended: false,
            used,
            batch_size: options.batch_size,
            shard: ranks.get_local_shard(options.batch_size),
            pool: pool.clone(),
            free_buffers,
            build: Arc::new(build),
            counts_positions: position_counts.is_some(),
        };
        let assembler = spawn_thread(move || while ready_sender.send(assembler.next()).is_ok() {})?;
        // With several ranks, these threads may be blocked in a collective, so joining them on drop could deadlock.
        if ranks.world_size() == 1 {
            threads.extend([planner, assembler]);
        }
        Ok(Self {
            ready,
            peeked: None,
            free_sender,
            current: None,
            progress,
            position_counts,
            _threads: Threads { pool, handles: threads },
        })
    }

    /// Waits up to `timeout`, and returns whether the data of the next batch, or an error, has arrived.
    pub fn wait_for_batch(&mut self, timeout: Duration) -> bool {
        if self.peeked.is_none() {
            self.peeked = match self.ready.recv_timeout(timeout) {
                Ok(pending) => Some(pending),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Err(Error::Stopped)),
            };
        }
        self.peeked.is_some()
    }

    /// Waits for the next batch. The one before goes back to be recycled.
    ///
    /// # Errors
    ///
    /// If the data cannot be read or has no usable entry, or the loader has stopped or finished its single pass.
    pub fn next_batch(&mut self) -> Result<&mut B, Error> {
        if let Some(buffers) = self.current.take() {
            // It fails only if the loader has stopped, which the next line reports.
            let _ = self.free_sender.send(buffers);
        }
        let pending = self.peeked.take().or_else(|| self.ready.recv().ok()).ok_or(Error::Stopped)??;
        let buffers = pending.buffers.wait()?;
        self.progress = pending.progress;
        if let Some(counts) = &mut self.position_counts {
            counts.decoded = counts.decoded.saturating_add(pending.decoded_count);
            counts.kept = counts.kept.saturating_add(pending.kept_count);
            buffers.observations.iter().for_each(|&observation| counts.unique.record(observation));
        }
        Ok(&mut self.current.insert(buffers).batch)
    }

    /// The position just after the last batch that was returned.
    pub fn position(&self) -> DataPosition {
        DataPosition { round: (*self.progress.round).clone(), used: self.progress.used }
    }

    /// For each file, about how many passes over it the batches so far amount to.
    pub fn count_passes(&self) -> Vec<f64> {
        let used_fraction = self.progress.used as f64 / self.progress.shuffle_buffer_len.max(1) as f64;
        let interpolate = |passes: &Range<f64>| passes.start + used_fraction * (passes.end - passes.start);
        self.progress.passes.iter().map(interpolate).collect()
    }

    /// The counts up to the last batch that was returned, if [`StreamOptions::position_counts`] was set.
    pub fn get_position_counts(&self) -> Option<PositionCounts> {
        self.position_counts.clone()
    }

    /// What the filters did, since this loader started, in the rounds that its batches came from.
    pub fn filter_counts(&self) -> FilterCounts {
        self.progress.counts
    }
}

/// Bounds the memory of prepared batches on machines with many cores, and with it the threads that build batches.
pub const MAX_PREFETCH_BATCHES: usize = 32;
