//! The three products of a layer with one output, for a block of positions and 32 inputs.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use super::matmul::{BLOCK, Group, Panel};
use super::memory::prefetch;
use super::pooling::{PoolingLayer, with_constant_pooling};
use super::tile::{self, Element, Tile};
use crate::simd::{CacheLine, LANES, unrolled};

/// The element type of a line of partial sums.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sum {
    /// Wrapping 32-bit integers, as in the engine: sums can exceed a float's precision.
    Integer,
    Float,
}

impl Sum {
    #[inline(always)]
    fn add<S: Simd, const N: usize>(
        self,
        partial_sums: &mut CacheLine,
        inputs: [f32x16<S>; N],
        weights: [f32x16<S>; N],
    ) {
        let simd = inputs[0].simd;
        *partial_sums = match self {
            Self::Integer => {
                let mut sums: i32x16<S> = partial_sums.load_as(simd);
                for i in 0..N {
                    sums += inputs[i].to_int::<i32x16<S>>() * weights[i].to_int::<i32x16<S>>();
                }
                CacheLine::new(sums)
            }
            Self::Float => {
                let mut sums = partial_sums.load(simd);
                for i in 0..N {
                    sums = inputs[i].mul_add(weights[i], sums);
                }
                CacheLine::new(sums)
            }
        };
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub(super) fn reduce(self, partial_sums: &CacheLine) -> f64 {
        match self {
            Self::Integer => {
                bytemuck::cast::<_, [i32; LANES]>(*partial_sums).into_iter().fold(0, i32::wrapping_add).into()
            }
            Self::Float => partial_sums.0.into_iter().map(f64::from).sum(),
        }
    }
}

/// Adds each position's products to its line of partial sums.
pub(super) fn forward(level: Level, sum: Sum, inputs: &Panel, weights: &[CacheLine; 2], sums: &mut Group) {
    dispatch!(level, simd => {
        let weights = unrolled!(i < 2 => weights[i].load(simd));
        for (inputs, [sums]) in inputs.iter().zip(sums) {
            sum.add(sums, unrolled!(i < 2 => inputs[i].load(simd)), weights);
        }
    });
}

/// As [`forward`], straight from a tile of accumulators, for a network without hidden layers. Prefetches as
/// [`PoolingLayer::forward`] does.
pub(super) fn forward_tile<E: Element>(
    level: Level,
    pooling_layer: PoolingLayer,
    (sum, weights): (Sum, &Tile),
    tile: &[E::Clamped],
    [slots, upcoming_slots]: [&[u32; BLOCK]; 2],
    sums: &mut Group,
) {
    dispatch!(level, simd => {
        let weights = tile::load(simd, weights);
        with_constant_pooling!(pooling_layer => for ((&slot, &upcoming), [sums]) in slots.iter().zip(upcoming_slots).zip(sums) {
            prefetch(tile, upcoming as usize);
            sum.add(sums, pooling_layer.apply::<_, E>(E::unpack(simd, &tile[slot as usize])), weights);
        });
    });
}

/// `d_inputs += d_output * weights`, with each position's `d_output` in its first lane.
pub(super) fn backward(level: Level, d_outputs: &Group, weights: &[CacheLine; 2], d_inputs: &mut Panel) {
    dispatch!(level, simd => {
        let weights = unrolled!(i < 2 => weights[i].load(simd));
        for ([d_output], d_inputs) in d_outputs.iter().zip(d_inputs) {
            *d_inputs = unrolled!(i < 2 => CacheLine::new(weights[i].mul_add(d_output.0[0], d_inputs[i].load(simd))));
        }
    });
}

/// `d_weights += d_output * inputs`, summed over the positions.
pub(super) fn add_weight_gradient(level: Level, d_outputs: &Group, inputs: &Panel, d_weights: &mut [CacheLine; 2]) {
    dispatch!(level, simd => {
        let mut sums = unrolled!(i < 2 => d_weights[i].load(simd));
        for ([d_output], inputs) in d_outputs.iter().zip(inputs) {
            sums = unrolled!(i < 2 => inputs[i].load(simd).mul_add(d_output.0[0], sums[i]));
        }
        *d_weights = unrolled!(i < 2 => CacheLine::new(sums[i]));
    });
}
