//! One pass over a data set, in file order.

use std::collections::VecDeque;
use std::{mem, thread};

use rand::{RngExt, SeedableRng};

use super::{Dataset, InputFile, ReadAhead, Task};
use crate::filter::FileFilters;
use crate::sink::Collector;
use crate::{Entry, Error, FilterCounts, Filters, Rng, mix_seed};

/// The entries that are decoded at a time without read-ahead.
const RUN_LEN: usize = 1 << 14;

/// The entries of one task, with its filter counts and input size.
struct TaskOutput {
    entries: Vec<Entry>,
    counts: FilterCounts,
    stored_bytes: u64,
}

impl Dataset {
    /// Every entry in order, decoded on the calling thread. Stop at the first error.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, Error>> {
        self.tasks().flat_map(|task| {
            let decoded = task.and_then(|task| task.decode_entries(Vec::new()));
            let (entries, error) = match decoded {
                Ok(entries) => (entries, None),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            entries.into_iter().map(Ok).chain(error)
        })
    }

    /// Decodes and filters on as many threads as rayon has, and gives the entries to `consume` in
    /// order, one task at a time, with their stored size in bytes.
    ///
    /// Unless `filters` or a file [has filters](Dataset::has_file_filters), it keeps even entries that have no
    /// score, and counts nothing. `seed` decides what the random filters keep.
    ///
    /// # Errors
    ///
    /// If `filters` is invalid, a file cannot be read, or `consume` fails.
    pub fn read_all<E: From<Error>>(
        &self,
        filters: Option<&Filters>,
        seed: u64,
        consume: impl FnMut(&[Entry], u64) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        self.read_fractions(|_| 1.0, filters, seed, ReadAhead::default(), consume)
    }

    /// [`Dataset::read_all`], but of a file with a weight below 1 only that fraction of the games,
    /// chosen by `seed`. A weight above 1 is an error. With shares, it keeps as many games as they allow.
    ///
    /// # Errors
    ///
    /// As [`Dataset::read_all`], or [`Error::Option`] for a weight above 1.
    pub fn read_weighted<E: From<Error>>(
        &self,
        filters: Option<&Filters>,
        seed: u64,
        consume: impl FnMut(&[Entry], u64) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        self.read_weighted_with(filters, seed, ReadAhead::default(), consume)
    }

    /// [`Dataset::read_weighted`] with a limit on the tasks in memory, which does not change the entries.
    ///
    /// # Errors
    ///
    /// As [`Dataset::read_weighted`].
    pub fn read_weighted_with<E: From<Error>>(
        &self,
        filters: Option<&Filters>,
        seed: u64,
        read_ahead: ReadAhead,
        consume: impl FnMut(&[Entry], u64) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        self.resolve_fractions(filters)?.read_fractions(|source| source.weight, filters, seed, read_ahead, consume)
    }

    /// The same files, with the fraction of its games that one pass keeps as each one's weight.
    pub(super) fn resolve_fractions(&self, filters: Option<&Filters>) -> Result<Self, Error> {
        if self.has_shares() {
            let dataset = self.resolve_shares(filters.unwrap_or(&Filters::NONE))?;
            let max_weight = dataset.sources().iter().map(|source| source.weight).fold(0.0, f64::max);
            return Ok(dataset.with_weights(dataset.sources().iter().map(|source| source.weight / max_weight)));
        }
        match self.sources().iter().find(|source| source.weight > 1.0) {
            Some(source) => Err(Error::Option {
                option: format!("the weight of {}", source.name),
                actual: source.weight,
                expected: "at most 1, the fraction of its games to keep; to repeat a file, name it again",
            }),
            None => Ok(self.clone()),
        }
    }

