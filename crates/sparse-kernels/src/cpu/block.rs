//! One block of positions with the same stack, through the dense layers and back.
//!
//! The first layer is taken a tile at a time, so its inputs and their gradients never leave the
//! first-level cache. The backward pass recomputes the inputs from the 8-bit accumulators.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::activation;
use super::layer::{Layer, LayerGradient};
use super::matmul::{BLOCK, Group, Panel};
use super::memory::Writer;
use super::pooling::{PoolingLayer, with_constant_pooling};
use super::shape::Shape;
use super::tile::{self, Element, Tile, Vectors};
use super::{dot, penalty};
use crate::Topology;
use crate::penalty::PenaltyFactors;
use crate::simd::{CacheLine, LANES, align_stack, unrolled};
use crate::topology::shift_to_factor;

/// The slots of up to [`BLOCK`] positions, by side, padded with the last position.
pub(super) struct Slots {
    sides: [[u32; BLOCK]; 2],
    len: usize,
}

impl Slots {
    pub(super) fn new(positions: &[u32], slots: &[u32]) -> Self {
        let position = |index: usize| positions[index.min(positions.len() - 1)] as usize;
        let sides = [0, 1].map(|side| std::array::from_fn(|index| slots[2 * position(index) + side]));
        Self { sides, len: positions.len() }
    }
}

/// The read-only inputs of a block.
pub(super) struct Context<'a, E: Element> {
    pub(super) level: Level,
    pub(super) topology: &'a Topology,
    pub(super) pooling_layer: PoolingLayer,
    pub(super) shapes: &'a [Shape],
    pub(super) layers: &'a [Layer],
    /// `[tile][slot]`
    pub(super) clamped: &'a [E::Clamped],
    pub(super) stride: usize,
}

/// The gradients that blocks add to, in the engine's units.
pub(super) struct GradientSums {
    pub(super) layers: Vec<LayerGradient>,
    pub(super) transformer_bias: Vec<Tile>,
    /// The blocks' part of the loss's penalties.
    pub(super) penalty: f64,
}

/// A block's intermediate values.
pub(super) struct Block {
    /// Per layer.
    outputs: Vec<Vec<Group>>,
    d_outputs: Vec<Vec<Group>>,
    /// Per hidden layer, the derivatives of its activations.
    derivatives: Vec<Vec<Group>>,
    /// Per layer, its shifted inputs; empty if it does not shift them.
    shifted_inputs: Vec<Vec<Panel>>,
    /// The activations of all hidden layers.
    values: Vec<Panel>,
    d_values: Vec<Panel>,
    /// The first layer's inputs, for the current tile and side.
    inputs: [Panel; 2],
    d_inputs: [Panel; 2],
    /// By side, the lanes of each accumulator gradient's squared norm.
    squares: [[CacheLine; BLOCK]; 2],
}

/// The destinations of the accumulator gradients of one tile and side.
struct TileGradient<'a> {
    bias: &'a mut Tile,
    squares: &'a mut [CacheLine; BLOCK],
    gradients: &'a Writer<'a, 2>,
    /// The index in `gradients` of the tile's first slot.
    first_index: usize,
}

impl TileGradient<'_> {
    /// # Safety
    ///
    /// As for [`Writer::write`].
    #[allow(unsafe_code)]
    #[inline(always)]
    unsafe fn write<S: Simd>(&mut self, position: usize, slot: u32, gradient: Vectors<S>) {
        tile::add_to(self.bias, gradient);
        let squares = unrolled!(i < 2 => gradient[i].mul_add(gradient[i], gradient[i + 2] * gradient[i + 2]));
        self.squares[position].add(squares[0] + squares[1]);
        // SAFETY: the caller writes each element once.
        unsafe {
            self.gradients.write(gradient[0].simd, self.first_index + slot as usize, tile::pack_gradient(gradient))
        };
    }
}

impl Block {
    pub(super) fn new(shapes: &[Shape]) -> Box<Self> {
        let groups = || shapes.iter().map(|shape| vec![Zeroable::zeroed(); shape.groups]).collect();
        let panels = || vec![Zeroable::zeroed(); shapes.last().map_or(0, |shape| shape.activation_panels.end)];
        let activations = shapes.iter().filter_map(|shape| shape.activation.as_ref());
        let count_shifted_panels = |shape: &Shape| if shape.shifts.inputs > 0 { shape.panels.len() } else { 0 };
        Box::new(Self {
            outputs: groups(),
            d_outputs: groups(),
            values: panels(),
            derivatives: activations
                .map(|activation| vec![Zeroable::zeroed(); activation.derivative_count()])
                .collect(),
            shifted_inputs: shapes.iter().map(|shape| vec![Zeroable::zeroed(); count_shifted_panels(shape)]).collect(),
            d_values: panels(),
            inputs: Zeroable::zeroed(),
            d_inputs: Zeroable::zeroed(),
            squares: Zeroable::zeroed(),
        })
    }

