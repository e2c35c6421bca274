//! The validation positions of a stage, in memory.

use std::collections::HashSet;

use nnue_data::{Dataset, Entry, Filters, Loader, LoaderOptions, Split};
use nnue_ranks::Ranks;

use super::reading::{Interruptible, SEED, StopCheck, drain_loader};
use crate::Error;
use crate::stage_plan::StagePlan;

/// The search for held-out positions in the training games reads this many of their entries:
/// all of a small data set, and enough of a large one to find the positions that are common.
const MAX_SEARCHED_ENTRIES: u64 = 1 << 25;
const SEARCH_BATCH_SIZE: usize = 1 << 16;

/// This rank's entries of one batch.
pub(super) type CachedBatch = Vec<CachedEntry>;

pub(super) struct CachedEntry {
    pub(super) entry: Entry,
    pub(super) file_index: u32,
    /// Its index in the whole batch of all ranks.
    pub(super) slot: u32,
}

pub(super) struct PositionCache {
    pub(super) batches: Vec<CachedBatch>,
    /// The entries of all ranks that are cached, and that were left out since training games have them.
    pub(super) position_count: u64,
    pub(super) overlap_count: u64,
}

impl PositionCache {
    pub(super) fn read(plan: &StagePlan, should_stop: &StopCheck<'_>) -> Result<Interruptible<Self>, Error> {
        let mut batches: Vec<CachedBatch> = Vec::new();
        let copy_entries = |entries: &[Entry], file_indices: &[u32], batch: &mut Vec<(Entry, u32)>| {
            batch.clear();
            batch.extend(entries.iter().copied().zip(file_indices.iter().copied()));
        };
        let completion = plan.read_validation_batches(copy_entries, should_stop, |_, entries| {
            let slots = plan.get_shard().map(|slot| slot as u32).zip(entries.iter());
            batches.push(slots.map(|(slot, &(entry, file_index))| CachedEntry { entry, file_index, slot }).collect());
            Ok(())
        })?;
        if let Err(stop_reason) = completion {
            return Ok(Err(stop_reason));
        }
        let count_entries = |batches: &[CachedBatch]| batches.iter().map(Vec::len).sum::<usize>() as f64;
        let read_count = count_entries(&batches);
        if let (split @ Split::Training(_), _) = plan.get_splits() {
            let hashes = batches.iter().flatten().map(|cached| cached.entry.compute_position_hash());
            let (held_out, options) = (gather_hashes(&plan.ranks, hashes)?, plan.create_loader_options(split, SEED));
            let trained = match find_trained_positions(&plan.ranks, &plan.data, options, held_out, should_stop)? {
                Ok(hashes) => hashes,
                Err(stop_reason) => return Ok(Err(stop_reason)),
            };
            for batch in &mut batches {
                batch.retain(|cached| !trained.contains(&cached.entry.compute_position_hash()));
            }
        }
        let [read_count, position_count] = plan.ranks.total([read_count, count_entries(&batches)])?;
        Ok(Ok(Self {
            batches,
            position_count: position_count as u64,
            overlap_count: (read_count - position_count) as u64,
        }))
    }
}

/// Those of the position hashes `held_out` that the games of `options.split` reach too, as in a shared opening.
pub(crate) fn find_trained_positions(
    ranks: &Ranks,
    data: &Dataset,
    options: LoaderOptions,
    held_out: HashSet<u64>,
    should_stop: &StopCheck<'_>,
) -> Result<Interruptible<HashSet<u64>>, Error> {
    let find_held_out = move |entries: &[Entry], matches: &mut Vec<u64>| {
        matches.clear();
        matches.extend(entries.iter().map(Entry::compute_position_hash).filter(|hash| held_out.contains(hash)));
    };
    let options = LoaderOptions { batch_size: SEARCH_BATCH_SIZE, filters: Filters::NONE, ..options };
    let unfiltered = data.without_file_filters();
    let loader = Loader::start_single_pass(ranks, &unfiltered, &options, None, find_held_out)?;
    let (max_batch_count, mut trained) = (MAX_SEARCHED_ENTRIES / SEARCH_BATCH_SIZE as u64, HashSet::new());
    let completion = drain_loader(ranks, loader, max_batch_count, should_stop, |_, matches| {
        trained.extend(matches.iter().copied());
        Ok(())
    })?;
    match completion {
        Ok(()) => gather_hashes(ranks, trained.into_iter()).map(Ok),
        Err(stop_reason) => Ok(Err(stop_reason)),
    }
}

/// The union of all ranks' `hashes`.
fn gather_hashes(ranks: &Ranks, hashes: impl Iterator<Item = u64>) -> Result<HashSet<u64>, Error> {
    let messages = ranks.all_gather(&hashes.flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
    let all_bytes = messages.iter().flat_map(|message| message.as_chunks().0);
    Ok(all_bytes.map(|&bytes| u64::from_le_bytes(bytes)).collect())
}
