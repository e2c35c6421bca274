//! How many decoded tasks a pass over a data set holds in memory.

use super::{Dataset, MIN_TASK_UNITS};
use crate::{Entry, Format};

/// More concurrent tasks would outpace the consumer.
const MAX_TASK_COUNT: usize = 16;
/// The task that the consumer has, and its own copy or that of the filters.
const CONSUMER_TASK_COUNT: usize = 2;
/// A binpack task is at least a chunk, which takes a mebibyte.
const BINPACK_TASK_UNITS: u64 = 1 << 20;
/// An entry takes about 2.5 units in most data.
const MIN_UNITS_PER_ENTRY: u64 = 2;

/// The tasks that other threads decode while the consumer of a pass works. The default is one for each of
/// rayon's threads.
#[derive(Clone, Copy, Debug)]
pub struct ReadAhead {
    /// With 0, the consumer's thread decodes a few thousand entries at a time.
    pub(super) task_count: usize,
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self { task_count: rayon::current_num_threads().min(MAX_TASK_COUNT) }
    }
}

impl ReadAhead {
    /// As much of the default as fits in `max_bytes` for the files of `dataset`, and about the bytes that it takes.
    pub fn within(dataset: &Dataset, max_bytes: usize) -> (Self, usize) {
        let estimate_task_bytes = |format: Format| {
            let units = if format == Format::Binpack { BINPACK_TASK_UNITS } else { MIN_TASK_UNITS };
            (units * format.bytes_per_unit()) as usize + (units / MIN_UNITS_PER_ENTRY) as usize * size_of::<Entry>()
        };
        let task_bytes = dataset.sources().iter().map(|source| estimate_task_bytes(source.format)).max().unwrap_or(1);
        match (max_bytes / task_bytes).saturating_sub(CONSUMER_TASK_COUNT).min(Self::default().task_count) {
            0 => (Self { task_count: 0 }, 0),
            task_count => (Self { task_count }, (task_count + CONSUMER_TASK_COUNT) * task_bytes),
        }
    }
}
