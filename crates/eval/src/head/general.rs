//! Any dense layers that a [`NetworkSpec`] describes.
//!
//! The loops are plain, and vectorize across a layer's outputs inside the dispatch. Floats are summed in the order
//! of their inputs, so every level gives the same result.

use fearless_simd::{Simd, dispatch};
use nnue_format::spec::{DenseLayerSpec, LayerInputs};
use nnue_format::{AnyNetwork, NetworkSpec, Part};

use super::first_layer::{FirstLayer, FirstLayerInput};
use super::number::Number;
use super::readout::Readout;
use crate::SimdLevel;

pub(crate) struct GeneralHead<T> {
    fc0: FirstLayer,
    layers: Vec<Layer<T>>,
    readout: Readout,
}

struct Layer<T> {
    spec: DenseLayerSpec,
    /// `[stack][input][output]`; empty for fc0.
    weights: Vec<T>,
    bias: Vec<T>,
}

pub(super) struct GeneralActivations<T: Number> {
    pub(super) input: FirstLayerInput,
    products: Vec<i64>,
    /// The inputs of a layer that reads two others.
    joined: Vec<T>,
    layers: Vec<LayerValues<T>>,
}

struct LayerValues<T: Number> {
    neurons: usize,
    sums: Vec<T::Sum>,
    outputs: Vec<T>,
    activations: Vec<T>,
}

impl<T: Number> GeneralActivations<T> {
    pub(super) fn is_active(&self, layer: usize, neuron: usize) -> bool {
        let LayerValues { activations, neurons, .. } = &self.layers[layer];
        activations[neuron..].iter().step_by(*neurons).any(|&value| value != T::default())
    }
}

impl<T: Number> Layer<T> {
    fn new(network: &AnyNetwork, index: usize, spec: &DenseLayerSpec) -> Self {
        let rows = if index == 0 { Vec::new() } else { T::read_tensor(network, Part::LayerWeights(index)) };
        let mut weights = Vec::with_capacity(rows.len());
        for stack in rows.chunks(spec.inputs * spec.outputs) {
            weights.extend((0..spec.inputs).flat_map(|input| stack[input..].iter().step_by(spec.inputs)));
        }
        Self { spec: spec.clone(), weights, bias: T::read_tensor(network, Part::LayerBias(index)) }
    }

    #[inline(always)]
    fn get_bias(&self, stack: usize) -> &[T] {
        &self.bias[stack * self.spec.outputs..][..self.spec.outputs]
    }

    #[inline(always)]
    fn forward(&self, stack: usize, inputs: &[T], values: &mut LayerValues<T>) {
        let (bias, weights) = (self.get_bias(stack), &self.weights[stack * self.spec.outputs * inputs.len()..]);
        if let [bias] = *bias {
            let sum = inputs.iter().zip(weights).fold(T::start_sum(bias), |sum, (&x, &w)| T::add_product(sum, x, w));
            values.outputs[0] = T::finish_sum(&self.spec, sum, bias);
            return;
        }
        values.sums.iter_mut().zip(bias).for_each(|(sum, &bias)| *sum = T::start_sum(bias));
        for (&input, column) in inputs.iter().zip(weights.chunks_exact(bias.len())) {
            for (sum, &weight) in values.sums.iter_mut().zip(column) {
                *sum = T::add_product(*sum, input, weight);
            }
        }
        for (output, (&sum, &bias)) in values.outputs.iter_mut().zip(values.sums.iter().zip(bias)) {
            *output = T::finish_sum(&self.spec, sum, bias);
        }
    }

    #[inline(always)]
    fn activate(&self, values: &mut LayerValues<T>) {
        for (branch, activations) in self.spec.activation.iter().zip(values.activations.chunks_mut(values.neurons)) {
            T::activate(branch, &values.outputs, activations);
        }
    }
}

impl<T: Number> GeneralHead<T> {
    pub(super) fn new(spec: &NetworkSpec, network: &AnyNetwork) -> Self {
        Self {
            fc0: FirstLayer::new(spec, network),
            layers: spec.layers.iter().enumerate().map(|(index, layer)| Layer::new(network, index, layer)).collect(),
            readout: Readout::new(spec),
        }
    }

    pub(super) fn new_activations(&self) -> GeneralActivations<T> {
        let allocate = |Layer { spec, .. }: &Layer<T>| LayerValues {
            neurons: spec.neurons,
            sums: vec![T::Sum::default(); spec.outputs],
            outputs: vec![T::default(); spec.outputs],
            activations: vec![T::default(); spec.activation_len()],
        };
        GeneralActivations {
            input: self.fc0.new_input(),
            products: vec![0; self.layers[0].spec.outputs],
            joined: Vec::with_capacity(self.layers.iter().map(|layer| layer.spec.activation_len()).sum()),
            layers: self.layers.iter().map(allocate).collect(),
        }
    }

    pub(super) fn forward(
        &self,
        level: SimdLevel,
        stack: usize,
        accumulators: [&[i16]; 2],
        activations: &mut GeneralActivations<T>,
    ) -> i32 {
        dispatch!(level.0, simd => self.forward_with(simd, stack, accumulators, activations))
    }

    #[inline(always)]
    fn forward_with<S: Simd>(
        &self,
        simd: S,
        stack: usize,
        accumulators: [&[i16]; 2],
        GeneralActivations { input, products, joined, layers }: &mut GeneralActivations<T>,
    ) -> i32 {
        self.fc0.forward(simd, stack, accumulators, input, products);
        let fc0 = &self.layers[0];
        for (output, (&products, &bias)) in layers[0].outputs.iter_mut().zip(products.iter().zip(fc0.get_bias(stack))) {
            *output = T::from_products(&fc0.spec, products, bias);
        }
        fc0.activate(&mut layers[0]);
        for (index, layer) in self.layers.iter().enumerate().skip(1) {
            let (earlier, later) = layers.split_at_mut(index);
            let (first, previous) = (&earlier[0].activations[..], &earlier[index - 1].activations[..]);
            joined.clear();
            match layer.spec.source {
                LayerInputs::Previous => joined.extend(previous),
                LayerInputs::Concatenated => joined.extend(first.iter().chain(previous)),
                LayerInputs::ConcatenatedReversed => joined.extend(previous.iter().chain(first)),
                LayerInputs::Sum => joined.extend(previous.iter().zip(first).map(|(&a, &b)| a.add(b))),
            }
            T::shift_inputs(&layer.spec, joined);
            layer.forward(stack, joined, &mut later[0]);
            layer.activate(&mut later[0]);
        }
        T::compute_positional(&self.readout, &layers[0].outputs, layers[layers.len() - 1].outputs[0])
    }
}
