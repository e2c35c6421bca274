//! PP_3Wide: one input for each pair of pawns on the same or neighboring files.

use cozy_chess::{BitBoard, Color, File, Piece, Square};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

use super::keyed_factors::{KeyedFactors, impl_mirrored_set_methods};
use super::lanes::{LANE_COUNT, list_squares, test_squares, write_rows};
use super::square_pairs::{EMPTY_PAIR_BUFFER, SquarePairs};
use super::squares::{Mirroring, iter_squares};
use crate::feature_set::impl_write_methods;
use crate::{Block, Factors, FeatureDescription, FeatureSet, IndexTables, Owner, PlacedPiece, Position};

/// The squares that a pawn can stand on.
const PAWN_SQUARES: u32 = 48;

/// The lower and the higher index of each pair of 16 pawns, in ascending order. The padding has no pawn.
const INDEX_PAIRS: [[u8; 4 * LANE_COUNT]; 2] = {
    let (mut pairs, mut count, mut index) = ([[0; _], [16; _]], 0, 0);
    while index < 16 * 16 {
        if index / 16 < index % 16 {
            (pairs[0][count], pairs[1][count]) = ((index / 16) as u8, (index % 16) as u8);
            count += 1;
        }
        index += 1;
    }
    pairs
};

pub(super) struct PawnPairs {
    block: Block,
    mirroring: Mirroring,
    factors: KeyedFactors<1>,
}

/// The rows of pawns at most one file apart, in ascending order, each with its lower and higher pawn id.
fn enumerate_pairs() -> impl Iterator<Item = (u32, [u32; 2])> {
    let pairs = (0..2 * PAWN_SQUARES).flat_map(|high| (0..high).map(move |low| [low, high]));
    (0..).zip(pairs).filter(|(_, [low, high])| (low % 8).abs_diff(high % 8) < 2)
}

/// The key in the table `fileinv`: the owner and rank of both pawns, and the difference of their files.
fn compute_factor_key([low, high]: [u32; 2]) -> u16 {
    (4 * (16 * (high / 8) + low / 8) + 1 + high % 8 - low % 8) as u16
}

impl PawnPairs {
    pub(super) fn new(block: Block, mirroring: Mirroring, factors: Factors) -> Self {
        let factors = match factors {
            Factors::Off | Factors::On => KeyedFactors::default(),
            Factors::Hierarchical => {
                KeyedFactors::new(["fileinv"], enumerate_pairs().map(|(row, ids)| (row, [compute_factor_key(ids)])))
            }
        };
        Self { block, mirroring, factors }
    }

    #[inline(always)]
    fn write<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        dispatch!(Level::new(), simd => write_all_pairs(simd, self.mirroring, position, perspectives, out))
    }

    #[inline(always)]
    fn write_changed<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        other: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        let changed = position.changed_squares(other);
        if changed.is_disjoint(position.pieces(Piece::Pawn)) {
            return [0; PERSPECTIVES];
        }
        dispatch!(Level::new(), _ => write_pairs(self.mirroring, position, changed, perspectives, out))
    }
}

/// [`write_pairs`] for the whole board. It tests all 120 pairs of 16 pawns, which takes no loop over the pawns.
#[inline(always)]
fn write_all_pairs<S: Simd, const PERSPECTIVES: usize>(
    simd: S,
    mirroring: Mirroring,
    position: &Position,
    perspectives: [Color; PERSPECTIVES],
    out: [&mut [u32]; PERSPECTIVES],
) -> [usize; PERSPECTIVES] {
    const BLACK_FLAG: u8 = 64;
    let pawns = position.pieces(Piece::Pawn);
    // The mask tells the compiler that two ranks are empty.
    let squares = u8x32::block_splat(list_squares(simd, pawns & BitBoard(0x00FF_FFFF_FFFF_FF00)).split().0);
    let flagged = squares | test_squares(simd, squares, position.colors(Color::Black).0, BLACK_FLAG);

    // Each byte has a pair's two indices.
    let (mut pairs, mut count) = ([0; 4 * LANE_COUNT], 0);
    let files = squares & 7;
    for chunk in 0..4 {
        let first = u8x32::from_slice(simd, &INDEX_PAIRS[0][LANE_COUNT * chunk..][..LANE_COUNT]);
        let second = u8x32::from_slice(simd, &INDEX_PAIRS[1][LANE_COUNT * chunk..][..LANE_COUNT]);
        let file_difference = files.swizzle_dyn_within_blocks(first) - files.swizzle_dyn_within_blocks(second);
        let is_pair = (file_difference + 1).simd_le(2) & second.simd_lt(pawns.len() as u8);
        (first << 4 | second).compress(is_pair).store_slice(&mut pairs[count..][..LANE_COUNT]);
        count += is_pair.to_bitmask().count_ones() as usize;
    }

    for side in 0..PERSPECTIVES {
        let perspective = perspectives[side];
        let orientation = mirroring.compute_orientation(perspective, position.king(perspective)) as u8;
        let oriented = flagged ^ (orientation | (BLACK_FLAG * perspective as u8));
        // This turns the flag into `PAWN_SQUARES`.
        let ids = oriented - ((oriented & BLACK_FLAG) >> 2) - 8;
        let chunks = pairs.as_chunks::<LANE_COUNT>().0.iter().zip(out[side].as_chunks_mut().0);
        for (&pairs, out) in chunks.take(count.div_ceil(LANE_COUNT).max(1)) {
            let pairs = u8x32::load_array(simd, pairs);
            let (first, second) =
                (ids.swizzle_dyn_within_blocks(pairs >> 4), ids.swizzle_dyn_within_blocks(pairs & 15));
            let (high, low) = (first.max(second).widen(), first.min(second).widen());
            write_rows(0, [((high.0 * (high.0 - 1)) >> 1) + low.0, ((high.1 * (high.1 - 1)) >> 1) + low.1], out);
        }
    }
    [count; PERSPECTIVES]
}

