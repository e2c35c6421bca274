//! Adding and subtracting rows of the transformer.
//!
//! A tile of the accumulator stays in registers while all rows are applied to it, so the cost is
//! one load for each vector of weights. Sums wrap, as in the engines.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, i16x32, i32x8};
use nnue_format::Weights;

use super::byte_rows::{ByteRows, Pair, sum_byte_rows};
use super::{BYTES, SimdLevel};
use crate::accumulator::{Accumulator, Delta, Psqt, Sign};

/// Sets `target` to `source`, or to itself, plus and minus the rows of `deltas`, from which `byte_rows` was collected.
pub(crate) fn update(
    level: SimdLevel,
    target: &mut Accumulator,
    source: Option<&Accumulator>,
    deltas: &[Delta<'_>],
    byte_rows: &ByteRows<'_>,
) {
    dispatch!(level.0, simd => {
        if deltas[0].feature_block.psqt_buckets > 0 {
            if let Some(source) = source {
                target.psqt = source.psqt;
            }
            for delta in deltas {
                apply_psqt_rows(simd, &mut target.psqt, delta, Sign::Subtract);
                apply_psqt_rows(simd, &mut target.psqt, delta, Sign::Add);
            }
        }
        update_values(simd, &mut target.values, source.map(|source| &*source.values), deltas, byte_rows);
    });
}

/// Adds `other` to `target`.
pub(crate) fn add_sums(level: SimdLevel, target: &mut Accumulator, other: &Accumulator) {
    dispatch!(level.0, _simd => {
        combine_scalar(&mut target.values, &other.values, Sign::Add);
        combine_psqt(&mut target.psqt, &other.psqt, Sign::Add);
    });
}

/// Subtracts `old` from `target` and adds `new`, in one pass.
pub(crate) fn replace_sums(level: SimdLevel, target: &mut Accumulator, [old, new]: [&Accumulator; 2]) {
    dispatch!(level.0, _simd => {
        for (sum, (old, new)) in target.values.iter_mut().zip(old.values.iter().zip(new.values.iter())) {
            *sum = sum.wrapping_add(new.wrapping_sub(*old));
        }
        combine_psqt(&mut target.psqt, &old.psqt, Sign::Subtract);
        combine_psqt(&mut target.psqt, &new.psqt, Sign::Add);
    });
}

#[inline(always)]
fn apply_psqt_rows<S: Simd>(simd: S, sums: &mut Psqt, delta: &Delta<'_>, sign: Sign) {
    let (table, buckets) = (delta.feature_block.psqt, delta.feature_block.psqt_buckets);
    let rows = delta.rows(sign).iter().map(|&row| row as usize);
    // Stockfish's eight buckets are one vector.
    if buckets == 8 {
        let mut sum = i32x8::splat(simd, 0);
        for row in rows {
            sum += i32x8::load_array_ref(simd, &table.as_chunks().0[row]);
        }
        combine_psqt(&mut sums[..8], sum.as_slice(), sign);
    } else {
        rows.for_each(|row| combine_psqt(sums, &table[row * buckets..][..buckets], sign));
    }
}

#[inline(always)]
fn combine_psqt(sums: &mut [i32], values: &[i32], sign: Sign) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = match sign {
            Sign::Add => sum.wrapping_add(value),
            Sign::Subtract => sum.wrapping_sub(value),
        };
    }
}

#[inline(always)]
fn combine_scalar<T: Copy + Into<i16>>(target: &mut [i16], other: &[T], sign: Sign) {
    let pairs = target.iter_mut().zip(other);
    match sign {
        Sign::Add => pairs.for_each(|(sum, &value)| *sum = sum.wrapping_add(value.into())),
        Sign::Subtract => pairs.for_each(|(sum, &value)| *sum = sum.wrapping_sub(value.into())),
    }
}

