//! A dense layer's weights and gradients, padded and split into the blocks of the matrix multiplications.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use super::activation::floor;
use super::dot::{self, Sum};
use super::matmul::{self, BLOCK, ByInput, ByOutput, Group, PANEL, Panel};
use super::shape::Shape;
use super::tile::Tile;
use crate::simd::{CacheLine, LANES, as_floats, as_floats_mut};
use crate::topology::{MAX_EXACT_INTEGER, shift_to_factor};
use crate::{Parameters, Rounding, Shifts, Tensor, Topology, quantization};

/// One stack's layer in the engine's units. Blocks are ordered `[panel][group]`.
///
/// A hidden layer computes a group of outputs at a time. The last layer's one output would waste a group's other
/// lanes, so they hold partial sums.
pub(super) struct Layer {
    /// For a hidden layer's forward pass, in the element type of `sum`.
    by_input: Vec<ByInput>,
    /// For the backward pass, and the last layer's forward pass.
    by_output: Vec<ByOutput>,
    bias: Vec<CacheLine>,
    sum: Sum,
    is_last: bool,
}

impl Layer {
    pub(super) fn new(shape: &Shape) -> Self {
        Self {
            by_input: vec![Zeroable::zeroed(); if shape.is_last() { 0 } else { shape.block_count() }],
            by_output: vec![Zeroable::zeroed(); shape.block_count()],
            bias: vec![CacheLine::default(); shape.groups],
            sum: if shape.max_integer_input.is_some() { Sum::Integer } else { Sum::Float },
            is_last: shape.is_last(),
        }
    }

    pub(super) fn load(&mut self, level: Level, shape: &Shape, weights: &Parameters, stack: usize) {
        let outputs = shape.output_lanes.len();
        let rows =
            weights[Tensor::Weight(shape.layer)][stack * outputs * shape.input_count..].chunks(shape.input_count);
        let biases = &weights[Tensor::Bias(shape.layer)][stack * outputs..];
        for ((&output_lane, row), &bias) in shape.output_lanes.iter().zip(rows).zip(biases) {
            as_floats_mut(&mut self.bias)[output_lane] = bias;
            for run in &shape.input_runs {
                let (block, block_row) = shape.locate_row(run.panel, output_lane);
                as_floats_mut(&mut self.by_output[block][block_row])[run.lanes.clone()]
                    .copy_from_slice(&row[run.first_column..][..run.lanes.len()]);
            }
        }
        if self.is_last {
            return;
        }
        dispatch!(level, simd => {
            for (by_input, by_output) in self.by_input.iter_mut().zip(&self.by_output) {
                transpose(by_output, by_input);
            }
            let needs_integers = shape.max_integer_input.is_some_and(|max| self.can_exceed_floats(simd, max));
            self.sum = if needs_integers { Sum::Integer } else { Sum::Float };
            if needs_integers {
                for [line] in self.by_input.as_flattened_mut() {
                    *line = CacheLine::new(line.load(simd).to_int::<i32x16<_>>());
                }
            }
        });
        if shape.shifts.inputs > 0 {
            let factor = shift_to_factor(shape.shifts.inputs);
            as_floats_mut(&mut self.by_output).iter_mut().for_each(|weight| *weight *= factor);
        }
    }

    /// Whether a partial sum can exceed the integers that are exact in a float. The weights' actual magnitudes keep
    /// most layers below that, and float products are about three times as fast as integer ones.
    #[inline(always)]
    fn can_exceed_floats<S: Simd>(&self, simd: S, max_input: f32) -> bool {
        let mut can_exceed = false;
        for (group, bias) in self.bias.iter().enumerate() {
            let mut magnitudes = f32x16::splat(simd, 0.0);
            for block in self.by_input[group..].iter().step_by(self.bias.len()) {
                for [line] in block {
                    magnitudes += line.load(simd).abs();
                }
            }
            let bounds = magnitudes * max_input + bias.load(simd).abs();
            can_exceed |= bounds.simd_ge(MAX_EXACT_INTEGER).any_true();
        }
        can_exceed
    }

    /// Whether the sums of products start from the bias.
    fn starts_from_bias(&self, shape: &Shape) -> bool {
        !self.is_last && self.sum == Sum::Float && shape.shifts.products == 0
    }

    /// Must be called before [`Self::forward`].
    pub(super) fn initialize_outputs(&self, shape: &Shape, outputs: &mut [Group]) {
        for (group, &bias) in outputs.iter_mut().zip(&self.bias) {
            *group = [[if self.starts_from_bias(shape) { bias } else { CacheLine::default() }]; BLOCK];
        }
    }

    /// Adds one panel's contribution to the outputs.
    pub(super) fn forward(&self, level: Level, panel: usize, inputs: &Panel, outputs: &mut [Group]) {
        if self.is_last {
            return dot::forward(level, self.sum, inputs, &self.by_output[panel][0], &mut outputs[0]);
        }
        let blocks = &self.by_input[panel * outputs.len()..];
        if self.sum == Sum::Integer {
            return matmul::forward_integers(level, inputs, blocks, outputs);
        }
        for (group, weights) in outputs.iter_mut().zip(blocks) {
            matmul::forward(level, inputs, weights, group);
        }
    }

