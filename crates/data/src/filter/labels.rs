//! The labels of a block of entries as arrays, so that the tests that see every entry run in vector lanes.

use std::hint::select_unpredictable;

use crate::{Entry, NO_SCORE, Outcome};

/// The entries of a block, one for each bit of a mask.
pub(super) const BLOCK_LEN: usize = u64::BITS as usize;
/// A zero after a score of a larger magnitude may be a placeholder.
const MAX_DRAWISH_SCORE: u16 = 100;

/// Items from `len` on are zero, and their bits in a mask are meaningless.
pub(super) struct BlockLabels {
    pub(super) scores: [i16; BLOCK_LEN],
    pub(super) plies: [u16; BLOCK_LEN],
    /// Nonzero for a win or a loss.
    decisive: [u8; BLOCK_LEN],
    len: usize,
}

impl BlockLabels {
    /// `block` has 1 to [`BLOCK_LEN`] entries.
    #[inline(always)]
    pub(super) fn new(block: &[Entry]) -> Self {
        let mut labels = Self { scores: [0; _], plies: [0; _], decisive: [0; _], len: block.len() };
        for (entry, index) in block.iter().zip(0..BLOCK_LEN) {
            labels.scores[index] = entry.score;
            labels.plies[index] = entry.ply;
            labels.decisive[index] = entry.result as u8;
        }
        // The codes of a win and a loss are odd.
        labels.decisive.iter_mut().for_each(|code| *code &= 1);
        labels
    }
}

/// Bit `i` is `test(i)`.
#[inline(always)]
pub(super) fn compute_mask(test: impl Fn(usize) -> bool) -> u64 {
    let mut flags = [0u8; BLOCK_LEN];
    for (index, flag) in flags.iter_mut().enumerate() {
        *flag = test(index).into();
    }
    let mut bytes = [0; 8];
    for (byte, flags) in bytes.iter_mut().zip(flags.as_chunks().0) {
        // The product's top byte collects the low bit of each byte.
        *byte = (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
    u64::from_le_bytes(bytes)
}

/// Finds zero scores that stand for "no score". It sees every game position, since those without a score also
/// have a ply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PlaceholderDetector {
    last_ply: u16,
    /// Whether the last real score was far from a draw.
    pub(super) last_score_large: bool,
}

impl PlaceholderDetector {
    /// The mask of the placeholders in any block.
    pub(super) fn scan_entries(&mut self, block: &[Entry]) -> u64 {
        let mut mask = 0;
        for (index, entry) in block.iter().enumerate().filter(|(_, entry)| !entry.is_tree_sample()) {
            let is_placeholder = (entry.score == 0)
                & matches!(entry.result, Outcome::Win | Outcome::Loss)
                & (entry.ply > self.last_ply)
                & self.last_score_large;
            let is_large = entry.score.unsigned_abs() > MAX_DRAWISH_SCORE;
            let has_no_score = is_placeholder | (entry.score == NO_SCORE);
            self.last_score_large = select_unpredictable(has_no_score, self.last_score_large, is_large);
            self.last_ply = entry.ply;
            mask |= u64::from(is_placeholder) << index;
        }
        mask
    }

    /// [`Self::scan_entries`] for a block without tree samples, whose entries without a score are `unscored`.
    ///
    /// A large score sets `last_score_large`, a candidate or a missing score leaves it, and any other clears it.
    /// That is the carry of an addition.
    #[inline(always)]
    pub(super) fn scan_labels(&mut self, labels: &BlockLabels, unscored: u64) -> u64 {
        let BlockLabels { scores, plies, decisive, len } = labels;
        let mut previous_plies = [self.last_ply; BLOCK_LEN];
        previous_plies[1..].copy_from_slice(&plies[..BLOCK_LEN - 1]);
        let candidates = compute_mask(
            #[inline(always)]
            |index| (scores[index] == 0) & (decisive[index] != 0) & (plies[index] > previous_plies[index]),
        );
        let generates = !unscored
            & compute_mask(
                #[inline(always)]
                |index| scores[index].unsigned_abs() > MAX_DRAWISH_SCORE,
            );
        let [left, right] = [generates | candidates | unscored, generates].map(u128::from);
        let carries = (left + right + u128::from(self.last_score_large)) ^ left ^ right;
        *self = Self { last_ply: plies[len - 1], last_score_large: carries >> len & 1 == 1 };
        candidates & carries as u64
    }
}

#[cfg(test)]
mod tests {
    use nnue_features::Position;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn carry_chain_finds_the_placeholders_of_the_sequential_scan() {
        let mut rng = crate::Rng::seed_from_u64(1);
        let (mut reference, mut detector, mut placeholder_count) =
            (PlaceholderDetector::default(), PlaceholderDetector::default(), 0);
        for len in (1..=BLOCK_LEN).cycle().take(2000) {
            let create_entry = |_| Entry {
                score: *[0, 0, 0, NO_SCORE, 100, -101, i16::MIN].choose(&mut rng).unwrap(),
                ply: rng.random_range(0..4),
                result: *[Outcome::Win, Outcome::Loss, Outcome::Draw, Outcome::Unknown].choose(&mut rng).unwrap(),
                ..Entry::unlabelled(Position::START)
            };
            let block: Vec<_> = (0..len).map(create_entry).collect();
            let labels = BlockLabels::new(&block);
            let mask = detector.scan_labels(&labels, compute_mask(|index| labels.scores[index] == NO_SCORE));
            assert_eq!((mask, detector), (reference.scan_entries(&block), reference));
            placeholder_count += mask.count_ones();
        }
        assert!(placeholder_count > 1000);
    }
}
