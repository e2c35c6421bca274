//! Where a dense layer's inputs and outputs lie among the lanes of its padded blocks.

use std::ops::Range;

use super::activation::ActivationLayer;
use super::matmul::PANEL;
use super::pooling::PoolingLayer;
use super::tile::Tiling;
use crate::simd::LANES;
use crate::{Rounding, Shifts, Tensor, Topology};

/// Consecutive columns of a layer's weight that multiply consecutive lanes of one panel.
pub(super) struct InputRun {
    /// The panel, counted from the first one that the layer reads.
    pub(super) panel: usize,
    pub(super) lanes: Range<usize>,
    pub(super) first_column: usize,
}

/// The padded layout of a layer, which all stacks share. Padding has zero weights.
pub(super) struct Shape {
    pub(super) layer: usize,
    pub(super) input_count: usize,
    /// The panels that it reads: of the transformer's output for the first layer, of the hidden
    /// activations for the others.
    pub(super) panels: Range<usize>,
    /// If the layer reads a sum of activations, a column is in several runs.
    pub(super) input_runs: Vec<InputRun>,
    /// The lane of each output. The second half of a gated layer starts a new group.
    pub(super) output_lanes: Vec<usize>,
    pub(super) groups: usize,
    /// `None` for the last layer.
    pub(super) activation: Option<ActivationLayer>,
    /// The panels that its own activations fill.
    pub(super) activation_panels: Range<usize>,
    pub(super) shifts: Shifts,
    pub(super) rounding: Rounding,
    /// The maximum input, if the inputs, the weights and the sums are integers.
    pub(super) max_integer_input: Option<f32>,
}

impl Shape {
    /// The shapes of all layers.
    pub(super) fn list(topology: &Topology) -> Vec<Self> {
        let (stack, rounding) = (&topology.stack, topology.get_stack_rounding());
        let mut shapes: Vec<Self> = Vec::new();
        // The lane of each of the concatenated activations.
        let mut activation_lanes = Vec::new();
        for layer in 0..stack.layer_count() {
            let (panels, input_runs) = locate_inputs(topology, layer, &activation_lanes);
            let (outputs, hidden) = (stack.dense(layer).outputs, stack.hidden.get(layer));
            let part_count = 1 + usize::from(hidden.is_some_and(|hidden| hidden.is_gated()));
            let part_len = outputs / part_count;
            let part_groups = part_len.div_ceil(LANES);

            let first_panel = shapes.last().map_or(0, |shape| shape.activation_panels.end);
            for branch in 0..hidden.map_or(0, |hidden| hidden.activation.len()) {
                let start = first_panel * PANEL + branch * part_groups * LANES;
                activation_lanes.extend(start..start + stack.count_activated_neurons(layer));
            }
            let activation = hidden.map(|_| ActivationLayer::new(topology, layer, part_groups));
            let line_count = activation.as_ref().map_or(0, ActivationLayer::line_count);
            let is_integer =
                topology.rounding(Tensor::Weight(layer)) == Rounding::Engine && rounding == Rounding::Engine;
            shapes.push(Self {
                layer,
                input_count: topology.count_inputs(layer),
                panels,
                input_runs,
                output_lanes: (0..outputs)
                    .map(|index| index / part_len * part_groups * LANES + index % part_len)
                    .collect(),
                groups: part_count * part_groups,
                activation,
                activation_panels: first_panel..first_panel + line_count.div_ceil(2),
                shifts: stack.get_shifts(layer),
                rounding,
                max_integer_input: is_integer.then(|| topology.get_max_input(layer)),
            });
        }
        shapes
    }

    /// Whether this is the last layer, which has one output.
    pub(super) fn is_last(&self) -> bool {
        self.activation.is_none()
    }

    pub(super) fn block_count(&self) -> usize {
        self.panels.len() * self.groups
    }

    /// The block that joins `panel` to the output in `output_lane`, and that output's row within the block.
    #[inline(always)]
    pub(super) fn locate_row(&self, panel: usize, output_lane: usize) -> (usize, usize) {
        (panel * self.groups + output_lane / LANES, output_lane % LANES)
    }
}

/// The panels that `layer` reads, and its columns' lanes within them.
fn locate_inputs(topology: &Topology, layer: usize, activation_lanes: &[usize]) -> (Range<usize>, Vec<InputRun>) {
    let transformer = &topology.transformer;
    let lanes_and_columns: Vec<(usize, usize)> = if layer == 0 {
        let side_lanes = Tiling::new(transformer).tiles * PoolingLayer::new(topology).panel_count() * PANEL;
        let lanes = (0..2).flat_map(|side| (0..transformer.outputs()).map(move |input| side * side_lanes + input));
        lanes.zip(0..).collect()
    } else {
        let ranges = topology.stack.list_input_ranges(layer).into_iter();
        ranges.flat_map(|range| activation_lanes[range.activations].iter().copied().zip(range.first_input..)).collect()
    };
    let get_panels = || lanes_and_columns.iter().map(|(lane, _)| lane / PANEL);
    let panels = match layer {
        0 => 0..2 * Tiling::new(transformer).tiles * PoolingLayer::new(topology).panel_count(),
        _ => get_panels().min().unwrap_or(0)..get_panels().max().map_or(0, |last| last + 1),
    };
    let is_same_run = |a: &(usize, usize), b: &(usize, usize)| *b == (a.0 + 1, a.1 + 1) && !b.0.is_multiple_of(PANEL);
    let runs = lanes_and_columns.chunk_by(is_same_run).map(|run| {
        let (lane, first_column) = run[0];
        InputRun { panel: lane / PANEL - panels.start, lanes: lane % PANEL..lane % PANEL + run.len(), first_column }
    });
    (panels.clone(), runs.collect())
}
