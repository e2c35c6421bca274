//! The launches of the dense layers and the loss.

use super::arguments::{
    self, ActivationKind, DIRECT_SLOTS, DirectOutput, FirstLayer, GROUP, Head, MMA_SIZE, NEURONS, Readout,
    SLICE_COLUMNS, TransformerActivation,
};
use super::dense_buffers::{count_head_rows, get_head_bytes};
use super::driver::{LaunchList, Shape};
use super::layers::can_exceed_floats;
use super::layout::Types;
use super::network::Network;
use super::pass::{Mode, Pass};
use super::readout::Scales;
use crate::topology::shift_to_factor;
use crate::{Phase, Pooling, Precision, Rounding, Skip, Tensor};

/// Blocks of the first layer's weight gradient on each multiprocessor, which makes whole waves
/// where 2, 3 or 4 are resident. More would cost more atomics.
const WEIGHT_GRADIENT_BLOCKS: usize = 12;

/// Whether a single kernel computes the output directly from the accumulators.
fn has_direct_output(network: &Network) -> bool {
    network.layout.types == Types::Integer && network.topology.stack.hidden.is_empty()
}

impl Pass<'_> {
    /// From the clamped accumulators to the outputs and, in training, back to those accumulators'
    /// gradients. It joins the side branch for the PSQT outputs.
    pub(super) fn record_dense_layers(&self, list: &mut LaunchList, mode: Mode) {
        list.phase = Phase::Dense;
        if has_direct_output(self.network) {
            list.join();
            let shape = Shape::from_grid([self.batch.slots as usize / DIRECT_SLOTS, 1, 1]);
            return list.push(arguments::DIRECT_OUTPUT, shape, &self.describe_direct_output(mode));
        }
        let (types, topology) = (self.network.layout.types, &self.network.topology);
        let (first, groups) = (self.describe_first_layer(), self.batch.slots as usize / GROUP);
        let neuron_blocks = (first.outputs as usize).div_ceil(NEURONS);
        let forward = types.pick(arguments::FIRST_FORWARD_INTEGER, arguments::FIRST_FORWARD_FLOAT);
        let input_bytes = if types == Types::Integer && topology.get_max_input(0) > 255.0 { 2 } else { 1 };
        for byte in 0..input_bytes {
            list.push(forward, Shape::from_grid([groups, neuron_blocks, 1]), &FirstLayer { byte, ..first });
        }

        list.join();
        let head = match topology.stack.has_float_tail() {
            true => types.pick(arguments::HEAD_FLOAT_TAIL, arguments::HEAD_FLOAT),
            false => types.pick(arguments::HEAD_INTEGER, arguments::HEAD_FLOAT),
        };
        let shared_bytes = if self.workspace.dense.head_scratch.len() == 0 { get_head_bytes(self.network) } else { 0 };
        list.push(head, Shape { shared_bytes, ..Shape::from_grid([groups, 1, 1]) }, &self.describe_head(mode));
        if mode == Mode::Evaluate {
            return;
        }

        let slices = 2 * self.network.layout.get_pooled_width() / SLICE_COLUMNS;
        let block_count = WEIGHT_GRADIENT_BLOCKS * self.network.gpu.properties().multiprocessors;
        let block_groups = groups.div_ceil((block_count / (slices * neuron_blocks)).max(1));
        list.push_side(
            types.pick(arguments::FIRST_WEIGHT_GRADIENT_INTEGER, arguments::FIRST_WEIGHT_GRADIENT_FLOAT),
            Shape::from_grid([slices, groups.div_ceil(block_groups), neuron_blocks]),
            &FirstLayer { block_groups: block_groups as u32, ..first },
        );
        let input_gradient = types.pick(arguments::FIRST_INPUT_GRADIENT_INTEGER, arguments::FIRST_INPUT_GRADIENT_FLOAT);
        list.push(input_gradient, Shape::from_grid([groups, slices, 1]), &first);
    }

    fn describe_activation(&self) -> TransformerActivation {
        let Network { topology, layout, .. } = self.network;
        let (kind, shift) = match topology.transformer.pooling {
            Pooling::None => (ActivationKind::Clamp, 0),
            Pooling::Square { shift } => (ActivationKind::Square, shift),
            Pooling::Product { shift } => (ActivationKind::Product, shift),
        };
        TransformerActivation {
            clamped: self.workspace.clamped.start(),
            d_sums: self.workspace.d_sums.start(),
            parameters: self.parameters,
            totals: self.network.totals.start().cast(),
            width: layout.width() as u32,
            outputs: layout.get_pooled_width() as u32,
            kind,
            shift: shift.min(31),
            factor: shift_to_factor(shift),
            floors: (topology.precision.activations == Rounding::Engine).into(),
            max: topology.transformer.max.into(),
            table_scale: topology.transformer.scale / topology.stack.output_divisor,
            penalty_gain: topology.stack.output_divisor,
        }
    }

    fn describe_readout(&self, mode: Mode) -> Readout {
        let (topology, workspace) = (&self.network.topology, self.workspace);
        let scales = Scales::new(topology);
        Readout {
            parameters: self.parameters,
            totals: self.network.totals.start().cast(),
            psqt: workspace.psqt_outputs.start(),
            outputs: workspace.outputs.start(),
            output_gradients: workspace.output_gradients.start(),
            products: scales.products,
            output: scales.output,
            skip_gain: scales.skip_gain,
            skip_output: scales.skip_output,
            skip: match topology.stack.skip {
                Skip::None => arguments::Skip::None,
                Skip::Neuron => arguments::Skip::Neuron,
                Skip::Difference => arguments::Skip::Difference,
            },
            rounds: (topology.precision.activations == Rounding::Engine).into(),
            sum_derivative: topology.get_sum_derivative(),
            skip_derivatives: topology.get_skip_derivatives().unwrap_or_default(),
            trains: (mode == Mode::Train).into(),
        }
    }

    fn describe_direct_output(&self, mode: Mode) -> DirectOutput {
        let stack = &self.network.topology.stack;
        let [weights, bias] = [Tensor::Weight(0), Tensor::Bias(0)].map(|tensor| self.network.get_pointers(tensor));
        DirectOutput {
            batch: self.batch,
            activation: self.describe_activation(),
            readout: self.describe_readout(mode),
            weights: weights.quantized,
            bias: bias.quantized.cast(),
            d_weights: weights.gradient,
            d_bias: bias.gradient,
            bias_stride: bias.stride,
            weight_scale: stack.output.weight_scale / stack.output_divisor,
            bias_scale: stack.output.bias_scale,
        }
    }

    fn describe_first_layer(&self) -> FirstLayer {
        let (topology, buffers) = (&self.network.topology, &self.workspace.dense);
        let (weights, dense) = (self.network.get_pointers(Tensor::Weight(0)), topology.stack.dense(0));
        FirstLayer {
            batch: self.batch,
            activation: self.describe_activation(),
            weights: weights.quantized,
            sums: buffers.first_sums.start(),
            d_outputs: buffers.d_first_outputs.start(),
            d_weights: weights.gradient,
            outputs: dense.outputs as u32,
            block_groups: 0,
            byte: 0,
            float_sums: topology.stack.has_float_tail().into(),
            needs_doubles: (topology.precision == Precision::QUANTISED && can_exceed_floats(topology, 0, MMA_SIZE))
                .into(),
            weight_scale: dense.weight_scale / topology.stack.output_divisor,
        }
    }

    fn describe_head(&self, mode: Mode) -> Head {
        let (topology, buffers) = (&self.network.topology, &self.workspace.dense);
        let [neurons, activations] = count_head_rows(topology).map(|rows| rows as u32);
        Head {
            batch: self.batch,
            readout: self.describe_readout(mode),
            layers: self.network.layers.start(),
            first_sums: buffers.first_sums.start(),
            d_first_outputs: buffers.d_first_outputs.start(),
            scratch: buffers.head_scratch.start(),
            layer_count: topology.stack.layer_count() as u32,
            neurons,
            activations,
            rounds_stack: (topology.get_stack_rounding() == Rounding::Engine).into(),
        }
    }
}
