//! Histograms over all positions of a data set.

use nnue_features::Position;
use rayon::prelude::*;

use super::Dataset;
use crate::Error;

impl Dataset {
    /// Counts every entry, unfiltered, by the key of its position, on rayon's threads.
    ///
    /// # Errors
    ///
    /// If a file cannot be read.
    ///
    /// # Panics
    ///
    /// If `get_key` returns `key_count` or more.
    pub fn count_by_key(
        &self,
        key_count: usize,
        get_key: impl Fn(&Position) -> usize + Sync,
    ) -> Result<Vec<u64>, Error> {
        let task_counts = self.tasks().par_bridge().map_init(Vec::new, |buffer, task| {
            let mut counts = vec![0; key_count];
            task?.visit_entries(buffer, |entries| {
                entries.iter().for_each(|entry| counts[get_key(&entry.position)] += 1)
            })?;
            Ok(counts)
        });
        task_counts.try_reduce(
            || vec![0; key_count],
            |left, right| Ok(left.into_iter().zip(right).map(|(left, right)| left + right).collect()),
        )
    }
}
