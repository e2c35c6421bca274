//! The settings of a loader.

use std::num::NonZeroUsize;
use std::thread;

use super::split::Split;
use crate::Filters;

/// How a [`Loader`](crate::Loader) chooses and groups entries.
#[derive(Clone, Debug)]
pub struct LoaderOptions {
    /// Entries in each batch.
    pub batch_size: usize,
    /// Decides the order, and what the random filters keep.
    pub seed: u64,
    /// Which entries to drop.
    pub filters: Filters,
    /// Which games to read.
    pub split: Split,
    /// Threads that decode data and build batches. It has no effect on the batches.
    pub threads: NonZeroUsize,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            batch_size: 16384,
            seed: 0,
            filters: Filters::default(),
            split: Split::All,
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
        }
    }
}
