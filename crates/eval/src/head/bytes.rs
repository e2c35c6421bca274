//! Three dense layers whose weights and activations all fit bytes, as Stockfish's do, in SIMD order.
//!
//! The activations of fc0 and then fc1 lie in one buffer, in chunks of 16 neurons: their squares,
//! if the head has them, and then their clipped values. The weights are rearranged to match, with
//! zeros for padding and for what a layer does not read. So all such heads run the same code.

use fearless_simd::{Simd, dispatch};
use nnue_format::spec::{Arithmetic, DenseLayerSpec, LayerInputs};
use nnue_format::{AnyNetwork, NetworkSpec, Part, Tensor};

use super::integers::read_integers;
use super::readout::Readout;
use crate::kernels::{BYTES, ByteInput, HiddenActivation, PackedLayer, SimdLevel, TransformerActivation, dot};

pub(super) struct ByteActivations {
    input: ByteInput,
    fc0: Tensor<i32>,
    fc1: Tensor<i32>,
    hidden: Tensor<u8>,
    shape: Shape,
}

#[derive(Clone, Copy)]
struct Shape {
    /// Inputs of fc0.
    inputs: usize,
    /// Outputs of fc0 and fc1.
    outputs: [usize; 2],
    activations: [HiddenActivation; 2],
    /// The offset of the activations of fc1 in the hidden buffer.
    fc1_start: usize,
}

impl ByteActivations {
    pub(super) fn transformer(&self) -> &[u8] {
        self.input.values()
    }

    pub(super) fn is_active(&self, layer: usize, neuron: usize) -> bool {
        let values = &self.hidden[layer * self.shape.fc1_start..];
        self.shape.activations[layer].get_neuron_offsets(neuron).any(|offset| values[offset] != 0)
    }
}

struct PackedStack {
    fc0: PackedLayer,
    fc1: PackedLayer,
    fc2_weights: Tensor<i8>,
    fc2_bias: i32,
}

pub(crate) struct ByteHead {
    transformer: TransformerActivation,
    shape: Shape,
    stacks: Vec<PackedStack>,
    readout: Readout,
}

impl ByteHead {
    /// `None` if this form cannot express the net.
    pub(super) fn new(spec: &NetworkSpec, network: &AnyNetwork) -> Option<Self> {
        let is_plain_sum = |layers: &&[DenseLayerSpec]| {
            layers.iter().all(|layer| {
                (layer.arithmetic, layer.input_shift, layer.product_divisor, layer.product_shift, layer.output_shift)
                    == (Arithmetic::Integer, 0, 1, 0, 0)
            })
        };
        let [fc0, fc1, fc2] = Some(&spec.layers[..]).filter(is_plain_sum)? else {
            return None;
        };
        let transformer = TransformerActivation::new(&spec.transformer)?;
        let hidden = [HiddenActivation::new(&fc0.activation)?, HiddenActivation::new(&fc1.activation)?];
        let fc1_start = hidden[0].len(PackedLayer::padded_outputs(fc0.outputs));
        let hidden_len = fc1_start + hidden[1].len(PackedLayer::padded_outputs(fc1.outputs));

        let fc1_columns: Vec<usize> = hidden[0].get_offsets(fc0.neurons).collect();
        let mut fc2_columns = match fc2.source {
            LayerInputs::Previous => Vec::new(),
            LayerInputs::Concatenated => fc1_columns.clone(),
            LayerInputs::ConcatenatedReversed | LayerInputs::Sum => return None,
        };
        fc2_columns.extend(hidden[1].get_offsets(fc1.neurons).map(|offset| fc1_start + offset));

        let read_layer = |layer| -> Option<(Vec<i32>, Vec<i8>)> {
            read_integers(network, Part::LayerBias(layer)).zip(read_integers(network, Part::LayerWeights(layer)))
        };
        let tensors = [read_layer(0)?, read_layer(1)?, read_layer(2)?];
        let pack = |stack: usize| {
            let [first, second, last] = [0, 1, 2].map(|layer| {
                let (DenseLayerSpec { inputs, outputs, .. }, (bias, weights)) = (&spec.layers[layer], &tensors[layer]);
                (&bias[stack * outputs..][..*outputs], &weights[stack * outputs * inputs..][..outputs * inputs])
            });
            let mut fc2_weights = Tensor::zeroed(hidden_len.next_multiple_of(BYTES));
            for (&column, &weight) in fc2_columns.iter().zip(last.1) {
                fc2_weights[column] = weight;
            }
            PackedStack {
                fc0: PackedLayer::for_byte_input(first.0, first.1),
                fc1: PackedLayer::new(second.0, second.1, &fc1_columns, fc1_start),
                fc2_weights,
                fc2_bias: last.0[0],
            }
        };
        Some(Self {
            transformer,
            stacks: (0..spec.stack_selector.stack_count()).map(pack).collect(),
            shape: Shape { inputs: fc0.inputs, outputs: [fc0.outputs, fc1.outputs], activations: hidden, fc1_start },
            readout: Readout::new(spec),
        })
    }

    pub(super) fn new_activations(&self) -> ByteActivations {
        let Shape { inputs, outputs: [fc0, fc1], .. } = self.shape;
        ByteActivations {
            input: ByteInput::new(inputs),
            fc0: Tensor::zeroed(PackedLayer::padded_outputs(fc0)),
            fc1: Tensor::zeroed(PackedLayer::padded_outputs(fc1)),
            hidden: Tensor::zeroed(self.stacks[0].fc2_weights.len()),
            shape: self.shape,
        }
    }

    pub(super) fn forward(
        &self,
        level: SimdLevel,
        stack: usize,
        accumulators: [&[i16]; 2],
        activations: &mut ByteActivations,
    ) -> i32 {
        let stack = &self.stacks[stack];
        let output = dispatch!(level.0, simd => self.forward_with(simd, stack, accumulators, activations));
        self.readout.compute_from_integers(&activations.fc0, output)
    }

    /// Returns fc2's output.
    #[inline(always)]
    fn forward_with<S: Simd>(
        &self,
        simd: S,
        stack: &PackedStack,
        accumulators: [&[i16]; 2],
        activations: &mut ByteActivations,
    ) -> i32 {
        let ByteActivations { input, fc0, fc1, hidden, .. } = activations;
        let (fc0, fc1, hidden) = (&mut **fc0, &mut **fc1, &mut **hidden);
        input.forward(simd, &self.transformer, accumulators, &stack.fc0, fc0);
        let (first, second) = hidden.split_at_mut(self.shape.fc1_start);
        self.shape.activations[0].apply(simd, fc0, first);

        let all_groups = (0..self.shape.fc1_start / 16).map(|quad| [0, 1, 2, 3].map(|i| 4 * quad + i));
        stack.fc1.forward(simd, first, all_groups, fc1);
        self.shape.activations[1].apply(simd, fc1, second);
        stack.fc2_bias.wrapping_add(dot(simd, hidden, &stack.fc2_weights))
    }
}
