//! The nearest piece in each of a queen's eight directions, with the directions in vector lanes.

use cozy_chess::{BitBoard, Square};
use fearless_simd::prelude::*;
use fearless_simd::u64x4;

/// By square: its rays toward higher squares. On a rotated board, these are the other four.
static UPWARD_RAYS: [[u64; 4]; 64] = {
    const STEPS: [(i8, i8); 4] = [(1, 0), (-1, 1), (0, 1), (1, 1)];
    let mut table = [[0; 4]; 64];
    let mut index = 0;
    while index < 64 * 4 {
        let (mut square, (files, ranks)) = (Square::index_const(index / 4), STEPS[index % 4]);
        while let Some(next) = square.try_offset(files, ranks) {
            table[index / 4][index % 4] |= next.bitboard().0;
            square = next;
        }
        index += 1;
    }
    table
};

/// The occupied squares in every lane.
#[derive(Clone, Copy)]
pub(super) struct Blockers<S: Simd> {
    upright: u64x4<S>,
    rotated: u64x4<S>,
}

impl<S: Simd> Blockers<S> {
    #[inline(always)]
    pub(super) fn new(simd: S, BitBoard(occupied): BitBoard) -> Self {
        let upright = u64x4::splat(simd, occupied);
        Self { upright, rotated: upright.reverse_bits() }
    }

    /// The occupied squares that a queen on `square` attacks.
    #[inline(always)]
    pub(super) fn find_nearest(self, square: Square) -> BitBoard {
        let downward = find_lowest_on_rays(self.rotated, 63 - square as usize).reverse_bits();
        let (low, high) = (find_lowest_on_rays(self.upright, square as usize) | downward).split();
        let halves = low | high;
        BitBoard(halves[0] | halves[1])
    }
}

#[inline(always)]
fn find_lowest_on_rays<S: Simd>(occupied: u64x4<S>, square: usize) -> u64x4<S> {
    let on_rays = occupied & u64x4::load_array_ref(occupied.simd, &UPWARD_RAYS[square]);
    on_rays & !(on_rays - 1)
}

#[cfg(test)]
mod tests {
    use cozy_chess::{get_bishop_moves, get_rook_moves};
    use fearless_simd::{Level, dispatch};
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn nearest_blockers_match_cozy_chess() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for square in Square::ALL.into_iter().cycle().take(64 * 100) {
            let occupied = BitBoard(rng.random::<u64>() & rng.random::<u64>());
            let expected = (get_bishop_moves(square, occupied) | get_rook_moves(square, occupied)) & occupied;
            for level in [Level::new(), Level::baseline()] {
                assert_eq!(dispatch!(level, simd => Blockers::new(simd, occupied).find_nearest(square)), expected);
            }
        }
    }
}