    /// For a hidden layer, once all panels are added: applies the shifts and the bias, and leaves floats.
    pub(super) fn finish_outputs(&self, level: Level, shape: &Shape, outputs: &mut [Group]) {
        let (Shifts { products: product_shift, outputs: output_shift, .. }, starts_from_bias) =
            (shape.shifts, self.starts_from_bias(shape));
        if starts_from_bias && output_shift == 0 {
            return;
        }
        let [product_factor, output_factor] = [product_shift, output_shift].map(shift_to_factor);
        let output_rounding = if output_shift > 0 { shape.rounding } else { Rounding::None };
        dispatch!(level, simd => for (group, bias) in outputs.iter_mut().zip(&self.bias) {
            let bias = bias.load(simd);
            for [line] in group {
                *line = CacheLine::new(if self.sum == Sum::Integer {
                    let products: i32x16<_> = line.load_as(simd);
                    (((products >> product_shift) + bias.to_int::<i32x16<_>>()) >> output_shift).to_float()
                } else {
                    let sum = line.load(simd);
                    let sum = if starts_from_bias { sum } else { floor(shape.rounding, sum * product_factor) + bias };
                    floor(output_rounding, sum * output_factor)
                });
            }
        });
    }

    /// For the last layer only: its sum type, and the weights of one or two panels, padded with zeros.
    pub(super) fn get_output_weights(&self, panels: Range<usize>) -> Option<(Sum, Tile)> {
        if !self.is_last {
            return None;
        }
        let mut weights = Tile::default();
        for (lines, block) in weights.chunks_exact_mut(2).zip(&self.by_output[panels]) {
            lines.copy_from_slice(&block[0]);
        }
        Some((self.sum, weights))
    }

    /// One position's output of the last layer, once all panels are added.
    #[inline(always)]
    pub(super) fn compute_output(&self, topology: &Topology, outputs: &[Group], position: usize) -> f64 {
        topology.compute_output_sum(self.sum.reduce(&outputs[0][position][0]), self.bias[0].0[0])
    }

    /// Adds to the gradient of one panel's inputs, before their shift.
    pub(super) fn backward(&self, level: Level, panel: usize, d_outputs: &[Group], d_inputs: &mut Panel) {
        if self.is_last {
            return dot::backward(level, &d_outputs[0], &self.by_output[panel][0], d_inputs);
        }
        for (group, weights) in d_outputs.iter().zip(&self.by_output[panel * d_outputs.len()..]) {
            matmul::backward(level, group, weights, d_inputs);
        }
    }
}

#[inline(always)]
fn transpose(by_output: &ByOutput, by_input: &mut ByInput) {
    let by_output: &[[f32; PANEL]; LANES] = bytemuck::cast_ref(by_output);
    for (input, [line]) in by_input.iter_mut().enumerate() {
        for (weight, row) in line.0.iter_mut().zip(by_output) {
            *weight = row[input];
        }
    }
}

/// The gradient of a [`Layer`].
pub(super) struct LayerGradient {
    weights: Vec<ByOutput>,
    /// The sum of the gradients of the products, which lacks the factor of their shift.
    bias: Vec<CacheLine>,
    is_last: bool,
}

impl LayerGradient {
    pub(super) fn new(shape: &Shape) -> Self {
        Self {
            weights: vec![Zeroable::zeroed(); shape.block_count()],
            bias: vec![CacheLine::default(); shape.groups],
            is_last: shape.is_last(),
        }
    }

    pub(super) fn clear(&mut self) {
        bytemuck::fill_zeroes(&mut self.weights);
        bytemuck::fill_zeroes(&mut self.bias);
    }

    pub(super) fn add_weights(&mut self, level: Level, panel: usize, inputs: &Panel, d_outputs: &[Group]) {
        if self.is_last {
            return dot::add_weight_gradient(level, &d_outputs[0], inputs, &mut self.weights[panel][0]);
        }
        for (group, d_weights) in d_outputs.iter().zip(&mut self.weights[panel * d_outputs.len()..]) {
            matmul::add_weight_gradient(level, group, inputs, d_weights);
        }
    }

    /// Adds the gradient of the weights that [`Layer::get_output_weights`] returned.
    pub(super) fn add_output_weights(&mut self, panels: Range<usize>, d_weights: &Tile) {
        for (block, lines) in self.weights[panels].iter_mut().zip(d_weights.chunks_exact(2)) {
            quantization::add(as_floats_mut(&mut block[0]), as_floats(lines));
        }
    }

    pub(super) fn add_bias(&mut self, d_outputs: &[Group]) {
        for (group, bias) in d_outputs.iter().zip(&mut self.bias) {
            for [line] in group {
                quantization::add(&mut bias.0, &line.0);
            }
        }
    }

    #[inline(always)]
    pub(super) fn accumulate(&mut self, other: &Self) {
        quantization::add(as_floats_mut(&mut self.weights), as_floats(&other.weights));
        quantization::add(as_floats_mut(&mut self.bias), as_floats(&other.bias));
    }

    /// Adds the weights' gradient to one stack's part of the unpadded tensor.
    #[inline(always)]
    pub(super) fn export_weights(&self, shape: &Shape, d_weights: &mut [f32]) {
        for (&output_lane, row) in shape.output_lanes.iter().zip(d_weights.chunks_exact_mut(shape.input_count)) {
            for run in &shape.input_runs {
                let (block, block_row) = shape.locate_row(run.panel, output_lane);
                let lanes = &as_floats(&self.weights[block][block_row])[run.lanes.clone()];
                quantization::add(&mut row[run.first_column..], lanes);
            }
        }
    }

    /// Writes the bias's gradient to one stack's part of the unpadded tensor.
    pub(super) fn export_bias(&self, shape: &Shape, d_bias: &mut [f32]) {
        let factor = shift_to_factor(shape.shifts.products).recip();
        for (d_bias, &output_lane) in d_bias.iter_mut().zip(&shape.output_lanes) {
            *d_bias = as_floats(&self.bias)[output_lane] * factor;
        }
    }
}
