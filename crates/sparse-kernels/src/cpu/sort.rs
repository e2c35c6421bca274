//! A stable, parallel counting sort.

use rayon::prelude::*;

/// The minimum number of items in a task that takes a few instructions for each.
pub(super) const MIN_TASK_ITEMS: usize = 2048;

/// The index of each item after a stable sort by `keys`, which are below `limit`.
pub(super) fn rank_by_keys(keys: &[u16], limit: usize, ranks: &mut Vec<u32>) {
    // Each chunk adds `limit` counts to the serial scan.
    let chunk_len = keys.len().div_ceil(rayon::current_num_threads()).max(MIN_TASK_ITEMS).max(2 * limit);
    let count_keys = |keys: &[u16]| {
        let mut counts = vec![0_u32; limit];
        keys.iter().for_each(|&key| counts[usize::from(key)] += 1);
        counts
    };
    let mut next_ranks: Vec<_> = keys.par_chunks(chunk_len).map(count_keys).collect();
    let mut total = 0;
    for key in 0..limit {
        for next_ranks in &mut next_ranks {
            total += std::mem::replace(&mut next_ranks[key], total);
        }
    }
    ranks.resize(keys.len(), 0);
    let chunks = (keys.par_chunks(chunk_len), ranks.par_chunks_mut(chunk_len), next_ranks).into_par_iter();
    chunks.for_each(|(keys, ranks, mut next_ranks)| {
        for (&key, rank) in keys.iter().zip(ranks) {
            *rank = next_ranks[usize::from(key)];
            next_ranks[usize::from(key)] += 1;
        }
    });
}

pub(super) fn invert_permutation(permutation: &[u32], inverse: &mut Vec<u32>) {
    inverse.resize(permutation.len(), 0);
    for (item, &index) in (0..).zip(permutation) {
        inverse[index as usize] = item;
    }
}

/// The items `0..keys.len()`, stably sorted by their keys, which are below `limit`.
pub(super) fn sort_by_keys(keys: &[u16], limit: usize, order: &mut Vec<u32>) {
    let mut ranks = Vec::new();
    rank_by_keys(keys, limit, &mut ranks);
    invert_permutation(&ranks, order);
}
