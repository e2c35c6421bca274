//! The optimizer's step on one tile of one row, in registers. It gives the same bits as [`crate::update`].

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u32x16};

use super::memory::prefetch_lines;
use super::store::Rows;
use super::tile::{self, Tile, Vectors};
use crate::simd::{CacheLine, unrolled};
use crate::update::{Decay, FLUSH_TO_ZERO_THRESHOLD, RowUpdate};
use crate::{Buffer, Rule, Update};

/// The prefetch distance for optimizer state, in rows that are updated.
pub(super) const PREFETCH_ROWS: usize = 6;

/// Prefetches `row` of the buffers in `buffer_mask`, which is as in [`RowUpdate::buffer_mask`].
#[inline(always)]
pub(super) fn prefetch_row(state: &Rows<'_>, buffer_mask: u8, row: usize) {
    for (index, buffer) in state.iter().enumerate() {
        if buffer_mask >> index & 1 != 0 {
            prefetch_lines(buffer, row);
        }
    }
}

/// Applies `step` to `row` of `state`. A `gradient` of `None` is zero.
#[inline(always)]
pub(super) fn apply_step<S: Simd>(
    simd: S,
    step: &RowUpdate,
    gradient: Option<&Tile>,
    state: &mut Rows<'_>,
    row: usize,
) {
    let [weights, variance, odd, even, averaged, anchor] = state;
    let (weights, variance) = (&mut weights[row], &mut variance[row]);
    match step.rule {
        Rule::Momentum { active_buffer, gain, other_gain, .. } => {
            let (momentum, other) = if active_buffer == Buffer::Momentum { (odd, even) } else { (even, odd) };
            let (momentum, other) = (&mut momentum[row], (other_gain != 0.0).then(|| &other[row]));
            let updated = unrolled!(i < 4 => {
                let gradient = load_gradient(simd, step, gradient, i);
                let mut numerator = blend(simd, step.momentum_decay, momentum, i, gradient) * gain;
                if let Some(other) = other {
                    numerator -= other[i].load(simd) * other_gain;
                }
                let denominator = compute_denominator(simd, step, variance, i, gradient);
                weights[i].load(simd) * step.decay_factor - numerator / denominator
            });
            *weights = tile::store(finish_momentum_step(step, updated, averaged, anchor, row));
        }
        Rule::ScheduleFree { average_fraction } => {
            let base = unrolled!(i < 4 => {
                let direction = if let Some(gradient) = load_gradient(simd, step, gradient, i) {
                    gradient / compute_denominator(simd, step, variance, i, Some(gradient))
                } else {
                    blend(simd, step.variance_decay, variance, i, None);
                    f32x16::splat(simd, 0.0)
                };
                odd[row][i].load(simd) - (direction + weights[i].load(simd) * step.weight_decay) * step.learning_rate
            });
            let mut base = decay_toward_anchor(step, base, anchor, row);
            if !step.clips_sum {
                base = clip(step, base);
                let average = interpolate(tile::load(simd, &averaged[row]), base, average_fraction);
                averaged[row] = tile::store(average);
                *weights = tile::store(interpolate(base, average, Update::MOMENTUM as f32));
            }
            odd[row] = tile::store(base);
        }
    }
}

/// Applies `steps`, which have the same kind of rule, with zero gradients.
#[inline(always)]
pub(super) fn replay_steps<S: Simd>(simd: S, steps: &[RowUpdate], state: &mut Rows<'_>, row: usize) {
    let [weights, variance, odd, even, averaged, anchor] = state;
    let has_momentum_rule = matches!(steps[0].rule, Rule::Momentum { .. });
    if !(has_momentum_rule && is_zero(simd, &odd[row]) && (even.is_empty() || is_zero(simd, &even[row]))) {
        for step in steps {
            apply_step(simd, step, None, state, row);
        }
        return;
    }
    // Many rows are never used. Without momentum they need no square root and no division.
    if !is_zero(simd, &variance[row]) {
        for step in steps {
            for i in 0..4 {
                blend(simd, step.variance_decay, &mut variance[row], i, None);
            }
        }
    }
    let mut values = tile::load(simd, &weights[row]);
    for step in steps {
        values = finish_momentum_step(step, unrolled!(i < 4 => values[i] * step.decay_factor), averaged, anchor, row);
    }
    weights[row] = tile::store(values);
}

