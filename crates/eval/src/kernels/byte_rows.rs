//! Sums of table rows of bytes, one tile of columns at a time.
//!
//! Threat tables are far larger than the caches, and a move changes too many rows for the hardware prefetcher, so each
//! row's later columns are requested while its current ones are added.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, i8x64, i16x32};
use nnue_format::Weights;

use super::{BYTES, SimdLevel};
use crate::accumulator::{Delta, Sign};

/// How many columns ahead of the current tile a row is prefetched.
const PREFETCH_COLUMNS: usize = 256;

/// 64 sums, the width of one vector of byte weights.
pub(super) type Pair<S> = [i16x32<S>; 2];

/// The rows of bytes in some deltas, so that a tile loops over one list whatever the number of blocks.
pub(crate) struct ByteRows<'net> {
    /// The rows to subtract, then those to add, and then a repetition if that makes the count even.
    rows: Vec<&'net [i8]>,
    /// The multiplier of each row: -1, 1, or 0 for the repetition.
    signs: Vec<i8>,
    /// The numbers of rows to subtract, and of all rows but the repetition.
    ends: [usize; 2],
}

impl<'net> ByteRows<'net> {
    /// An empty list with capacity for every row of `deltas`.
    pub(crate) fn new(deltas: &[Delta<'net>]) -> Self {
        let blocks = deltas.iter().map(|delta| delta.feature_block);
        let byte_blocks = blocks.filter(|block| matches!(block.weights, Weights::I8(_)));
        let capacity = byte_blocks.map(|block| 2 * block.set.max_active()).sum();
        Self { rows: vec![&[]; capacity], signs: vec![0; capacity], ends: [0; 2] }
    }

    /// Replaces the list by the rows of `deltas`, which have `l1` columns, and starts to load them.
    #[inline(always)]
    pub(crate) fn collect(&mut self, level: SimdLevel, deltas: &[Delta<'net>], l1: usize) {
        if self.rows.is_empty() {
            return;
        }
        let len = self.rows.len();
        let (rows, signs) = (&mut self.rows[..], &mut self.signs[..len]);
        dispatch!(level.0, simd => {
            let mut count = 0;
            for (end, (sign, multiplier)) in self.ends.iter_mut().zip([(Sign::Subtract, -1), (Sign::Add, 1)]) {
                for delta in deltas {
                    if let Weights::I8(table) = delta.feature_block.weights {
                        for &index in delta.rows(sign) {
                            let row = &table[index as usize * l1..][..l1];
                            prefetch(simd, row, 0, PREFETCH_COLUMNS / BYTES);
                            (rows[count], signs[count]) = (row, multiplier);
                            count += 1;
                        }
                    }
                }
                *end = count;
            }
            if count < len {
                (rows[count], signs[count]) = (rows[0], 0);
            }
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ends[1] == 0
    }
}

#[inline(always)]
fn prefetch<S: Simd>(_simd: S, _row: &[i8], _start: usize, _line_count: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = _simd.level().as_sse2() {
        for line in 0.._line_count {
            x86::prefetch(token, _row.as_ptr().wrapping_add(_start + line * BYTES));
        }
    }
}

/// The signed sum of `rows`, which have `l1` columns, in `PAIRS * 64` columns from `start` on.
#[inline(always)]
pub(super) fn sum_byte_rows<S: Simd, const PAIRS: usize>(
    simd: S,
    rows: &ByteRows<'_>,
    l1: usize,
    start: usize,
) -> [Pair<S>; PAIRS] {
    // Beyond a row's end lies an unrelated row, so the last tiles request their own columns again.
    let prefetch_start = (start + PREFETCH_COLUMNS).min(l1 - PAIRS * BYTES);
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = get_avx2_token(simd) {
        return sum_row_pairs(simd, token, rows, start, prefetch_start);
    }
    let mut tile = [[i16x32::splat(simd, 0); 2]; PAIRS];
    let [subtracted_count, count] = rows.ends;
    add_rows(simd, &mut tile, &rows.rows[..subtracted_count], start, prefetch_start);
    for sums in tile.as_flattened_mut() {
        *sums = i16x32::splat(simd, 0) - *sums;
    }
    add_rows(simd, &mut tile, &rows.rows[subtracted_count..count], start, prefetch_start);
    tile
}

/// `None` at the level AVX-512 too, which widens a whole vector at once.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn get_avx2_token<S: Simd>(simd: S) -> Option<fearless_simd::Avx2> {
    simd.level().as_avx2().filter(|_| S::u8s::LEN < BYTES)
}

/// One loop for both signs, since the exit of a second one would often be mispredicted.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn sum_row_pairs<S: Simd, const PAIRS: usize>(
    simd: S,
    token: fearless_simd::Avx2,
    rows: &ByteRows<'_>,
    start: usize,
    prefetch_start: usize,
) -> [Pair<S>; PAIRS] {
    use bytemuck::{cast, cast_slice, pod_read_unaligned};
    let [subtracted_count, count] = rows.ends;
    // This cancels what `add_unpacked` adds to every weight.
    let offset = ((2 * subtracted_count).wrapping_sub(count) << 7) as i16;
    let mut tile = [[i16x32::splat(simd, offset); 2]; PAIRS];
    let (len, columns) = (count.next_multiple_of(2), start..start + PAIRS * BYTES);
    for (&[first, second], &signs) in rows.rows[..len].as_chunks().0.iter().zip(rows.signs[..len].as_chunks::<2>().0) {
        prefetch(simd, first, prefetch_start, PAIRS);
        prefetch(simd, second, prefetch_start, PAIRS);
        let (first, second) = (&first[columns.clone()], &second[columns.clone()]);
        for (index, sums) in tile.as_flattened_mut().iter_mut().enumerate() {
            let first = pod_read_unaligned(cast_slice(&first[32 * index..][..32]));
            let second = pod_read_unaligned(cast_slice(&second[32 * index..][..32]));
            *sums += i16x32::load_array(simd, cast(x86::add_unpacked(token, first, second, cast(signs))));
        }
    }
    for sums in tile.as_flattened_mut() {
        *sums = i16x32::load_array(simd, cast(x86::restore_order(token, cast(sums.to_array()))));
    }
    tile
}

#[inline(always)]
fn add_rows<S: Simd, const PAIRS: usize>(
    simd: S,
    tile: &mut [Pair<S>; PAIRS],
    rows: &[&[i8]],
    start: usize,
    prefetch_start: usize,
) {
    for row in rows {
        prefetch(simd, row, prefetch_start, PAIRS);
        let row = &row[start..start + PAIRS * BYTES];
        for (index, sums) in tile.iter_mut().enumerate() {
            let [low, high]: Pair<S> = i8x64::from_slice(simd, &row[index * BYTES..][..BYTES]).widen().into();
            *sums = [sums[0] + low, sums[1] + high];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::kernel;

    kernel!(
        #[inline(always)]
        pub(super) fn prefetch(_token: Sse2, address: *const i8) {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
    );

    // Widening takes one load and one shuffle for 16 weights of a row. This takes as many for 32. One factor must be
    // unsigned, so it adds 128 to every weight.
    kernel!(
        #[inline(always)]
        pub(super) fn add_unpacked(_token: Avx2, first: __m256i, second: __m256i, signs: i16) -> [__m256i; 2] {
            let (signs, offset) = (_mm256_set1_epi16(signs), _mm256_set1_epi8(i8::MIN));
            let (first, second) = (_mm256_xor_si256(first, offset), _mm256_xor_si256(second, offset));
            let (low, high) = (_mm256_unpacklo_epi8(first, second), _mm256_unpackhi_epi8(first, second));
            [_mm256_maddubs_epi16(low, signs), _mm256_maddubs_epi16(high, signs)]
        }
    );

    kernel!(
        #[inline(always)]
        pub(super) fn restore_order(_token: Avx2, sums: [__m256i; 2]) -> [__m256i; 2] {
            [_mm256_permute2x128_si256::<0x20>(sums[0], sums[1]), _mm256_permute2x128_si256::<0x31>(sums[0], sums[1])]
        }
    );
}
