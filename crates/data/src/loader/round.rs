//! Decoding and filtering one round.

use std::sync::Arc;

use crossbeam_channel::{Receiver, unbounded};

use super::cursor::Slice;
use super::options::LoaderOptions;
use super::plan::RoundStart;
use super::pool::{PendingJob, Priority, ThreadPool};
use super::sharding::Sharding;
use super::shuffle_buffer::{BufferPool, EntryIndex, PartLayout, ShuffleBuffer};
use super::task::TaskContext;
use crate::dataset::ChunkFinder;
use crate::filter::RandomSkipping;
use crate::{Dataset, Entry, Error, FilterCounts, mix_seed};

/// The loader fails after this many passes over every file without a kept entry.
const MAX_EMPTY_PASSES: f64 = 4.0;
/// The limits on those passes in units. The lower one gives random filters enough entries.
const EMPTY_UNIT_LIMITS: (u64, u64) = (1 << 20, 1 << 28);

/// The source of shuffle buffers.
pub(super) struct ShuffleBufferReader {
    context: Arc<TaskContext>,
    state: RoundStart,
    /// One for each file.
    finders: Vec<ChunkFinder>,
    counts: FilterCounts,
    buffer_pool: Arc<BufferPool>,
    free_orders: Receiver<Vec<EntryIndex>>,
    free_parts: Receiver<Vec<Entry>>,
    sharding: Option<Sharding>,
    is_single_pass: bool,
}

impl ShuffleBufferReader {
    pub(super) fn new(
        dataset: &Dataset,
        options: &LoaderOptions,
        state: RoundStart,
        is_single_pass: bool,
    ) -> Result<Self, Error> {
        let ((parts, free_parts), (orders, free_orders)) = (unbounded(), unbounded());
        let random_skipping = match state.scales_shuffle_buffer && !is_single_pass {
            true => RandomSkipping::ScaleBuffer,
            false => RandomSkipping::Drop,
        };
        Ok(Self {
            context: Arc::new(TaskContext::new(dataset, options, random_skipping)?),
            state,
            free_parts,
            is_single_pass,
            finders: dataset.files().map(|_| ChunkFinder::default()).collect(),
            counts: FilterCounts::default(),
            buffer_pool: Arc::new(BufferPool { parts, orders }),
            free_orders,
            sharding: None,
        })
    }

    pub(super) fn set_sharding(&mut self, sharding: Sharding) {
        self.sharding = Some(sharding);
    }

    /// The next shuffle buffer that is not empty.
    pub(super) fn next(&mut self, pool: &ThreadPool) -> Result<ShuffleBuffer, Error> {
        self.start_next(pool)?.wait()
    }

    /// [`Self::next`], but it may return before the shuffle has ended, so that the next round is decoded meanwhile.
    pub(super) fn start_next(&mut self, pool: &ThreadPool) -> Result<PendingJob<ShuffleBuffer>, Error> {
        let mut shuffle_buffer = self.read_nonempty_round(pool)?;
        let seed = mix_seed(&[self.context.seed, shuffle_buffer.start.number, 0]);
        let Some(sharding) = &mut self.sharding else {
            return PendingJob::spawn(move || {
                shuffle_buffer.shuffle(seed);
                shuffle_buffer
            });
        };
        shuffle_buffer.shuffle(seed);
        sharding.redistribute(&mut shuffle_buffer)?;
        Ok(PendingJob::from_result(shuffle_buffer))
    }

