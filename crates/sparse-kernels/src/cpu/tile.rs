//! Tiles of 64 accumulator columns, and the compact forms in which a tile is kept.
//!
//! Every form packs lane `i` of the tile's four vectors into the same 32-bit lane, so packing and
//! unpacking are shifts and masks, never shuffles.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, i32x16, u16x32, u32x16};

use crate::simd::{CacheLine, LANES, as_floats, as_floats_mut, unrolled};
use crate::{Pooling, Rounding, Transformer};

/// A tile's columns in memory.
pub(super) type Tile = [CacheLine; 4];
/// A tile's columns in registers.
pub(super) type Vectors<S> = [f32x16<S>; 4];
/// Columns in a tile.
pub(super) const TILE_COLUMNS: usize = 4 * LANES;
/// Columns in half a tile.
pub(super) const HALF_TILE_COLUMNS: usize = TILE_COLUMNS / 2;

/// Which columns each tile holds. With product pooling a tile's halves are the two factors of 32
/// products. Columns past the end are zeros, and stay so because their gradient is zero.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub(super) tiles: usize,
    pub(super) width: usize,
    pooling: Pooling,
}

impl Tiling {
    pub(super) fn new(transformer: &Transformer) -> Self {
        let Transformer { width, pooling, .. } = *transformer;
        Self { tiles: width.div_ceil(TILE_COLUMNS), width, pooling }
    }

    fn get_half_ranges(self, tile: usize) -> [Range<usize>; 2] {
        [0, 1].map(|half| {
            let (start, limit) = match self.pooling {
                Pooling::None | Pooling::Square { .. } => (tile * TILE_COLUMNS + half * HALF_TILE_COLUMNS, self.width),
                Pooling::Product { .. } => {
                    (half * self.width / 2 + tile * HALF_TILE_COLUMNS, (half + 1) * self.width / 2)
                }
            };
            start.min(limit)..(start + HALF_TILE_COLUMNS).min(limit)
        })
    }

    /// One tile of a full row.
    pub(super) fn extract(self, row: &[f32], tile: usize) -> Tile {
        let mut values = Tile::default();
        for (half, columns) in as_floats_mut(&mut values).chunks_mut(HALF_TILE_COLUMNS).zip(self.get_half_ranges(tile))
        {
            half[..columns.len()].copy_from_slice(&row[columns]);
        }
        values
    }

    /// The reverse of [`Self::extract`].
    pub(super) fn insert(self, row: &mut [f32], tile: usize, values: &Tile) {
        for (half, columns) in as_floats(values).chunks(HALF_TILE_COLUMNS).zip(self.get_half_ranges(tile)) {
            row[columns.clone()].copy_from_slice(&half[..columns.len()]);
        }
    }
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, tile: &Tile) -> Vectors<S> {
    unrolled!(i < 4 => tile[i].load(simd))
}

#[inline(always)]
pub(super) fn store<S: Simd>(vectors: Vectors<S>) -> Tile {
    unrolled!(i < 4 => CacheLine::new(vectors[i]))
}

#[inline(always)]
pub(super) fn add<S: Simd>(left: Vectors<S>, right: Vectors<S>) -> Vectors<S> {
    unrolled!(i < 4 => left[i] + right[i])
}

#[inline(always)]
pub(super) fn add_to<S: Simd>(sum: &mut Tile, vectors: Vectors<S>) {
    *sum = store(add(load(vectors[0].simd, sum), vectors));
}

/// The number type of the forward pass through the transformer.
pub(super) trait Element {
    /// A tile of merged weights in the engine's units.
    type Row: Pod + Send + Sync;
    /// A tile of a clamped accumulator.
    type Clamped: Pod + Send + Sync;
    /// Whether clamped accumulators are at most 255.
    const IS_8_BIT: bool;

    fn pack<S: Simd>(weights: Vectors<S>) -> Self::Row;