/// Writes the pairs that have a pawn on one of `squares`.
#[inline(always)]
fn write_pairs<const PERSPECTIVES: usize>(
    mirroring: Mirroring,
    position: &Position,
    squares: BitBoard,
    perspectives: [Color; PERSPECTIVES],
    out: [&mut [u32]; PERSPECTIVES],
) -> [usize; PERSPECTIVES] {
    let orientations =
        perspectives.map(|perspective| mirroring.compute_orientation(perspective, position.king(perspective)));
    let black = position.colors(Color::Black);
    let mut unpaired = position.pieces(Piece::Pawn);
    let mut ids = [[0; PERSPECTIVES]; 64];
    for pawn in iter_squares(unpaired) {
        let color = Color::index(black.has(pawn).into());
        ids[pawn as usize] = std::array::from_fn(|side| {
            let square = pawn as u32 ^ orientations[side];
            (PAWN_SQUARES * Owner::of(color, perspectives[side]) as u32 + square - 8) as u8
        });
    }
    let mut buffer = EMPTY_PAIR_BUFFER;
    let mut pairs = SquarePairs::new(&mut buffer);
    for pawn in iter_squares(unpaired & squares) {
        unpaired ^= pawn.bitboard();
        let nearby_files = ((0b111 << pawn.file() as u32 >> 1) & 0xFF) * File::A.bitboard().0;
        pairs.add(pawn, unpaired & BitBoard(nearby_files));
    }
    let mut count = 0;
    for [first, second] in pairs.iter() {
        for side in 0..PERSPECTIVES {
            let (first, second) = (u32::from(ids[first][side]), u32::from(ids[second][side]));
            let (high, low) = (first.max(second), first.min(second));
            out[side][count] = high * (high - 1) / 2 + low;
        }
        count += 1;
    }
    [count; PERSPECTIVES]
}

impl FeatureSet for PawnPairs {
    fn dimensions(&self) -> usize {
        self.block.rows()
    }

    fn max_active(&self) -> usize {
        self.block.max_active()
    }

    impl_write_methods!();
    impl_mirrored_set_methods!();

    fn index_tables(&self) -> Option<IndexTables> {
        Some(IndexTables::PawnPairs(self.mirroring.to_orientations()))
    }

    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        let pawn = |id: u32| PlacedPiece {
            owner: [Owner::Own, Owner::Enemy][(id / PAWN_SQUARES) as usize],
            piece: Piece::Pawn,
            square: self.mirroring.to_described_square(Square::index((id % PAWN_SQUARES + 8) as usize)),
        };
        enumerate_pairs()
            .map(|(row, ids)| (row, ids.map(pawn)))
            .filter(|(_, [low, high])| low.square != high.square)
            .map(|(row, pair)| (row, FeatureDescription::Pair(pair)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_pairs_match_the_loop_over_pawns() {
        // Sixteen pawns on three files make the most pairs.
        let crowded = "k7/2ppp3/2ppp3/2pp4/2PP4/2PPP3/2PPP3/7K w - - 0 1";
        for line in include_str!("../../tests/fixtures/positions.fen").lines().chain([crowded]) {
            let position: Position = line.parse().unwrap();
            for mirroring in [Mirroring::QUEENSIDE, Mirroring::KINGSIDE, Mirroring::ROTATED] {
                let [mut expected, mut actual] = [[[0; 96]; 2]; 2];
                let out = expected.each_mut().map(|out| &mut out[..]);
                let counts = write_pairs(mirroring, &position, BitBoard::FULL, Color::ALL, out);
                assert!(line != crowded || counts == [96; 2]);
                for level in [Level::new(), Level::baseline()] {
                    let out = actual.each_mut().map(|out| &mut out[..]);
                    let actual_counts =
                        dispatch!(level, simd => write_all_pairs(simd, mirroring, &position, Color::ALL, out));
                    assert_eq!(actual_counts, counts);
                    assert!(
                        (0..2).all(|side| actual[side][..counts[side]] == expected[side][..counts[side]]),
                        "{line}"
                    );
                }
            }
        }
    }
}