    /// The forward pass, which also prefetches the accumulators of the `next` block.
    pub(super) fn forward<E: Element>(&mut self, context: &Context<'_, E>, slots: &Slots, next: Option<&Slots>) {
        let Context { level, pooling_layer, shapes, layers, .. } = *context;
        layers[0].initialize_outputs(&shapes[0], &mut self.outputs[0]);
        let mut panels = 0..0;
        for side in 0..2 {
            for tile in context.clamped.chunks_exact(context.stride) {
                panels = panels.end..panels.end + pooling_layer.panel_count();
                let upcoming_slots = &next.unwrap_or(slots).sides[side];
                let (slots, outputs) = (&slots.sides[side], &mut self.outputs[0]);
                if let Some((sum, weights)) = layers[0].get_output_weights(panels.clone()) {
                    dot::forward_tile::<E>(
                        level,
                        pooling_layer,
                        (sum, &weights),
                        tile,
                        [slots, upcoming_slots],
                        &mut outputs[0],
                    );
                    continue;
                }
                pooling_layer.forward::<E>(level, tile, slots, upcoming_slots, &mut self.inputs);
                for (panel, inputs) in panels.clone().zip(&self.inputs) {
                    layers[0].forward(level, panel, inputs, outputs);
                }
            }
        }
        for (layer, activation) in shapes.iter().filter_map(|shape| shape.activation.as_ref()).enumerate() {
            layers[layer].finish_outputs(level, &shapes[layer], &mut self.outputs[layer]);
            let values = &mut self.values[shapes[layer].activation_panels.clone()];
            activation.forward(level, &self.outputs[layer], values, &mut self.derivatives[layer]);

            let (next, shape) = (layer + 1, &shapes[layer + 1]);
            let mut inputs = &self.values[shape.panels.clone()];
            if shape.shifts.inputs > 0 {
                let factor = shift_to_factor(shape.shifts.inputs);
                activation::shift_inputs(level, shape.rounding, factor, inputs, &mut self.shifted_inputs[next]);
                inputs = &self.shifted_inputs[next];
            }
            layers[next].initialize_outputs(shape, &mut self.outputs[next]);
            for (panel, inputs) in inputs.iter().enumerate() {
                layers[next].forward(level, panel, inputs, &mut self.outputs[next]);
            }
        }
    }

    /// One position's positional output, after [`Self::forward`].
    #[inline(always)]
    pub(super) fn compute_positional<E: Element>(&self, context: &Context<'_, E>, position: usize) -> f64 {
        let (topology, last) = (context.topology, context.layers.len() - 1);
        let first = |neuron: usize| self.outputs[0][neuron / LANES][position][0].0[neuron % LANES];
        let last_two = unrolled!(i < 2 => first(topology.stack.dense(0).outputs.saturating_sub(2 - i)));
        topology
            .compute_positional(context.layers[last].compute_output(topology, &self.outputs[last], position), &last_two)
    }

    /// Backpropagates to the first layer's outputs, given the loss's derivative with respect to each raw output.
    pub(super) fn backward_hidden<E: Element>(
        &mut self,
        context: &Context<'_, E>,
        derivatives: &[f32; BLOCK],
        sums: &mut GradientSums,
    ) {
        let Context { level, topology, shapes, layers, .. } = *context;
        let last = topology.stack.hidden.len();
        for ([d_output], derivative) in self.d_outputs[last][0].iter_mut().zip(derivatives) {
            d_output.0[0] = derivative * topology.get_sum_derivative();
        }
        bytemuck::fill_zeroes(&mut self.d_values);
        for layer in (1..=last).rev() {
            let d_outputs = &self.d_outputs[layer];
            sums.layers[layer].add_bias(d_outputs);
            for (panel, index) in shapes[layer].panels.clone().enumerate() {
                let inputs = self.shifted_inputs[layer].get(panel).unwrap_or(&self.values[index]);
                sums.layers[layer].add_weights(level, panel, inputs, d_outputs);
                layers[layer].backward(level, panel, d_outputs, &mut self.d_values[index]);
            }
            let previous = &shapes[layer - 1];
            if let Some(activation) = &previous.activation {
                let d_values = &self.d_values[previous.activation_panels.clone()];
                activation.backward(level, d_values, &self.derivatives[layer - 1], &mut self.d_outputs[layer - 1]);
            }
        }
        for (offset, skip_derivative) in [2, 1].into_iter().zip(topology.get_skip_derivatives().into_iter().flatten()) {
            let neuron = topology.stack.dense(0).outputs - offset;
            for ([d_output], derivative) in self.d_outputs[0][neuron / LANES].iter_mut().zip(derivatives) {
                d_output.0[neuron % LANES] += derivative * skip_derivative;
            }
        }
        sums.layers[0].add_bias(&self.d_outputs[0]);
        if last == 0 {
            for [d_output] in &mut self.d_outputs[0][0] {
                d_output.0[0] /= topology.stack.output_divisor;
            }
        }
    }