    /// Adds the active rows to the bias and clamps. Sums of rounded weights wrap at 16 bits.
    fn accumulate<'a, S: Simd>(
        simd: S,
        bias: &Self::Row,
        active_rows: impl Iterator<Item = &'a Self::Row>,
        max: u16,
        rounding: Rounding,
    ) -> Self::Clamped;

    fn unpack<S: Simd>(simd: S, clamped: &Self::Clamped) -> Vectors<S>;
}

/// For rounded weights and a `max` of up to 255: 16-bit rows that wrap as the engine's do, and
/// 8-bit activations.
impl Element for i16 {
    type Row = [CacheLine; 2];
    type Clamped = CacheLine;
    const IS_8_BIT: bool = true;

    #[inline(always)]
    fn pack<S: Simd>(weights: Vectors<S>) -> Self::Row {
        let integers = unrolled!(i < 4 => weights[i].to_int::<i32x16<S>>());
        unrolled!(i < 2 => CacheLine::new((integers[2 * i] & 0xFFFF) | (integers[2 * i + 1] << 16)))
    }

    #[inline(always)]
    fn accumulate<'a, S: Simd>(
        simd: S,
        bias: &Self::Row,
        active_rows: impl Iterator<Item = &'a Self::Row>,
        max: u16,
        _: Rounding,
    ) -> CacheLine {
        let mut sums: [i16x32<S>; 2] = unrolled!(i < 2 => bias[i].load_as(simd));
        for row in active_rows {
            sums = unrolled!(i < 2 => sums[i] + row[i].load_as::<S, i16x32<S>>(simd));
        }
        let [low, high]: [u16x32<S>; 2] = unrolled!(i < 2 => sums[i].max(0).min(max as i16).bitcast());
        CacheLine::new(low | (high << 8))
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, clamped: &CacheLine) -> Vectors<S> {
        let bytes: u32x16<S> = clamped.load_as(simd);
        unrolled!(i < 4 => ((bytes >> [0, 16, 8, 24][i]) & 0xFF).bitcast::<i32x16<S>>().to_float::<f32x16<S>>())
    }
}

impl Element for f32 {
    type Row = Tile;
    type Clamped = Tile;
    const IS_8_BIT: bool = false;

    #[inline(always)]
    fn pack<S: Simd>(weights: Vectors<S>) -> Tile {
        store(weights)
    }

    #[inline(always)]
    fn accumulate<'a, S: Simd>(
        simd: S,
        bias: &Tile,
        active_rows: impl Iterator<Item = &'a Tile>,
        max: u16,
        rounding: Rounding,
    ) -> Tile {
        let mut sums = load(simd, bias);
        for row in active_rows {
            sums = add(sums, load(simd, row));
        }
        if rounding == Rounding::Engine {
            sums = unrolled!(i < 4 => (sums[i].to_int::<i32x16<S>>() << 16 >> 16).to_float::<f32x16<S>>());
        }
        store(unrolled!(i < 4 => sums[i].max(0.0).min(f32::from(max))))
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, clamped: &Tile) -> Vectors<S> {
        load(simd, clamped)
    }
}

/// A tile of one perspective's accumulator gradient, as pairs of `bf16`.
pub(super) type Gradient = [CacheLine; 2];

#[inline(always)]
pub(super) fn pack_gradient<S: Simd>(gradient: Vectors<S>) -> Gradient {
    let rounded = unrolled!(i < 4 => gradient[i].bitcast::<u32x16<S>>() + 0x8000);
    unrolled!(i < 2 => CacheLine::new((rounded[2 * i] >> 16) | (rounded[2 * i + 1] & 0xFFFF_0000)))
}

#[inline(always)]
pub(super) fn unpack_gradient<S: Simd>(simd: S, gradient: &Gradient) -> Vectors<S> {
    let halves = unrolled!(i < 2 => unpack_gradient_line(simd, &gradient[i]));
    unrolled!(i < 4 => halves[i / 2][i % 2])
}

/// Half of [`unpack_gradient`].
#[inline(always)]
pub(super) fn unpack_gradient_line<S: Simd>(simd: S, line: &CacheLine) -> [f32x16<S>; 2] {
    let bits: u32x16<S> = line.load_as(simd);
    [(bits << 16).bitcast(), (bits & 0xFFFF_0000).bitcast()]
}
