//! The search for the order with the most all-zero groups.
//!
//! A move splits each of 64 groups in two, at random, and recombines the parts optimally,
//! which is an assignment problem. That covers swaps and cycles of any length, of single outputs
//! and of pairs. Early moves see only a few samples: they are cheap, and their noise escapes local
//! optima, as in simulated annealing. The last moves use all samples.

mod assignment;

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::zeros::GROUP_LEN;
use crate::{Permutation, ZeroSamples};
use assignment::{BLOCK_LEN, Scores};

type Rng = rand_xoshiro::Xoshiro256PlusPlus;
type Group = [usize; GROUP_LEN];

/// The moves within a block before the groups are partitioned into new blocks.
const MOVES_PER_BLOCK: usize = 8;
/// The number of 64-sample words that the first moves use.
const MIN_WORDS: usize = 32;
/// The maximum number of words per move. It bounds the time, and keeps sums of scores within 32 bits.
const MAX_WORDS: usize = 1 << 13;
/// The number of final rounds, which all use the maximum number of samples.
const FINAL_ROUNDS: usize = 24;
/// The parts of this many words stay in the first-level cache.
const TILE_WORDS: usize = 16;

impl ZeroSamples {
    /// The number of rounds of [`best_order`](Self::best_order).
    pub const ROUNDS: usize = 320;

    /// Searches for the order with the highest [zero-group fraction](Self::zero_group_share), and
    /// calls `on_round_done` after each round. The result depends on the samples alone, which should be
    /// in random order, and not on the CPU or the number of threads.
    pub fn best_order(&self, on_round_done: impl FnMut()) -> Permutation {
        self.search(Level::new(), on_round_done)
    }

    fn search(&self, level: Level, mut on_round_done: impl FnMut()) -> Permutation {
        let mut permutation = Permutation::identity(self.outputs);
        let groups = permutation.order.as_chunks_mut().0;
        let block_len = groups.len().div_ceil(groups.len().div_ceil(BLOCK_LEN));
        let (words, mut rng) = (self.words.len() / self.outputs, Rng::seed_from_u64(0));
        for round in 0..Self::ROUNDS {
            groups.shuffle(&mut rng);
            let (seed, window) = (rng.random::<u64>(), compute_window_len(round, words));
            let blocks = groups.par_chunks_mut(block_len).enumerate();
            blocks.for_each(|(block, groups)| {
                let mut rng = Rng::seed_from_u64(seed ^ block as u64);
                for _ in 0..MOVES_PER_BLOCK {
                    let start = rng.random_range(0..=words - window);
                    dispatch!(level, _simd => self.regroup(groups, start..start + window, &mut rng));
                }
            });
            on_round_done();
        }
        permutation
    }

    /// One move, which never lowers the zero-group fraction on the samples in `words`.
    #[inline(always)]
    fn regroup(&self, groups: &mut [Group], words: Range<usize>, rng: &mut Rng) {
        groups.iter_mut().for_each(|group| group.shuffle(rng));
        let split = if rng.random_ratio(1, 4) { 2 } else { 1 };
        let partners = assignment::solve(&self.compute_scores(groups, split, words), groups.len());
        let old = groups.to_vec();
        for (group, partner) in groups.iter_mut().zip(partners) {
            group[..split].copy_from_slice(&old[partner][..split]);
        }
    }

