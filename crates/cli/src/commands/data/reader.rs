//! Passes over the filtered inputs of a command that rewrites data.

use std::fmt;

use anyhow::Result;
use nnue_data::{Dataset, Entry, FilterCounts, Filters, ReadAhead};

use crate::fens::print_data_warnings;
use crate::progress::Progress;
use crate::stop;

/// A callback that receives a chunk of entries.
pub(super) type EntrySink<'a> = &'a mut dyn FnMut(&[Entry]) -> Result<()>;

/// The error with which a sink ends a pass early, because the outputs are full.
#[derive(Debug)]
pub(super) struct LimitReached;

impl fmt::Display for LimitReached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the output has reached --limit")
    }
}

impl std::error::Error for LimitReached {}

impl LimitReached {
    pub(super) fn check(is_full: bool) -> Result<()> {
        if is_full { Err(Self.into()) } else { Ok(()) }
    }

    /// Treats this error as success.
    pub(super) fn ignore(result: Result<()>) -> Result<()> {
        result.or_else(|error| if error.is::<Self>() { Ok(()) } else { Err(error) })
    }
}

#[derive(Clone, Copy)]
pub(super) enum GameOrder {
    Concatenated,
    Interleaved,
}

/// Reads the inputs and applies the filters. Every pass gives the same entries.
pub(super) struct FilteredReader {
    dataset: Dataset,
    filters: Option<Filters>,
    seed: u64,
    read_ahead: ReadAhead,
    /// Those of the last complete pass.
    counts: Option<FilterCounts>,
}

impl FilteredReader {
    pub(super) fn new(dataset: Dataset, filters: Option<Filters>, seed: u64) -> Self {
        Self { dataset, filters, seed, read_ahead: ReadAhead::default(), counts: None }
    }

    /// Keeps [`Self::read_into`] within a quarter of `memory_bytes`, and returns the bytes that it leaves.
    pub(super) fn limit_memory(&mut self, memory_bytes: usize) -> usize {
        let (read_ahead, used_bytes) = ReadAhead::within(&self.dataset, memory_bytes / 4);
        self.read_ahead = read_ahead;
        memory_bytes - used_bytes
    }

    pub(super) fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// `None` without filters, and before a pass has read all inputs.
    pub(super) fn counts(&self) -> Option<FilterCounts> {
        self.counts.filter(|_| self.filters.is_some() || self.dataset.has_file_filters())
    }

    pub(super) fn read_into(&mut self, sink: EntrySink<'_>) -> Result<()> {
        self.read_in_order(GameOrder::Concatenated, sink)
    }

    /// Makes one pass, which `sink` may end with [`LimitReached`].
    pub(super) fn read_in_order(&mut self, order: GameOrder, sink: EntrySink<'_>) -> Result<()> {
        let (dataset, filters) = (&self.dataset, self.filters.as_ref());
        let progress = Progress::new("reading", "bytes", dataset.has_known_size().then(|| dataset.size()));
        let consume = |entries: &[Entry], bytes| {
            stop::check()?;
            sink(entries).map(|()| progress.advance(bytes))
        };
        let counts = match order {
            GameOrder::Concatenated => dataset.read_weighted_with(filters, self.seed, self.read_ahead, consume),
            GameOrder::Interleaved => dataset.read_interleaved(filters, self.seed, consume),
        };
        drop(progress);
        LimitReached::ignore(counts.map(|counts| self.counts = Some(counts)))?;
        print_data_warnings(dataset);
        Ok(())
    }
}
