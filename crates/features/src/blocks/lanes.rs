//! Squares and rows in vector lanes.
//!
//! Shuffled positions make the length of every list unpredictable. So a loop that always handles 32 items is faster
//! than one that stops at the list's end.

use cozy_chess::BitBoard;
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u16x16, u64x4};

pub(super) const LANE_COUNT: usize = 32;

/// By the squares of one rank: their files, in consecutive bytes.
static FILES: [u64; 256] = {
    let mut table = [0; 256];
    let mut squares = 1;
    while squares < 256 {
        table[squares] = table[squares & (squares - 1)] << 8 | squares.trailing_zeros() as u64;
        squares += 1;
    }
    table
};

/// The numbers of up to 32 `squares`, ascending. The other lanes are arbitrary numbers below 64.
#[inline(always)]
pub(super) fn list_squares<S: Simd>(simd: S, BitBoard(squares): BitBoard) -> u8x32<S> {
    let (mut list, mut count) = ([0; 64], 0);
    for rank in 0..8 {
        let rank_squares = (squares >> (8 * rank)) as u8;
        let numbers = FILES[usize::from(rank_squares)] + 0x0808_0808_0808_0808 * rank;
        list[count..count + 8].copy_from_slice(&numbers.to_le_bytes());
        count += rank_squares.count_ones() as usize;
    }
    u8x32::from_slice(simd, &list[..LANE_COUNT])
}

/// For each lane's square, `weight` if `set` has it and otherwise 0.
#[inline(always)]
pub(super) fn test_squares<S: Simd>(simd: S, squares: u8x32<S>, set: u64, weight: u8) -> u8x32<S> {
    const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
    let bits = u8x32::block_splat(u8x16::load_array(simd, BITS)).swizzle_dyn_within_blocks(squares & 7);
    let ranks = u64x4::splat(simd, set.to_le()).to_bytes().swizzle_dyn_within_blocks(squares >> 3);
    (ranks & bits).simd_eq(bits).select(u8x32::splat(simd, weight), u8x32::splat(simd, 0))
}

/// Writes `first_row` plus each of `offsets`.
#[inline(always)]
pub(super) fn write_rows<S: Simd>(first_row: u32, offsets: [u16x16<S>; 2], out: &mut [u32; LANE_COUNT]) {
    for (half, offsets) in offsets.into_iter().enumerate() {
        let (low, high) = offsets.widen();
        (low + first_row).store_slice(&mut out[16 * half..][..8]);
        (high + first_row).store_slice(&mut out[16 * half + 8..][..8]);
    }
}
