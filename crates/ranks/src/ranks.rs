//! A process group that any rank may leave.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Collective;

/// The last byte of every message. A rank that leaves participates in one more all-to-all, matched with the
/// next call of the others, and after that no rank calls the collective again.
const STATUS_ACTIVE: u8 = 0;
const STATUS_EXITING: u8 = 1;

/// A rank has left the group, which ends the group for all ranks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank}: {}", reason.as_deref().unwrap_or("it has left the run"))]
pub struct RankExitedError {
    /// The lowest rank that gave a reason, or else the lowest that left.
    pub rank: usize,
    /// That rank's error message.
    pub reason: Option<String>,
}

/// One rank's handle on a process group. Every rank makes the same calls in the same order, or leaves.
///
/// Clones are the same rank. Dropping the last one leaves the group, and so waits for the others' next call.
#[derive(Clone)]
pub struct Ranks {
    rank: usize,
    world_size: usize,
    endpoint: Arc<Mutex<Endpoint>>,
}

struct Endpoint(Result<Box<dyn Collective>, RankExitedError>);

impl Endpoint {
    fn collective(&mut self) -> Result<&mut dyn Collective, RankExitedError> {
        match &mut self.0 {
            Ok(collective) => Ok(&mut **collective),
            Err(exit) => Err(exit.clone()),
        }
    }

    fn all_to_all(&mut self, mut messages: Vec<Vec<u8>>, status: u8) -> Result<Vec<Vec<u8>>, RankExitedError> {
        messages.iter_mut().for_each(|message| message.push(status));
        let mut messages = self.collective()?.all_to_all(messages);
        let parse_exit = |(rank, message): (usize, &mut Vec<u8>)| {
            (message.pop() != Some(STATUS_ACTIVE)).then(|| RankExitedError {
                rank,
                reason: (!message.is_empty()).then(|| String::from_utf8_lossy(message).into()),
            })
        };
        let exits = messages.iter_mut().enumerate().filter_map(parse_exit);
        if let Some(exit) = exits.min_by_key(|exit| exit.reason.is_none()) {
            self.0 = Err(exit);
        }
        self.collective().map(|_| messages)
    }

    fn leave(&mut self, reason: &str) -> Option<RankExitedError> {
        let world_size = self.0.as_ref().map_or(0, |collective| collective.get_rank_and_world_size().1);
        self.all_to_all(vec![reason.into(); world_size], STATUS_EXITING).err()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.leave("");
    }
}

impl Ranks {
    /// The ranks that `collective` connects.
    pub fn new(collective: Box<dyn Collective>) -> Self {
        let (rank, world_size) = collective.get_rank_and_world_size();
        Self { rank, world_size, endpoint: Arc::new(Mutex::new(Endpoint(Ok(collective)))) }
    }

    /// This rank's index, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.world_size
    }

    /// This rank's shard of `0..len`.
    pub fn get_local_shard(&self, len: usize) -> Range<usize> {
        self.get_shard(self.rank, len)
    }

    /// The shard of `0..len` that belongs to `rank`. Shards are contiguous, and differ in length by at most 1.
    pub fn get_shard(&self, rank: usize, len: usize) -> Range<usize> {
        rank * len / self.world_size..(rank + 1) * len / self.world_size
    }

    /// Sends one message to each rank, this one included, and returns the one from each.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    ///
    /// # Panics
    ///
    /// If the number of `messages` differs from the number of ranks.
    pub fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, RankExitedError> {
        assert_eq!(messages.len(), self.world_size, "one message for each rank");
        self.lock_endpoint().all_to_all(messages, STATUS_ACTIVE)
    }

    /// Returns each rank's `message`.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    pub fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>, RankExitedError> {
        self.all_to_all(vec![message.to_vec(); self.world_size])
    }

    /// Waits until all ranks have called it.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    pub fn barrier(&self) -> Result<(), RankExitedError> {
        self.all_gather(&[]).map(drop)
    }

    /// The sums of a few `numbers` over the ranks, added in rank order.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    pub fn total<const N: usize>(&self, numbers: [f64; N]) -> Result<[f64; N], RankExitedError> {
        let mut totals = [0.0; N];
        for message in self.all_gather(numbers.map(f64::to_le_bytes).as_flattened())? {
            for (total, &bytes) in totals.iter_mut().zip(message.as_chunks().0) {
                *total += f64::from_le_bytes(bytes);
            }
        }
        Ok(totals)
    }

    /// Replaces each of many values by its sum over the ranks.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    pub fn all_reduce_sum(&self, values: &mut [f32]) -> Result<(), RankExitedError> {
        self.barrier()?;
        self.lock_endpoint().collective()?.all_reduce_sum(values);
        Ok(())
    }

    /// A second group of the same ranks, for another thread. Each group must be left separately.
    ///
    /// # Errors
    ///
    /// If a rank has left the group.
    pub fn duplicate(&self) -> Result<Self, RankExitedError> {
        self.barrier()?;
        Ok(Self::new(self.lock_endpoint().collective()?.duplicate()))
    }

    /// Leaves the group, with a `reason` after an error. The others are notified by their next call, which this one
    /// waits for.
    ///
    /// Returns the exit that ended the group if it had a reason, which may be this rank's.
    pub fn leave(&self, reason: Option<&str>) -> Option<RankExitedError> {
        let exit = self.lock_endpoint().leave(reason.unwrap_or_default());
        exit.filter(|exit| exit.reason.is_some())
    }

    fn lock_endpoint(&self) -> MutexGuard<'_, Endpoint> {
        self.endpoint.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_gets_its_messages_and_the_sums() {
        Ranks::on_threads(3, |ranks| {
            let (rank, second) = (ranks.rank() as u8, ranks.duplicate().unwrap());
            let messages = (0..3).map(|to| vec![rank; to]).collect();
            let expected = [0, 1, 2].map(|from| vec![from; ranks.rank()]);
            assert_eq!(second.all_to_all(messages).unwrap(), expected);
            let mut values = [rank.into(), 0.5];
            ranks.all_reduce_sum(&mut values).unwrap();
            assert_eq!(values, [3.0, 1.5]);
            assert_eq!(ranks.get_local_shard(8), [0..2, 2..5, 5..8][ranks.rank()]);
            assert_eq!(ranks.leave(None), None);
        });
    }

    #[test]
    fn an_exiting_rank_unblocks_every_collective() {
        let results = Ranks::on_threads(4, |ranks| match ranks.rank() {
            0 => ranks.leave(None),
            1 => ranks.all_reduce_sum(&mut [1.0]).and(ranks.barrier()).err(),
            2 => ranks.leave(Some("the disk is full")),
            _ => ranks.duplicate().err(),
        });
        for exit in results {
            assert_eq!(exit.unwrap().to_string(), "rank 2: the disk is full");
        }
        let dropped = Ranks::on_threads(2, |ranks| (ranks.rank() == 0).then(|| ranks.barrier()));
        let (rank, reason) = (1, None);
        assert_eq!(dropped, [Some(Err(RankExitedError { rank, reason })), None]);
    }
}