    fn read_fractions<E: From<Error>>(
        &self,
        get_fraction: fn(&InputFile) -> f64,
        filters: Option<&Filters>,
        seed: u64,
        read_ahead: ReadAhead,
        mut consume: impl FnMut(&[Entry], u64) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        let rules = self.compile_optional_filters(filters)?;
        let mut tasks = (0..self.sources().len()).flat_map(|file| self.file_tasks(file, rules.as_ref()));
        if read_ahead.task_count == 0 {
            let mut counts = FilterCounts::default();
            for task in tasks {
                let task = task?;
                counts += stream_task(&task, get_fraction(task.source), rules.as_ref(), seed, &mut consume)?;
            }
            return Ok(counts);
        }
        let run_task = |task: Result<Task<'_>, Error>, reused_buffer| {
            let task = task?;
            let mut decoded = TaskOutput {
                entries: task.decode_entries(reused_buffer)?,
                counts: FilterCounts::default(),
                stored_bytes: task.stored_bytes(),
            };
            GameSampler::new(&task, get_fraction(task.source), seed).retain_sampled(&mut decoded.entries);
            if let Some(rules) = &rules {
                let mut pipeline = task.start_pipeline(rules, seed);
                pipeline.retain_kept(&mut decoded.entries);
                decoded.counts = pipeline.counts;
            }
            Ok::<_, Error>(decoded)
        };
        // Spawning a thread per task is cheap, and leaves the rayon pool free for `consume`.
        thread::scope(|scope| {
            let mut running = VecDeque::new();
            let (mut counts, mut reused_buffer, run_task) = (FilterCounts::default(), Vec::new(), &run_task);
            let mut finished: Option<TaskOutput> = None;
            loop {
                for task in tasks.by_ref().take(read_ahead.task_count - running.len()) {
                    let reused_buffer = mem::take(&mut reused_buffer);
                    running.push_back(scope.spawn(move || run_task(task, reused_buffer)));
                }
                if let Some(decoded) = finished {
                    consume(&decoded.entries, decoded.stored_bytes)?;
                    counts += decoded.counts;
                    reused_buffer = decoded.entries;
                }
                let Some(oldest) = running.pop_front() else {
                    return Ok(counts);
                };
                finished = Some(oldest.join().map_err(|_| Error::Stopped)??);
            }
        })
    }
}

/// Gives the entries of `task` to `consume` in short runs, which are decoded on the calling thread.
fn stream_task<E: From<Error>>(
    task: &Task<'_>,
    fraction: f64,
    rules: Option<&FileFilters>,
    seed: u64,
    consume: &mut impl FnMut(&[Entry], u64) -> Result<(), E>,
) -> Result<FilterCounts, E> {
    let mut sampler = GameSampler::new(task, fraction, seed);
    let mut pipeline = rules.map(|rules| task.start_pipeline(rules, seed));
    let (mut buffer, mut collector) = (Vec::new(), Collector::with_min_count(RUN_LEN));
    let (mut unreported_bytes, mut pending) = (task.stored_bytes(), Vec::new());
    let mut filter_and_consume = |mut run: Vec<Entry>| {
        if let Some(pipeline) = &mut pipeline {
            pipeline.retain_kept(&mut run);
        }
        consume(&run, mem::take(&mut unreported_bytes))
    };
    for chunk in &task.chunks {
        let mut next_offset = Some(chunk.payload.start);
        while let Some(offset) = next_offset {
            let end = task.source.decode(chunk, offset, &mut buffer, &mut collector)?;
            next_offset = (end < chunk.payload.end).then_some(end);
            sampler.retain_sampled(&mut collector.entries);
            pending.append(&mut collector.entries);
            // Runs of exactly this length give the filters the same blocks as a whole task does.
            while pending.len() >= RUN_LEN {
                filter_and_consume(pending.drain(..RUN_LEN).collect())?;
            }
        }
    }
    filter_and_consume(pending)?;
    Ok(pipeline.map(|pipeline| pipeline.counts).unwrap_or_default())
}

/// Keeps each game of a task with the probability `fraction`. Without plies, each entry counts as a game.
struct GameSampler {
    fraction: f64,
    has_plies: bool,
    rng: Rng,
    previous_entry: Option<Entry>,
    is_kept: bool,
}

impl GameSampler {
    fn new(task: &Task<'_>, fraction: f64, seed: u64) -> Self {
        let rng = Rng::seed_from_u64(mix_seed(&[seed, task.file as u64, task.chunks[0].start, 1]));
        Self { fraction, has_plies: task.source.has_plies, rng, previous_entry: None, is_kept: false }
    }

    /// Takes the task's next entries.
    fn retain_sampled(&mut self, entries: &mut Vec<Entry>) {
        if self.fraction >= 1.0 {
            return;
        }
        entries.retain(|entry| {
            let previous_entry = self.previous_entry.replace(*entry).filter(|_| self.has_plies);
            if !previous_entry.is_some_and(|previous_entry| entry.may_follow(&previous_entry)) {
                self.is_kept = self.rng.random_bool(self.fraction);
            }
            self.is_kept
        });
    }
}