    /// Counts the samples in which the first `split` outputs of one group, the row, and the other
    /// outputs of another are all zero. The compiler vectorizes this for the caller's SIMD level.
    #[inline(always)]
    fn compute_scores(&self, groups: &[Group], split: usize, words: Range<usize>) -> Scores {
        let mut scores = [[0; BLOCK_LEN]; BLOCK_LEN];
        let (mut fronts, mut backs) = ([[0; BLOCK_LEN]; TILE_WORDS], [[0; BLOCK_LEN]; TILE_WORDS]);
        let words = &self.words[words.start * self.outputs..words.end * self.outputs];
        for tile in words.chunks(TILE_WORDS * self.outputs) {
            let parts = fronts.iter_mut().zip(&mut backs);
            for (words, (fronts, backs)) in tile.chunks_exact(self.outputs).zip(parts) {
                for (group, (front, back)) in groups.iter().zip(fronts.iter_mut().zip(backs)) {
                    let [a, b, c, d] = group.map(|output| words[output]);
                    (*front, *back) = if split == 1 { (a, b & c & d) } else { (a & b, c & d) };
                }
            }
            for (row, scores) in scores.iter_mut().enumerate().take(groups.len()) {
                let mut counts = [0u64; BLOCK_LEN];
                for (fronts, backs) in fronts.iter().zip(&backs).take(tile.len() / self.outputs) {
                    for (count, back) in counts.iter_mut().zip(backs) {
                        *count += u64::from((fronts[row] & back).count_ones());
                    }
                }
                for (score, count) in scores.iter_mut().zip(counts) {
                    *score += count as u32;
                }
            }
        }
        scores
    }
}

/// The number of words that a round's moves use. The noise, `1 / sqrt(words)`, decreases linearly.
fn compute_window_len(round: usize, words: usize) -> usize {
    let max_words = words.min(MAX_WORDS);
    let annealing_rounds = ZeroSamples::ROUNDS - FINAL_ROUNDS;
    let temperature = annealing_rounds.saturating_sub(round) as f64 / annealing_rounds as f64;
    let [first, last] = [MIN_WORDS, max_words.max(1)].map(|words| 1.0 / (words as f64).sqrt());
    let noise = last + (first - last) * temperature;
    ((1.0 / (noise * noise)).round() as usize).min(max_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each output is nonzero together with the three others that are equal to it modulo `groups`.
    fn generate_grouped_samples(groups: usize, count: usize) -> (ZeroSamples, f64) {
        let (mut samples, mut rng) = (ZeroSamples::new(GROUP_LEN * groups), Rng::seed_from_u64(1));
        let mut zero_group_count = 0;
        for _ in 0..count {
            let group_outputs: Vec<u8> = (0..groups).map(|_| rng.random_ratio(1, 4).into()).collect();
            zero_group_count += group_outputs.iter().filter(|&&output| output == 0).count();
            samples.push(&group_outputs.repeat(GROUP_LEN));
        }
        (samples, zero_group_count as f64 / (count * groups) as f64)
    }

    fn list_simd_levels() -> Vec<Level> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let lower = [best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2)];
        #[cfg(not(target_arch = "x86_64"))]
        let lower: [Option<Level>; 0] = [];
        let lower = lower.into_iter().flatten();
        lower.chain([best, Level::baseline()]).collect()
    }

    #[test]
    fn finds_planted_groups_for_any_thread_count() {
        let (samples, best) = generate_grouped_samples(67, 700);
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            pool.unwrap().install(|| samples.best_order(|| {}))
        });
        assert_eq!(one, three);
        assert_eq!(samples.zero_group_share(&one), best);
    }

    #[test]
    fn every_simd_level_matches_scalar_counts_and_order() {
        let (samples, _) = generate_grouped_samples(5, 1100);
        let order = Permutation::identity(20).order;
        let groups = order.as_chunks().0;
        for level in list_simd_levels() {
            assert_eq!(samples.search(level, || {}), samples.best_order(|| {}));
            for (split, row, column) in [(1, 0, 4), (2, 3, 1), (1, 2, 2)] {
                let joined = [&groups[row][..split], &groups[column][split..]].concat();
                let is_zero =
                    |sample: usize, output: usize| samples.words[sample / 64 * 20 + output] >> (sample % 64) & 1 == 1;
                let zeros = (64..1100).filter(|&s| joined.iter().all(|&i| is_zero(s, i)));
                let scores = dispatch!(level, _simd => samples.compute_scores(groups, split, 1..18));
                assert_eq!(scores[row][column] as usize, zeros.count());
            }
        }
    }

    #[test]
    fn accepts_empty_samples() {
        let samples = ZeroSamples::new(4);
        assert_eq!(samples.zero_group_share(&samples.best_order(|| {})), 0.0);
    }
}