    /// Backpropagates through the first layer and writes the accumulators' gradients as `[tile][slot]`.
    ///
    /// # Safety
    ///
    /// No slot may be passed twice for the buffer behind `gradients`.
    #[allow(unsafe_code)]
    pub(super) unsafe fn backward_first<E: Element>(
        &mut self,
        context: &Context<'_, E>,
        slots: &Slots,
        penalties: Option<PenaltyFactors>,
        sums: &mut GradientSums,
        gradients: &Writer<'_, 2>,
    ) {
        let Context { level, pooling_layer, layers, stride, .. } = *context;

        self.squares = Zeroable::zeroed();
        let mut panels = 0..0;
        for side in 0..2 {
            for (index, tile) in context.clamped.chunks_exact(stride).enumerate() {
                panels = panels.end..panels.end + pooling_layer.panel_count();
                // Without hidden layers the products are so small that they are done in registers below.
                let direct = layers[0].get_output_weights(panels.clone()).map(|(_, weights)| weights);
                let direct = direct.filter(|_| penalties.is_none());
                if direct.is_none() {
                    pooling_layer.forward::<E>(level, tile, &slots.sides[side], &slots.sides[side], &mut self.inputs);
                    for (panel, (inputs, d_inputs)) in panels.clone().zip(self.inputs.iter().zip(&mut self.d_inputs)) {
                        sums.layers[0].add_weights(level, panel, inputs, &self.d_outputs[0]);
                        *d_inputs = Zeroable::zeroed();
                        if let Some(factors) = penalties {
                            sums.penalty +=
                                f64::from(penalty::compute_penalty(level, factors, inputs, slots.len, d_inputs));
                        }
                        layers[0].backward(level, panel, &self.d_outputs[0], d_inputs);
                    }
                }
                let (d_outputs, d_inputs, squares) = (&self.d_outputs[0][0], &self.d_inputs, &mut self.squares[side]);
                let (slots, bias) = (&slots.sides[side][..slots.len], &mut sums.transformer_bias[index]);
                let mut output = TileGradient { bias, squares, gradients, first_index: index * stride };
                if let Some(weights) = &direct {
                    let mut d_weights = Tile::default();
                    dispatch!(level, simd => {
                        align_stack();
                        with_constant_pooling!(pooling_layer => for (position, &slot) in slots.iter().enumerate() {
                            let (clamped, d_output) = (E::unpack(simd, &tile[slot as usize]), d_outputs[position][0].0[0]);
                            let pooled = pooling_layer.apply::<_, E>(clamped);
                            d_weights = tile::store(unrolled!(i < 4 => pooled[i].mul_add(d_output, d_weights[i].load(simd))));
                            let d_pooled = unrolled!(i < 4 => weights[i].load(simd) * d_output);
                            // SAFETY: each tile of a slot is written once, and the caller repeats no slot.
                            unsafe { output.write(position, slot, pooling_layer.backward(clamped, d_pooled)) };
                        });
                    });
                    sums.layers[0].add_output_weights(panels.clone(), &d_weights);
                } else {
                    dispatch!(level, simd => {
                        align_stack();
                        for (position, &slot) in slots.iter().enumerate() {
                            let clamped = E::unpack(simd, &tile[slot as usize]);
                            let d_pooled = unrolled!(i < 4 => d_inputs[i / 2][position][i % 2].load(simd));
                            // SAFETY: as above.
                            unsafe { output.write(position, slot, pooling_layer.backward(clamped, d_pooled)) };
                        }
                    });
                }
            }
        }
    }

    /// By side, the L2 norm of a position's accumulator gradient, after [`Self::backward_first`].
    #[inline(always)]
    pub(super) fn compute_gradient_norms(&self, position: usize) -> [f32; 2] {
        unrolled!(side < 2 => {
            // Four independent sums, so that this vectorizes.
            let lanes = &self.squares[side][position].0;
            let sums = unrolled!(i < 4 => (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12]));
            sums.iter().sum::<f32>().sqrt()
        })
    }
}
