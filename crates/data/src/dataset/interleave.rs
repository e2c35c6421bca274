//! One pass over all files of a data set at once, a whole game at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rand::{RngExt, SeedableRng};

use super::{Dataset, InputFile, Task};
use crate::filter::{FileFilters, FilterPipeline};
use crate::sink::Collector;
use crate::{Entry, Error, FilterCounts, Filters, GameGrouper, Rng, mix_seed};

/// The entries that are decoded at a time from each file.
const RUN_LEN: usize = 1 << 13;
/// The entries that the consumer gets at a time.
const OUTPUT_LEN: usize = 1 << 17;

impl Dataset {
    /// As [`Dataset::read_weighted`], but the games of all files are merged, so that every part of the output has
    /// them in the same proportions. The games of one file keep their order.
    ///
    /// # Errors
    ///
    /// As [`Dataset::read_weighted`].
    pub fn read_interleaved<E: From<Error>>(
        &self,
        filters: Option<&Filters>,
        seed: u64,
        mut consume: impl FnMut(&[Entry], u64) -> Result<(), E>,
    ) -> Result<FilterCounts, E> {
        let (dataset, rules) = (self.resolve_fractions(filters)?, self.compile_optional_filters(filters)?);
        let mut readers: Vec<_> =
            (0..dataset.sources().len()).map(|file| GameReader::new(&dataset, file, rules.as_ref(), seed)).collect();
        let mut queue = BinaryHeap::new();
        for (file, reader) in readers.iter_mut().enumerate() {
            queue.extend(reader.peek_key()?.map(|key| Reverse((key, file))));
        }
        let (mut entries, mut reported_bytes) = (Vec::new(), 0);
        while let Some(Reverse((_, file))) = queue.pop() {
            readers[file].pop_game(&mut entries);
            queue.extend(readers[file].peek_key()?.map(|key| Reverse((key, file))));
            if entries.len() >= OUTPUT_LEN || queue.is_empty() {
                let read_bytes: u64 = readers.iter().map(GameReader::get_stored_bytes).sum();
                consume(&entries, read_bytes - reported_bytes)?;
                entries.clear();
                reported_bytes = read_bytes;
            }
        }
        let mut counts = FilterCounts::default();
        readers.iter().for_each(|reader| counts += reader.counts);
        Ok(counts)
    }
}

/// The games of one file, each with a key that grows with its offset as a fraction of the file.
struct GameReader<'a> {
    source: &'a InputFile,
    rules: Option<&'a FileFilters>,
    seed: u64,
    rng: Rng,
    tasks: Box<dyn Iterator<Item = Result<Task<'a>, Error>> + 'a>,
    /// The current task, without its finished chunks, and its filters.
    current: Option<(Task<'a>, Option<FilterPipeline<'a>>)>,
    /// The offset of the next chain.
    offset: u64,
    counts: FilterCounts,
    grouper: GameGrouper,
    /// The decoded games: their entries, and the key and length of each.
    entries: VecDeque<Entry>,
    games: VecDeque<(u64, usize)>,
}

impl<'a> GameReader<'a> {
    fn new(dataset: &'a Dataset, file: usize, rules: Option<&'a FileFilters>, seed: u64) -> Self {
        let source = &dataset.sources()[file];
        Self {
            source,
            rules,
            seed,
            rng: Rng::seed_from_u64(mix_seed(&[seed, file as u64])),
            tasks: Box::new(dataset.file_tasks(file, rules).fuse()),
            current: None,
            offset: 0,
            counts: FilterCounts::default(),
            grouper: GameGrouper::new(source.has_plies),
            entries: VecDeque::new(),
            games: VecDeque::new(),
        }
    }

    fn get_progress(&self) -> f64 {
        self.offset as f64 / self.source.decompressed_size as f64
    }

    fn get_stored_bytes(&self) -> u64 {
        (self.get_progress().min(1.0) * self.source.size as f64) as u64
    }

    /// The key of the next game, or `None` at the end of the file.
    fn peek_key(&mut self) -> Result<Option<u64>, Error> {
        while self.games.is_empty() {
            let start = self.get_progress();
            let run = self.decode_run()?;
            let mut lengths = Vec::new();
            let mut sample_game = |game: &[Entry]| {
                if self.rng.random_bool(self.source.weight) {
                    self.entries.extend(game);
                    lengths.push(game.len());
                }
            };
            match &run {
                Some(entries) => self.grouper.add(entries, &mut sample_game),
                None => self.grouper.flush(&mut sample_game),
            }
            // The games are spread over the run's range, each at a random point of its own interval.
            let interval = (self.get_progress() - start) / lengths.len() as f64;
            for (index, length) in lengths.into_iter().enumerate() {
                let key = start + interval * (index as f64 + self.rng.random::<f64>());
                // Nonnegative floats are ordered as their bits are.
                self.games.push_back((key.to_bits(), length));
            }
            if run.is_none() {
                break;
            }
        }
        Ok(self.games.front().map(|&(key, _)| key))
    }

    fn pop_game(&mut self, out: &mut Vec<Entry>) {
        let length = self.games.pop_front().map_or(0, |(_, length)| length);
        out.extend(self.entries.drain(..length));
    }

    /// The next entries that pass the filters, or `None` at the end of the file.
    fn decode_run(&mut self) -> Result<Option<Vec<Entry>>, Error> {
        let (mut task, mut pipeline) = match self.current.take() {
            Some(current) => current,
            None => match self.tasks.next().transpose()? {
                Some(task) => {
                    let pipeline = self.rules.map(|rules| task.start_pipeline(rules, self.seed));
                    (task, pipeline)
                }
                None => return Ok(None),
            },
        };
        let (chunk, mut collector) = (&task.chunks[0], Collector::with_min_count(RUN_LEN));
        self.offset =
            self.source.decode(chunk, self.offset.max(chunk.payload.start), &mut Vec::new(), &mut collector)?;
        if self.offset == chunk.payload.end {
            task.chunks.remove(0);
        }
        let mut entries = collector.entries;
        if let Some(pipeline) = &mut pipeline {
            pipeline.retain_kept(&mut entries);
            self.counts += std::mem::take(&mut pipeline.counts);
        }
        self.current = (!task.chunks.is_empty()).then_some((task, pipeline));
        Ok(Some(entries))
    }
}
