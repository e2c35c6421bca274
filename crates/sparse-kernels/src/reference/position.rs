//! The forward and backward pass of one position, in the engine's units.

use super::activation::{Activated, activate, shift_to_factor};
use super::penalty;
use crate::{Arithmetic, Batch, Label, Output, Parameters, Penalties, Pooling, Rounding, Tensor, Topology};

/// Differences of nnue-pytorch's forward pass from the engine's. Only for comparison tests.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PytorchCompatibility {
    /// A factor on squared activations.
    pub square_gain: Option<f64>,
    /// Whether half the PSQT difference keeps its fractional part.
    pub fractional_psqt: bool,
}

/// A finished forward pass, with what the backward pass needs.
pub(super) struct Pass<'a> {
    topology: &'a Topology,
    weights: &'a Parameters,
    label: Label,
    /// Per perspective, the table and row of each active feature.
    rows: [Vec<(usize, usize)>; 2],
    /// Per perspective, the clamped accumulator.
    clamped: [Vec<f64>; 2],
    /// Per dense layer, its inputs.
    inputs: Vec<Vec<f64>>,
    /// The concatenated activations of all hidden layers.
    activations: Vec<Activated>,
    pub(super) output: Output,
}

impl<'a> Pass<'a> {
    pub(super) fn forward(
        topology: &'a Topology,
        compatibility: PytorchCompatibility,
        weights: &'a Parameters,
        batch: &Batch,
        position: usize,
    ) -> Self {
        let locate = |&index: &u32| {
            let mut tables = topology.transformer.index_ranges().enumerate();
            let (table, range) = tables.find(|(_, range)| range.contains(&(index as usize)))?;
            Some((table, index as usize - range.start))
        };
        let mut pass = Self {
            topology,
            weights,
            label: batch.labels()[position],
            rows: [0, 1].map(|side| batch.active(2 * position + side).iter().filter_map(locate).collect()),
            clamped: Default::default(),
            inputs: Vec::new(),
            activations: Vec::new(),
            output: Output::default(),
        };
        pass.clamped = [0, 1].map(|side| pass.accumulate(side));
        pass.inputs.push([0, 1].map(|side| pass.pool(side)).concat());

        let first = pass.forward_dense(0);
        let mut last = first.clone();
        for layer in 1..topology.stack.layer_count() {
            pass.activate(layer - 1, &last, compatibility.square_gain.unwrap_or(1.0));
            pass.inputs.push(pass.gather_inputs(layer));
            last = pass.forward_dense(layer);
        }

        let psqt_rounding = if compatibility.fractional_psqt { Rounding::None } else { topology.precision.activations };
        pass.output = Output {
            psqt: psqt_rounding.trunc((pass.sum_psqt(0) - pass.sum_psqt(1)) / 2.0),
            positional: topology.compute_positional(last[0], &first),
        };
        pass
    }