#[inline(always)]
fn update_values<S: Simd>(
    simd: S,
    target: &mut [i16],
    source: Option<&[i16]>,
    deltas: &[Delta<'_>],
    byte_rows: &ByteRows<'_>,
) {
    // The widest tile takes half of the CPU's vector registers.
    let mut offset = 0;
    if S::u8s::LEN == 64 {
        offset = update_tiles::<S, 8>(simd, target, source, deltas, byte_rows, offset);
    }
    if S::u8s::LEN >= 32 || cfg!(target_arch = "aarch64") {
        offset = update_tiles::<S, 2>(simd, target, source, deltas, byte_rows, offset);
    }
    offset = update_tiles::<S, 1>(simd, target, source, deltas, byte_rows, offset);
    if offset < target.len() {
        update_remainder(target, source, deltas, offset);
    }
}

fn update_remainder(target: &mut [i16], source: Option<&[i16]>, deltas: &[Delta<'_>], offset: usize) {
    let l1 = target.len();
    let rest = &mut target[offset..];
    if let Some(source) = source {
        rest.copy_from_slice(&source[offset..]);
    }
    for (delta, sign) in deltas.iter().flat_map(|delta| [(delta, Sign::Subtract), (delta, Sign::Add)]) {
        for start in delta.rows(sign).iter().map(|&row| row as usize * l1 + offset) {
            match delta.feature_block.weights {
                Weights::I8(table) => combine_scalar(rest, &table[start..], sign),
                Weights::I16(table) => combine_scalar(rest, &table[start..], sign),
            }
        }
    }
}

#[inline(always)]
fn load_pair<S: Simd>(simd: S, values: &[i16]) -> Pair<S> {
    [i16x32::from_slice(simd, &values[..32]), i16x32::from_slice(simd, &values[32..64])]
}

/// Updates as many tiles of `PAIRS` as fit after `start`, and returns where they end.
#[inline(always)]
fn update_tiles<S: Simd, const PAIRS: usize>(
    simd: S,
    target: &mut [i16],
    source: Option<&[i16]>,
    deltas: &[Delta<'_>],
    byte_rows: &ByteRows<'_>,
    mut start: usize,
) -> usize {
    let width = PAIRS * BYTES;
    let l1 = target.len();
    let has_i16_rows = deltas.iter().any(|delta| matches!(delta.feature_block.weights, Weights::I16(_)));
    let i16_deltas = if has_i16_rows { deltas } else { &[] };
    while start + width <= l1 {
        let before = &source.unwrap_or(target)[start..start + width];
        let mut tile = [[i16x32::splat(simd, 0); 2]; PAIRS];
        if !byte_rows.is_empty() {
            tile = sum_byte_rows::<S, PAIRS>(simd, byte_rows, l1, start);
            apply_row(simd, &mut tile, before, Sign::Add);
        } else {
            for (index, pair) in tile.iter_mut().enumerate() {
                *pair = load_pair(simd, &before[index * BYTES..]);
            }
        }
        for delta in i16_deltas {
            if let Weights::I16(table) = delta.feature_block.weights {
                let table = &table[start..];
                for &row in delta.rows(Sign::Subtract) {
                    apply_row(simd, &mut tile, &table[row as usize * l1..][..width], Sign::Subtract);
                }
                for &row in delta.rows(Sign::Add) {
                    apply_row(simd, &mut tile, &table[row as usize * l1..][..width], Sign::Add);
                }
            }
        }
        let after = &mut target[start..start + width];
        for (index, [low, high]) in tile.iter().enumerate() {
            low.store_slice(&mut after[index * BYTES..][..32]);
            high.store_slice(&mut after[index * BYTES + 32..][..32]);
        }
        start += width;
    }
    start
}

#[inline(always)]
fn apply_row<S: Simd, const PAIRS: usize>(simd: S, tile: &mut [Pair<S>; PAIRS], row: &[i16], sign: Sign) {
    for (index, pair) in tile.iter_mut().enumerate() {
        let [low, high] = load_pair(simd, &row[index * BYTES..]);
        *pair = match sign {
            Sign::Add => [pair[0] + low, pair[1] + high],
            Sign::Subtract => [pair[0] - low, pair[1] - high],
        };
    }
}