#[inline(always)]
fn is_zero<S: Simd>(simd: S, values: &Tile) -> bool {
    let bits = unrolled!(i < 4 => values[i].load_as::<S, u32x16<S>>(simd));
    (bits[0] | bits[1] | bits[2] | bits[3]).simd_eq(0).all_true()
}

#[inline(always)]
fn load_gradient<S: Simd>(simd: S, step: &RowUpdate, gradient: Option<&Tile>, line: usize) -> Option<f32x16<S>> {
    Some(gradient?[line].load(simd) * step.gradient_scale)
}

/// Updates and returns one line of a moment.
#[inline(always)]
fn blend<S: Simd>(simd: S, decay: Decay, moment: &mut Tile, line: usize, new: Option<f32x16<S>>) -> f32x16<S> {
    let mut mean = moment[line].load(simd) * decay.old_weight;
    if let Some(new) = new {
        mean += new * decay.new_weight;
    }
    // Magnitudes are ordered as their bits are, and comparing integers compiles to fewer instructions.
    let is_negligible = mean.abs().bitcast::<i32x16<S>>().simd_lt(FLUSH_TO_ZERO_THRESHOLD.to_bits().cast_signed());
    let mean = is_negligible.select(f32x16::splat(simd, 0.0), mean);
    moment[line] = CacheLine::new(mean);
    mean
}

/// Also updates one line of `variance`.
#[inline(always)]
fn compute_denominator<S: Simd>(
    simd: S,
    step: &RowUpdate,
    variance: &mut Tile,
    line: usize,
    gradient: Option<f32x16<S>>,
) -> f32x16<S> {
    let variance = match gradient {
        Some(gradient) => blend(simd, step.variance_decay, variance, line, Some(gradient * gradient)),
        None => blend(simd, step.variance_decay, variance, line, None),
    };
    variance.sqrt() * step.correction + step.epsilon
}

/// The anchor, lookahead and clipping.
#[inline(always)]
fn finish_momentum_step<S: Simd>(
    step: &RowUpdate,
    weights: Vectors<S>,
    averaged: &mut [Tile],
    anchor: &[Tile],
    row: usize,
) -> Vectors<S> {
    let weights = decay_toward_anchor(step, weights, anchor, row);
    match step.rule {
        _ if step.clips_sum => weights,
        Rule::Momentum { lookahead: Some(alpha), .. } => {
            let weights = clip(step, interpolate(tile::load(weights[0].simd, &averaged[row]), weights, alpha));
            averaged[row] = tile::store(weights);
            weights
        }
        _ => clip(step, weights),
    }
}

#[inline(always)]
fn decay_toward_anchor<S: Simd>(step: &RowUpdate, values: Vectors<S>, anchor: &[Tile], row: usize) -> Vectors<S> {
    match step.anchor_rate {
        Some(rate) => interpolate(values, tile::load(values[0].simd, &anchor[row]), rate),
        None => values,
    }
}

#[inline(always)]
fn interpolate<S: Simd>(start: Vectors<S>, end: Vectors<S>, fraction: f32) -> Vectors<S> {
    unrolled!(i < 4 => start[i] + (end[i] - start[i]) * fraction)
}

#[inline(always)]
fn clip<S: Simd>(step: &RowUpdate, values: Vectors<S>) -> Vectors<S> {
    let Some(clip) = step.clip else {
        return values;
    };
    let (min, max) = (f32x16::splat(values[0].simd, clip.min), f32x16::splat(values[0].simd, clip.max));
    // In this order of operands, a NaN value stays NaN.
    unrolled!(i < 4 => max.min(min.max(values[i])))
}
