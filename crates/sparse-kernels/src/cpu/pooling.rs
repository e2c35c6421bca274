//! The transformer's activation, from clamped accumulators to the first dense layer's inputs.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use super::activation::{floor, floor_product};
use super::matmul::{BLOCK, Panel};
use super::memory::prefetch;
use super::tile::{Element, Vectors};
use crate::simd::{CacheLine, unrolled};
use crate::topology::{MAX_EXACT_INTEGER, shift_to_factor};
use crate::{Pooling, Precision, Rounding, Topology};

/// Converts a tile of clamped accumulators to the first dense layer's inputs, and their gradients back.
#[derive(Clone, Copy)]
pub(super) struct PoolingLayer {
    pooling: Pooling,
    /// The factor applied to products and squares.
    factor: f32,
    rounding: Rounding,
    max: f32,
    has_integer_inputs: bool,
}

/// Evaluates `$body` with `$layer` bound to a copy whose pooling the compiler knows, so that loops have no branches.
macro_rules! with_constant_pooling {
    ($layer:ident => $body:expr) => {
        if let Some($layer) = $layer.as_exact_square() { $body } else { $body }
    };
}
pub(super) use with_constant_pooling;

impl PoolingLayer {
    pub(super) fn new(topology: &Topology) -> Self {
        let pooling = topology.transformer.pooling;
        let factor = match pooling {
            Pooling::None => 1.0,
            Pooling::Square { shift } | Pooling::Product { shift } => shift_to_factor(shift),
        };
        let Precision { weights, activations: rounding } = topology.precision;
        let (max, has_integer_inputs) = (topology.transformer.max.into(), weights == Rounding::Engine);
        Self { pooling, factor, rounding, max, has_integer_inputs }
    }

    /// If this squares without a shift, and so has nothing to round, an equal layer made of constants.
    #[inline(always)]
    pub(super) fn as_exact_square(self) -> Option<Self> {
        let square = Self { pooling: Pooling::Square { shift: 0 }, factor: 1.0, rounding: Rounding::None, ..self };
        (self.pooling == square.pooling && self.has_integer_inputs && self.max <= 255.0).then_some(square)
    }

    /// How many panels one tile fills.
    pub(super) fn panel_count(self) -> usize {
        if matches!(self.pooling, Pooling::Product { .. }) { 1 } else { 2 }
    }

    /// Also prefetches the `upcoming_slots`: one per position, since a burst would stall the loads.
    pub(super) fn forward<E: Element>(
        self,
        level: Level,
        tile: &[E::Clamped],
        slots: &[u32; BLOCK],
        upcoming_slots: &[u32; BLOCK],
        inputs: &mut [Panel; 2],
    ) {
        dispatch!(level, simd => for (position, &slot) in slots.iter().enumerate() {
            prefetch(tile, upcoming_slots[position] as usize);
            let pooled = self.apply::<_, E>(E::unpack(simd, &tile[slot as usize]));
            inputs[0][position] = unrolled!(i < 2 => CacheLine::new(pooled[i]));
            if self.panel_count() == 2 {
                inputs[1][position] = unrolled!(i < 2 => CacheLine::new(pooled[2 + i]));
            }
        });
    }

    /// Products fill only the first two vectors; the others repeat them.
    #[inline(always)]
    pub(super) fn apply<S: Simd, E: Element>(self, clamped: Vectors<S>) -> Vectors<S> {
        if !E::IS_8_BIT && self.pooling != Pooling::None && self.max * self.max > MAX_EXACT_INTEGER {
            let is_square = matches!(self.pooling, Pooling::Square { .. });
            let partners = unrolled!(i < 4 => if is_square { clamped[i] } else { clamped[i ^ 2] });
            return unrolled!(i < 4 => floor_product(self.rounding, clamped[i] * self.factor, partners[i]));
        }
        let pooled = match self.pooling {
            Pooling::None => clamped,
            Pooling::Square { .. } => unrolled!(i < 4 => clamped[i] * clamped[i] * self.factor),
            Pooling::Product { .. } => {
                unrolled!(i < 4 => clamped[i] * clamped[i ^ 2] * self.factor)
            }
        };
        unrolled!(i < 4 => floor(self.rounding, pooled[i]))
    }

    /// The gradient of one position's accumulator, from that of the output of [`Self::apply`].
    #[inline(always)]
    pub(super) fn backward<S: Simd>(self, clamped: Vectors<S>, d_pooled: Vectors<S>) -> Vectors<S> {
        let gradient = match self.pooling {
            Pooling::None => d_pooled,
            Pooling::Square { .. } => {
                unrolled!(i < 4 => d_pooled[i] * (2.0 * self.factor) * clamped[i])
            }
            Pooling::Product { .. } => {
                unrolled!(i < 4 => d_pooled[i % 2] * self.factor * clamped[i ^ 2])
            }
        };
        let zero = f32x16::splat(clamped[0].simd, 0.0);
        // `0 < clamped < max` in one comparison of the bits: the offset maps the smallest positive float to `i32::MIN`.
        let limit = self.max.to_bits().cast_signed().wrapping_add(i32::MAX);
        unrolled!(i < 4 => (clamped[i].bitcast::<i32x16<S>>() + i32::MAX).simd_lt(limit).select(gradient[i], zero))
    }
}