    fn read_nonempty_round(&mut self, pool: &ThreadPool) -> Result<ShuffleBuffer, Error> {
        let dataset = self.context.dataset.clone();
        let (mut empty_units, mut empty_passes) = (0, Vec::new());
        let seen_before = self.counts.seen();
        loop {
            if self.is_single_pass && self.state.has_finished_first_pass() {
                return Err(Error::EndOfData);
            }
            let seen_before_round = self.counts.seen();
            empty_units += self.state.get_units_to_read(&dataset);
            let mut shuffle_buffer = self.read_round(pool)?;
            if shuffle_buffer.count_kept() > 0 {
                shuffle_buffer.decoded_count = self.counts.seen() - seen_before_round;
                shuffle_buffer.earlier_decoded_count = seen_before_round - seen_before;
                return Ok(shuffle_buffer);
            }
            empty_passes.resize(shuffle_buffer.passes.len(), 0.0);
            for (sum, passes) in empty_passes.iter_mut().zip(shuffle_buffer.passes.iter()) {
                *sum += passes.end - passes.start;
            }
            let has_entries = self.counts.seen() > seen_before;
            let has_read_enough = match empty_passes.iter().all(|&passes| passes >= MAX_EMPTY_PASSES) {
                true => !has_entries || empty_units >= EMPTY_UNIT_LIMITS.0,
                false => empty_units >= EMPTY_UNIT_LIMITS.1,
            };
            if has_read_enough && !self.is_single_pass {
                break;
            }
        }
        let names = dataset.names();
        Err(match self.context.split {
            split if split.is_validation() && (self.counts.seen() == seen_before || self.counts.kept() > 0) => {
                Error::NoGames { names, purpose: "validation" }
            }
            _ if self.counts.seen() == seen_before => Error::NoGames { names, purpose: "training" },
            _ => Error::AllFiltered { names, counts: Box::new(self.counts) },
        })
    }

    fn read_round(&mut self, pool: &ThreadPool) -> Result<ShuffleBuffer, Error> {
        let TaskContext { dataset, seed, rules, .. } = &*self.context;
        let start = Arc::new(self.state.clone());
        let (tasks, plan_error) = match self.state.plan(dataset, &mut self.finders, *seed, self.is_single_pass) {
            Ok(tasks) => (tasks, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        // Every task starts from the same filter state.
        let submit_task = |(task, slices): (usize, &Vec<Slice>)| {
            let sharding = self.sharding.as_ref();
            sharding.is_none_or(|sharding| sharding.is_local_task(start.number, task)).then(|| {
                let (context, filter_state) = (self.context.clone(), start.filter_state.clone());
                let (slices, free_parts) = (slices.clone(), self.free_parts.clone());
                pool.run(Priority::Decode, move || {
                    context.run_task(&slices, filter_state, free_parts.try_recv().unwrap_or_default())
                })
            })
        };
        let pending: Vec<_> = tasks.iter().enumerate().filter_map(submit_task).collect();
        let outputs = pending.into_iter().map(|task| task.wait()?);
        let mut parts = Vec::new();
        let local_results = plan_error.map(Err).into_iter().chain(outputs).map(|output| {
            let (kept_entries, summary) = output?;
            parts.push(kept_entries);
            Ok(summary)
        });
        let summaries = match &self.sharding {
            Some(sharding) => sharding.gather_summaries(start.number, tasks.len(), local_results)?,
            None => local_results.collect::<Result<Vec<_>, Error>>()?,
        };
        let mut layouts = Vec::new();
        for (slices, summary) in tasks.iter().zip(summaries) {
            for (slice, end) in slices.iter().zip(summary.ends) {
                self.state.finish_slice(slice, end);
            }
            self.state.filter_state.merge_task(&start.filter_state, summary.filter_state);
            self.counts += summary.counts;
            layouts.push(PartLayout::new(slices.iter().map(|slice| slice.file as u32).zip(summary.kept_counts)));
        }
        let order = self.free_orders.try_recv().unwrap_or_default();
        let passes = start.count_passes(dataset).into_iter().zip(self.state.count_passes(dataset));
        let shuffle_buffer = ShuffleBuffer {
            passes: passes.map(|(before, after)| before..after).collect(),
            start,
            counts: self.counts,
            decoded_count: 0,
            earlier_decoded_count: 0,
            parts,
            layouts,
            received_file_indices: Vec::new(),
            received: Vec::new(),
            order,
            buffer_pool: self.buffer_pool.clone(),
        };
        let units_read = shuffle_buffer.start.get_units_to_read(dataset);
        self.state.finish_round(units_read, shuffle_buffer.count_kept(), rules.buffer_scale);
        Ok(shuffle_buffer)
    }
}