    fn accumulate(&self, side: usize) -> Vec<f64> {
        let transformer = &self.topology.transformer;
        let mut sums: Vec<f64> = self.weights[Tensor::TransformerBias].iter().map(|&bias| bias.into()).collect();
        for &(table, row) in &self.rows[side] {
            let weights = &self.weights[Tensor::Table(table)][row * transformer.width..];
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += f64::from(weight);
            }
        }
        let wrap = |sum: f64| match self.topology.precision.weights {
            Rounding::Engine => f64::from(sum as i64 as i16),
            Rounding::None => sum,
        };
        sums.into_iter().map(|sum| wrap(sum).clamp(0.0, transformer.max.into())).collect()
    }

    fn pool(&self, side: usize) -> Vec<f64> {
        let (clamped, rounding) = (&self.clamped[side], self.topology.precision.activations);
        match self.topology.transformer.pooling {
            Pooling::None => clamped.iter().map(|&value| rounding.floor(value)).collect(),
            Pooling::Square { shift } => {
                clamped.iter().map(|a| rounding.floor(a * a * shift_to_factor(shift))).collect()
            }
            Pooling::Product { shift } => {
                let (low, high) = clamped.split_at(clamped.len() / 2);
                low.iter().zip(high).map(|(a, b)| rounding.floor(a * b * shift_to_factor(shift))).collect()
            }
        }
    }

    /// The PSQT elements that a perspective reads.
    fn list_psqt_elements(&self, side: usize) -> impl Iterator<Item = (Tensor, usize)> {
        let buckets = self.topology.transformer.psqt_buckets;
        let rows = self.rows[side].iter().filter(move |_| buckets > 0);
        rows.map(move |&(table, row)| (Tensor::Psqt(table), row * buckets + usize::from(self.label.psqt_bucket)))
    }

    fn sum_psqt(&self, side: usize) -> f64 {
        self.list_psqt_elements(side).map(|(tensor, element)| f64::from(self.weights[tensor][element])).sum()
    }

    /// The rows of a layer's weight, and elements of its bias, that belong to this position's stack.
    fn get_neuron_range(&self, layer: usize) -> std::ops::Range<usize> {
        let (stack, outputs) = (usize::from(self.label.stack), self.topology.stack.dense(layer).outputs);
        stack * outputs..(stack + 1) * outputs
    }

    fn forward_dense(&self, layer: usize) -> Vec<f64> {
        let inputs = &self.inputs[layer];
        let output = |neuron: usize| {
            let weights = &self.weights[Tensor::Weight(layer)][neuron * inputs.len()..];
            let sum: f64 = inputs.iter().zip(weights).map(|(input, &weight)| input * f64::from(weight)).sum();
            let bias = self.weights[Tensor::Bias(layer)][neuron];
            if layer == self.topology.stack.hidden.len() {
                self.topology.compute_output_sum(sum, bias)
            } else {
                let shifts = self.topology.stack.get_shifts(layer);
                self.shift_right(self.shift_right(sum, shifts.products) + f64::from(bias), shifts.outputs)
            }
        };
        self.get_neuron_range(layer).map(output).collect()
    }

    fn shift_right(&self, value: f64, bits: u32) -> f64 {
        if bits == 0 { value } else { self.topology.get_stack_rounding().floor(value * shift_to_factor(bits)) }
    }

    /// The inputs of `layer`, which is at least 1.
    fn gather_inputs(&self, layer: usize) -> Vec<f64> {
        let (stack, mut inputs) = (&self.topology.stack, vec![0.0; self.topology.count_inputs(layer)]);
        for range in stack.list_input_ranges(layer) {
            for (input, activation) in inputs[range.first_input..].iter_mut().zip(&self.activations[range.activations])
            {
                *input += activation.value;
            }
        }
        inputs.into_iter().map(|input| self.shift_right(input, stack.get_shifts(layer).inputs)).collect()
    }

    /// The output of a hidden layer that its activation reads as 1.
    fn get_argument_scale(&self, layer: usize) -> f64 {
        let hidden = &self.topology.stack.hidden[layer];
        if hidden.arithmetic == Arithmetic::Float { hidden.dense.bias_scale.into() } else { 1.0 }
    }

    fn activate(&mut self, layer: usize, outputs: &[f64], square_gain: f64) {
        let (stack, rounding) = (&self.topology.stack, self.topology.get_stack_rounding());
        let (neuron_count, scale) = (stack.count_activated_neurons(layer), self.get_argument_scale(layer));
        for &branch in &stack.hidden[layer].activation {
            for neuron in 0..neuron_count {
                let multiplier = outputs.get(neuron_count + neuron).map_or(0.0, |output| output / scale);
                self.activations.push(activate(branch, rounding, square_gain, outputs[neuron] / scale, multiplier));
            }
        }
    }

    /// The gradient of a hidden layer's outputs, from that of the concatenated activations.
    fn activate_backward(&self, layer: usize, d_activations: &[f64]) -> Vec<f64> {
        let stack = &self.topology.stack;
        let (neuron_count, scale) = (stack.count_activated_neurons(layer), self.get_argument_scale(layer));
        let mut d_outputs = vec![0.0; stack.dense(layer).outputs];
        for (index, neuron) in stack.get_activation_range(layer).zip((0..neuron_count).cycle()) {
            d_outputs[neuron] += d_activations[index] * self.activations[index].derivative / scale;
            if stack.hidden[layer].is_gated() {
                d_outputs[neuron_count + neuron] +=
                    d_activations[index] * self.activations[index].multiplier_derivative / scale;
            }
        }
        d_outputs
    }

    /// This position's part of the penalties of `position_count` positions, and its gradient with respect to the
    /// first layer's inputs.
    pub(super) fn compute_penalty(&self, penalties: Penalties, position_count: usize) -> (f64, Vec<f64>) {
        let (scale, position_count) = (self.topology.stack.get_input_scale(), position_count as f64);
        let x: Vec<f64> = self.inputs[0].iter().map(|input| input / scale).collect();
        let (penalty, d_x) = penalty::compute_penalty(penalties, &x);
        (penalty / position_count, d_x.iter().map(|d_x| d_x / scale / position_count).collect())
    }

    /// Adds this position's gradient, given the derivative of the loss with respect to its raw output, and the
    /// gradient from [`Self::compute_penalty`].
    pub(super) fn backward(&self, derivative: f64, penalty_gradient: &[f64], gradients: &mut Parameters) {
        let stack = &self.topology.stack;
        let mut d_activations = vec![0.0; self.activations.len()];
        let mut d_outputs = vec![derivative * f64::from(self.topology.get_sum_derivative())];
        for layer in (1..stack.layer_count()).rev() {
            let d_inputs = self.backward_dense(layer, &d_outputs, gradients);
            for range in stack.list_input_ranges(layer) {
                for (sum, d_input) in d_activations[range.activations].iter_mut().zip(&d_inputs[range.first_input..]) {
                    *sum += d_input;
                }
            }
            d_outputs = self.activate_backward(layer - 1, &d_activations);
        }
        if let (Some(skip_derivatives), Some(last_two)) =
            (self.topology.get_skip_derivatives(), d_outputs.last_chunk_mut::<2>())
        {
            for (d_output, skip_derivative) in last_two.iter_mut().zip(skip_derivatives) {
                *d_output += derivative * f64::from(skip_derivative);
            }
        }

        let d_inputs = self.backward_dense(0, &d_outputs, gradients);
        let d_inputs: Vec<f64> = d_inputs.iter().zip(penalty_gradient).map(|(a, b)| a + b).collect();
        for (side, d_pooled) in d_inputs.chunks(d_inputs.len() / 2).enumerate() {
            let d_sums = self.pool_backward(side, d_pooled);
            add_to(&mut gradients[Tensor::TransformerBias], &d_sums);
            for &(table, row) in &self.rows[side] {
                add_to(&mut gradients[Tensor::Table(table)][row * d_sums.len()..], &d_sums);
            }
            for (tensor, element) in self.list_psqt_elements(side) {
                gradients[tensor][element] += (derivative * [0.5, -0.5][side]) as f32;
            }
        }
    }

    fn backward_dense(&self, layer: usize, d_outputs: &[f64], gradients: &mut Parameters) -> Vec<f64> {
        let inputs = &self.inputs[layer];
        let mut d_inputs = vec![0.0; inputs.len()];
        let shifts = self.topology.stack.get_shifts(layer);
        for (neuron, &d_output) in self.get_neuron_range(layer).zip(d_outputs) {
            let d_output = d_output * shift_to_factor(shifts.outputs);
            gradients[Tensor::Bias(layer)][neuron] += d_output as f32;
            // The divisor is 1 whenever there is more than one layer.
            let d_output = d_output * shift_to_factor(shifts.products) / f64::from(self.topology.stack.output_divisor);
            let weights = &self.weights[Tensor::Weight(layer)][neuron * inputs.len()..];
            let d_weights = &mut gradients[Tensor::Weight(layer)][neuron * inputs.len()..];
            for (index, input) in inputs.iter().enumerate() {
                d_weights[index] += (d_output * input) as f32;
                d_inputs[index] += d_output * f64::from(weights[index]) * shift_to_factor(shifts.inputs);
            }
        }
        d_inputs
    }

    fn pool_backward(&self, side: usize, d_pooled: &[f64]) -> Vec<f64> {
        let (transformer, clamped) = (&self.topology.transformer, &self.clamped[side]);
        let d_sum = |column: usize| match transformer.pooling {
            _ if clamped[column] <= 0.0 || clamped[column] >= f64::from(transformer.max) => 0.0,
            Pooling::None => d_pooled[column],
            Pooling::Square { shift } => d_pooled[column] * 2.0 * clamped[column] * shift_to_factor(shift),
            Pooling::Product { shift } => {
                let partner = (column + d_pooled.len()) % clamped.len();
                d_pooled[column % d_pooled.len()] * clamped[partner] * shift_to_factor(shift)
            }
        };
        (0..clamped.len()).map(d_sum).collect()
    }
}

fn add_to(sums: &mut [f32], values: &[f64]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += value as f32;
    }
}
