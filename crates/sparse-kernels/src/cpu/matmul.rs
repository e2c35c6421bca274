//! The three matrix products of a dense layer, on blocks of 32 positions, 32 inputs and 16 outputs.
//!
//! All sizes are constants, so the loops have no bounds checks and keep their sums in registers.
//! Float sums of the engine's integers are exact while they stay below 2^24.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use crate::simd::{CacheLine, LANES, unrolled};

/// Positions that go through the dense layers together.
pub(super) const BLOCK: usize = 32;
/// Inputs in a [`Panel`].
pub(super) const PANEL: usize = 2 * LANES;

/// 32 inputs of each position.
pub(super) type Panel = [[CacheLine; 2]; BLOCK];
/// 16 outputs of each position.
pub(super) type Group = [[CacheLine; 1]; BLOCK];
/// The weights between a panel and a group, as `[input][output]`.
pub(super) type ByInput = [[CacheLine; 1]; PANEL];
/// The same as `[output][input]`.
pub(super) type ByOutput = [[CacheLine; 2]; LANES];

/// `outputs += inputs * weights`
pub(super) fn forward(level: Level, inputs: &Panel, weights: &ByInput, outputs: &mut Group) {
    let inputs: &[[f32; PANEL]; BLOCK] = bytemuck::cast_ref(inputs);
    dispatch!(level, simd => multiply_add(simd, RowMajor(inputs), weights, outputs));
}

/// As [`forward`] for each group, with weights and outputs that hold wrapping 32-bit integers.
pub(super) fn forward_integers(level: Level, inputs: &Panel, weights: &[ByInput], outputs: &mut [Group]) {
    let mut integers = *inputs;
    dispatch!(level, simd => {
        for line in integers.as_flattened_mut() {
            *line = CacheLine::new(line.load(simd).to_int::<i32x16<_>>());
        }
        let integers: &[[i32; PANEL]; BLOCK] = bytemuck::cast_ref(&integers);
        for (group, weights) in outputs.iter_mut().zip(weights) {
            multiply_add(simd, RowMajor(integers), weights, group);
        }
    });
}

/// `d_inputs += d_outputs * transposed weights`
pub(super) fn backward(level: Level, d_outputs: &Group, weights: &ByOutput, d_inputs: &mut Panel) {
    let d_outputs: &[[f32; LANES]; BLOCK] = bytemuck::cast_ref(d_outputs);
    dispatch!(level, simd => multiply_add(simd, RowMajor(d_outputs), weights, d_inputs));
}

/// `d_weights += transposed d_outputs * inputs`
pub(super) fn add_weight_gradient(level: Level, d_outputs: &Group, inputs: &Panel, d_weights: &mut ByOutput) {
    let d_outputs: &[[f32; LANES]; BLOCK] = bytemuck::cast_ref(d_outputs);
    dispatch!(level, simd => multiply_add(simd, Transposed(d_outputs), inputs, d_weights));
}

/// The element type of a product.
trait Scalar: Copy {
    /// `self * right + sum`, where the vectors hold the bits of this type.
    fn multiply_add<S: Simd>(self, right: f32x16<S>, sum: f32x16<S>) -> f32x16<S>;
}

impl Scalar for f32 {
    #[inline(always)]
    fn multiply_add<S: Simd>(self, right: f32x16<S>, sum: f32x16<S>) -> f32x16<S> {
        right.mul_add(self, sum)
    }
}

impl Scalar for i32 {
    #[inline(always)]
    fn multiply_add<S: Simd>(self, right: f32x16<S>, sum: f32x16<S>) -> f32x16<S> {
        (right.bitcast::<i32x16<S>>() * self + sum.bitcast::<i32x16<S>>()).bitcast()
    }
}

/// The left operand, whose elements are broadcast.
trait LeftOperand<const ROWS: usize, const INNER: usize>: Copy {
    fn get(self, row: usize, inner: usize) -> impl Scalar;
}

#[derive(Clone, Copy)]
struct RowMajor<'a, T, const ROWS: usize, const INNER: usize>(&'a [[T; INNER]; ROWS]);

#[derive(Clone, Copy)]
struct Transposed<'a, const ROWS: usize, const INNER: usize>(&'a [[f32; ROWS]; INNER]);

impl<T: Scalar, const ROWS: usize, const INNER: usize> LeftOperand<ROWS, INNER> for RowMajor<'_, T, ROWS, INNER> {
    #[inline(always)]
    fn get(self, row: usize, inner: usize) -> impl Scalar {
        self.0[row][inner]
    }
}

impl<const ROWS: usize, const INNER: usize> LeftOperand<ROWS, INNER> for Transposed<'_, ROWS, INNER> {
    #[inline(always)]
    fn get(self, row: usize, inner: usize) -> impl Scalar {
        self.0[inner][row]
    }
}

/// Takes as many rows at once as the level has registers for.
#[inline(always)]
fn multiply_add<S: Simd, const ROWS: usize, const INNER: usize, const WIDTH: usize>(
    simd: S,
    left: impl LeftOperand<ROWS, INNER>,
    right: &[[CacheLine; WIDTH]; INNER],
    sums: &mut [[CacheLine; WIDTH]; ROWS],
) {
    match (S::f32s::LEN == LANES, WIDTH) {
        (true, 1) => multiply_add_tiled::<S, ROWS, INNER, WIDTH, 16>(simd, left, right, sums),
        (true, _) => multiply_add_tiled::<S, ROWS, INNER, WIDTH, 8>(simd, left, right, sums),
        (false, 1) => multiply_add_tiled::<S, ROWS, INNER, WIDTH, 4>(simd, left, right, sums),
        (false, _) => multiply_add_tiled::<S, ROWS, INNER, WIDTH, 2>(simd, left, right, sums),
    }
}

#[inline(always)]
fn multiply_add_tiled<S: Simd, const ROWS: usize, const INNER: usize, const WIDTH: usize, const TILE_ROWS: usize>(
    simd: S,
    left: impl LeftOperand<ROWS, INNER>,
    right: &[[CacheLine; WIDTH]; INNER],
    sums: &mut [[CacheLine; WIDTH]; ROWS],
) {
    for tile in 0..ROWS / TILE_ROWS {
        let first = tile * TILE_ROWS;
        let mut registers = unrolled!(row < TILE_ROWS => unrolled!(i < WIDTH => sums[first + row][i].load(simd)));
        for (inner, right) in right.iter().enumerate() {
            let right = unrolled!(i < WIDTH => right[i].load(simd));
            for (row, registers) in registers.iter_mut().enumerate() {
                let factor = left.get(first + row, inner);
                *registers = unrolled!(i < WIDTH => factor.multiply_add(right[i], registers[i]));
            }
        }
        for (row, registers) in registers.iter().enumerate() {
            sums[first + row] = unrolled!(i < WIDTH => CacheLine::new(registers[i]));
        }
    }
}
