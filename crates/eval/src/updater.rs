//! Computation of a position's accumulators.

use nnue_features::{Color, Position};

use crate::accumulator::{Accumulator, Delta, Sign};
use crate::cache::RefreshCache;
use crate::kernels::{ByteRows, add_sums, replace_sums, update};
use crate::{Evaluator, SimdLevel};

/// One thread's working memory. Every pair here is White's, then Black's.
pub(crate) struct Updater<'net> {
    level: SimdLevel,
    cache: RefreshCache<'net>,
    /// One for each block.
    deltas: [Vec<Delta<'net>>; 2],
    byte_rows: [ByteRows<'net>; 2],
    /// A bit for each block whose refresh key can change without a king move.
    position_dependent_mask: u32,
}

impl<'net> Updater<'net> {
    pub(crate) fn new(evaluator: &'net Evaluator) -> Self {
        let deltas: [Vec<_>; 2] = [(); 2].map(|()| evaluator.feature_blocks().map(Delta::new).collect());
        let byte_rows = deltas.each_ref().map(|deltas| ByteRows::new(deltas));
        let sets = evaluator.features.feature_sets().enumerate();
        let position_dependent_mask =
            sets.map(|(block, set)| u32::from(!set.is_refresh_key_king_only()) << block).sum();
        Self { level: evaluator.level, cache: RefreshCache::new(evaluator), deltas, byte_rows, position_dependent_mask }
    }

    /// Computes `target` from the refresh cache only.
    pub(crate) fn refresh(&mut self, position: &Position, perspective: Color, target: &mut Accumulator) {
        target.copy_from(self.cache.get_sums(0, position, perspective));
        for block in 1..self.deltas[0].len() {
            add_sums(self.level, target, self.cache.get_sums(block, position, perspective));
        }
    }

    /// Computes `targets` from `sources` by the rows that differ. A block whose refresh key has
    /// changed is replaced entirely, through the cache.
    pub(crate) fn update(
        &mut self,
        [old, new]: [&Position; 2],
        sources: &[Accumulator; 2],
        targets: &mut [Accumulator; 2],
    ) {
        let changes = [(old, new, Sign::Subtract), (new, old, Sign::Add)];
        let refresh_mask =
            [self.find_refresh_mask(old, new, Color::White), self.find_refresh_mask(old, new, Color::Black)];
        let [white, black] = &mut self.deltas;
        let blocks = white.len();
        for (block, (white, black)) in white.iter_mut().zip(black).enumerate() {
            let set = white.feature_block.set;
            for &(position, other, sign) in &changes {
                let buffers = [white.buffer_mut(sign), black.buffer_mut(sign)];
                let counts = match (refresh_mask[0] >> block & 1, refresh_mask[1] >> block & 1) {
                    (0, 0) => set.write_differences(position, other, buffers),
                    (0, _) => [set.write_difference(position, other, Color::White, buffers[0]), 0],
                    (_, 0) => [0, set.write_difference(position, other, Color::Black, buffers[1])],
                    _ => [0, 0],
                };
                white.set_count(sign, counts[0]);
                black.set_count(sign, counts[1]);
            }
        }

        let (level, l1) = (self.level, targets[0].values.len());
        for (rows, deltas) in self.byte_rows.iter_mut().zip(&self.deltas) {
            rows.collect(level, deltas, l1);
        }
        for (side, target) in targets.iter_mut().enumerate() {
            let (perspective, refresh_mask) = (Color::index(side), refresh_mask[side]);
            if refresh_mask + 1 == 1 << blocks {
                self.refresh(new, perspective, target);
                continue;
            }
            update(level, target, Some(&sources[side]), &self.deltas[side], &self.byte_rows[side]);
            for block in (0..blocks).filter(|block| refresh_mask >> block & 1 == 1) {
                replace_sums(level, target, self.cache.get_both_sums(block, [old, new], perspective));
            }
        }
    }

    /// A bit for each block whose refresh key differs.
    #[inline(always)]
    fn find_refresh_mask(&self, old: &Position, new: &Position, perspective: Color) -> u32 {
        let has_king_moved = old.king(perspective) != new.king(perspective);
        let candidates = if has_king_moved { u32::MAX } else { self.position_dependent_mask };
        if candidates == 0 {
            return 0;
        }
        self.deltas[0].iter().enumerate().rfold(0, |bits, (block, Delta { feature_block, .. })| {
            let get_key = |position| feature_block.refresh_key(position, perspective);
            bits << 1 | u32::from(candidates >> block & 1 == 1 && get_key(old) != get_key(new))
        })
    }
}
