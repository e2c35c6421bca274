//! One stream, read by several ranks.
//!
//! All ranks plan the same round, and take its tasks round-robin. They exchange the numbers of kept
//! entries, so that all compute the same permutation, and then send each entry to the rank whose shard
//! of a batch contains it. So the batches do not depend on the number of ranks.

use std::error::Error as _;
use std::iter;

use nnue_ranks::Ranks;

use super::packed;
use super::shuffle_buffer::ShuffleBuffer;
use super::task::TaskSummary;
use crate::Error;

pub(super) struct Sharding {
    ranks: Ranks,
    batch_size: usize,
    /// Entries of the next shuffle buffer that were used before the loader started.
    skipped_count: usize,
    /// Entries of an unfinished batch in the shuffle buffers so far.
    filled_count: usize,
}

impl Sharding {
    pub(super) fn new(ranks: Ranks, batch_size: usize, skipped_count: usize) -> Self {
        Self { ranks, batch_size, skipped_count, filled_count: 0 }
    }

    /// The rotation continues across rounds, since a round may have fewer tasks than there are ranks.
    fn get_decoder_rank(&self, round: u64, task: usize) -> usize {
        (round.wrapping_add(task as u64) % self.ranks.world_size() as u64) as usize
    }

    pub(super) fn is_local_task(&self, round: u64, task: usize) -> bool {
        self.get_decoder_rank(round, task) == self.ranks.rank()
    }

    /// Gathers the summaries of all tasks. If any failed, every rank returns the first error.
    pub(super) fn gather_summaries(
        &self,
        round: u64,
        tasks: usize,
        local_results: impl Iterator<Item = Result<TaskSummary, Error>>,
    ) -> Result<Vec<TaskSummary>, Error> {
        let (mut results, mut failure) = (Vec::new(), None);
        for result in local_results {
            results.push(result.map_err(|error| format_error_chain(failure.insert(error))));
            if failure.is_some() {
                break;
            }
        }
        let message = serde_json::to_vec(&results).expect("a summary is plain numbers");
        let messages = self.ranks.all_gather(&message)?;
        if tasks == 0 {
            return Err(failure.unwrap_or(Error::Stopped));
        }
        let parse = |message: &Vec<u8>| {
            let results: Vec<Result<TaskSummary, String>> = serde_json::from_slice(message).unwrap_or_default();
            results.into_iter()
        };
        let mut by_rank: Vec<_> = messages.iter().map(parse).collect();
        let mut summaries = Vec::new();
        for task in 0..tasks {
            match by_rank[self.get_decoder_rank(round, task)].next() {
                Some(Ok(summary)) => summaries.push(summary),
                Some(Err(text)) if !self.is_local_task(round, task) => {
                    return Err(Error::RemoteRank(text));
                }
                Some(Err(_)) => return Err(failure.unwrap_or(Error::Stopped)),
                None => return Err(Error::RemoteRank("the ranks read different data".into())),
            }
        }
        // A rank that could not plan the round has failed even if it had no task.
        match by_rank.into_iter().flatten().find_map(Result::err) {
            Some(text) => Err(Error::RemoteRank(text)),
            None => Ok(summaries),
        }
    }

    /// Exchanges the entries of a shuffled buffer, so that it holds those of this rank's shard.
    pub(super) fn redistribute(&mut self, shuffle_buffer: &mut ShuffleBuffer) -> Result<(), Error> {
        let (count, local_rank) = (self.ranks.world_size(), self.ranks.rank());
        let tasks = shuffle_buffer.parts.len().saturating_add(1) * count;
        let decoder_ranks: Vec<_> =
            (0..tasks).map(|task| (self.get_decoder_rank(shuffle_buffer.start.number, task), task / count)).collect();
        let decoded: usize = shuffle_buffer.parts.iter().map(Vec::len).sum();
        let capacity = (decoded / count + decoded / 64) * packed::BYTES;
        let mut messages: Vec<_> = (0..count).map(|_| Vec::with_capacity(capacity)).collect();
        let (mut file_indices, mut outgoing) = (vec![Vec::new(); count], Vec::new());

        let skipped_count = std::mem::take(&mut self.skipped_count).min(shuffle_buffer.len());
        let mut rest = &mut shuffle_buffer.order[skipped_count..];
        for target_rank in (0..count).cycle() {
            let shard = self.ranks.get_shard(target_rank, self.batch_size);
            if rest.is_empty() {
                break;
            } else if !shard.contains(&self.filled_count) {
                continue;
            }
            let run = rest.split_off_mut(..rest.len().min(shard.end - self.filled_count));
            let run = run.unwrap_or_default();
            self.filled_count = (self.filled_count + run.len()) % self.batch_size;
            outgoing.clear();
            for entry_index in run {
                let (decoder_rank, part) = decoder_ranks[entry_index.0 as usize];
                if decoder_rank == local_rank {
                    outgoing.push(shuffle_buffer.parts[part][entry_index.1 as usize]);
                }
                if target_rank == local_rank {
                    let file_index = shuffle_buffer.layouts[entry_index.0 as usize].get_file_index(entry_index.1);
                    *entry_index = (decoder_rank as u32, file_indices[decoder_rank].len() as u32);
                    file_indices[decoder_rank].push(file_index);
                }
            }
            for entry in &outgoing {
                packed::write(entry, &mut messages[target_rank]);
            }
        }
        shuffle_buffer.received_file_indices = file_indices;
        shuffle_buffer.received = self.ranks.all_to_all(messages)?;
        Ok(())
    }
}

fn format_error_chain(error: &Error) -> String {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
