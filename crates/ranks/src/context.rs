//! Rank placement: the host and cores that a rank shares with others.

use std::num::NonZeroUsize;
use std::{fs, thread};

use crate::{RankExitedError, Ranks};

/// One rank's process group and host resources.
pub struct RankContext {
    /// The rank's process group.
    pub ranks: Ranks,
    /// Its index among the ranks on this host, and their count.
    pub local_rank_and_size: (usize, usize),
    /// The number of cores available to this rank.
    pub cores: NonZeroUsize,
    /// The number of ranks in its process: 1, or the world size.
    pub ranks_in_process: usize,
}

impl RankContext {
    /// Finds the ranks that share `host`, and divides the cores among those with the same CPU affinity.
    /// All ranks must call it.
    ///
    /// # Errors
    ///
    /// If another rank has exited.
    pub fn create(ranks: Ranks, host: &str, ranks_in_process: usize) -> Result<Self, RankExitedError> {
        // A launcher may bind each rank to cores of its own, or set no affinity.
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed"));
        let affinity_key = format!("{host} {}", allowed.unwrap_or_default());
        let find_local_rank = |key: &str| -> Result<(usize, usize), RankExitedError> {
            let all = ranks.all_gather(key.as_bytes())?;
            let count_equal = |all: &[Vec<u8>]| all.iter().filter(|other| *other == key.as_bytes()).count();
            Ok((count_equal(&all[..ranks.rank()]), count_equal(&all)))
        };
        let available = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(Self {
            local_rank_and_size: find_local_rank(host)?,
            cores: NonZeroUsize::new(available / find_local_rank(&affinity_key)?.1).unwrap_or(NonZeroUsize::MIN),
            ranks_in_process,
            ranks,
        })
    }
}
