//! The loss terms on the transformer's output, for a panel of inputs.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::matmul::Panel;
use crate::penalty::PenaltyFactors;
use crate::simd::CacheLine;

/// Sets `d_inputs` to the terms' gradient for the first `position_count` positions, and returns their sum.
pub(super) fn compute_penalty(
    level: Level,
    factors: PenaltyFactors,
    inputs: &Panel,
    position_count: usize,
    d_inputs: &mut Panel,
) -> f32 {
    dispatch!(level, simd => {
        let zero = f32x16::splat(simd, 0.0);
        let (mut input_sums, mut max_sums) = (zero, zero);
        for (input, d_input) in inputs[..position_count].as_flattened().iter().zip(d_inputs.as_flattened_mut()) {
            let x = input.load(simd);
            let mut gradient = zero + factors.per_input;
            input_sums += x;
            if factors.per_block != 0.0 {
                // A block is the 128 bits within which `slide_within_blocks` rotates.
                let pair_max = x.max(x.slide_within_blocks::<2>(x));
                let max = pair_max.max(pair_max.slide_within_blocks::<1>(pair_max));
                let is_max = x.simd_eq(max).select(zero + 1.0, zero);
                let pair_count = is_max + is_max.slide_within_blocks::<2>(is_max);
                let max_count = pair_count + pair_count.slide_within_blocks::<1>(pair_count);
                let fraction = is_max / max_count;
                gradient = fraction.mul_add(factors.per_block, gradient);
                max_sums = fraction.mul_add(x, max_sums);
            }
            *d_input = CacheLine::new(gradient);
        }
        (input_sums * factors.per_input + max_sums * factors.per_block).to_array().iter().sum()
    })
}
