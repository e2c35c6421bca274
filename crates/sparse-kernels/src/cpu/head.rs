//! The dense layers and the loss for a whole batch.
//!
//! Positions are grouped by stack and split into tasks whose bounds depend only on the batch. Each task has its own
//! sums, which are added in order, so results are bitwise equal for any thread count.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::block::{Block, Context, GradientSums, Slots};
use super::layer::{Layer, LayerGradient};
use super::matmul::BLOCK;
use super::memory::Scatter;
use super::plan::{LENGTH_KEYS, Plan, compute_sort_key};
use super::pooling::PoolingLayer;
use super::shape::Shape;
use super::sort::{MIN_TASK_ITEMS, sort_by_keys};
use super::tile::{Element, Gradient, Tile, Tiling};
use crate::penalty::PenaltyFactors;
use crate::simd::{as_floats, as_floats_mut};
use crate::{Batch, Loss, Output, Parameters, Target, Tensor, Topology, quantization};

/// The target number of tasks. More would occupy more threads, but each adds a set of gradients to reduce.
pub(super) const TASK_COUNT: usize = 48;
/// The minimum number of weights whose gradients one thread copies to the unpadded tensor.
const MIN_EXPORTED_WEIGHTS: usize = 1 << 14;

/// The results of the backward pass for one position.
#[derive(Clone, Copy, Default)]
pub(super) struct PositionResult {
    /// Its weighted error.
    pub(super) error: f32,
    /// The derivative of the batch's loss with respect to its raw output.
    pub(super) derivative: f32,
    /// By side, the norm of its accumulator gradient.
    pub(super) norms: [f32; 2],
}

/// Positions of one stack.
struct Task {
    stack: usize,
    /// A range of [`Head::order`].
    range: Range<usize>,
}

/// The head's inputs in the current step.
pub(super) struct Inputs<'a, E: Element> {
    pub(super) topology: &'a Topology,
    pub(super) plan: &'a Plan,
    pub(super) clamped: &'a [E::Clamped],
    /// Per position.
    pub(super) psqt: &'a [f64],
}

/// The loss and the targets of a batch.
pub(super) struct Objective<'a> {
    pub(super) loss: &'a Loss,
    pub(super) targets: &'a [Target],
    pub(super) total_weight: f64,
    pub(super) penalties: Option<PenaltyFactors>,
}

pub(super) struct Head {
    level: Level,
    tiling: Tiling,
    shapes: Vec<Shape>,
    /// `[stack][layer]`
    stacks: Vec<Vec<Layer>>,
    /// The positions, sorted by stack and then as the slots are, so that neighbors have nearby slots.
    order: Vec<u32>,
    tasks: Vec<Task>,
    /// At least one per task.
    sums: Vec<GradientSums>,
}

impl Head {
    pub(super) fn new(level: Level, topology: &Topology) -> Self {
        let shapes = Shape::list(topology);
        let stacks = (0..topology.stack.buckets).map(|_| shapes.iter().map(Layer::new).collect()).collect();
        let tiling = Tiling::new(&topology.transformer);
        Self { level, tiling, shapes, stacks, order: Vec::new(), tasks: Vec::new(), sums: Vec::new() }
    }

    /// Splits `batch` into tasks, and loads the `weights`, in the engine's units, of the stacks that it uses.
    pub(super) fn prepare(&mut self, weights: &Parameters, batch: &Batch) {
        let labels = batch.labels();
        let keys: Vec<u16> = labels
            .par_iter()
            .enumerate()
            .with_min_len(MIN_TASK_ITEMS)
            .map(|(position, label)| compute_sort_key(label.stack.into(), batch.active(2 * position)))
            .collect();
        sort_by_keys(&keys, self.stacks.len() * LENGTH_KEYS, &mut self.order);
        let get_stack = |&position: &u32| usize::from(keys[position as usize]) / LENGTH_KEYS;
        let task_size = batch.len().div_ceil(TASK_COUNT).next_multiple_of(4 * BLOCK);
        self.tasks.clear();
        let mut start = 0;
        for positions in self.order.chunk_by(|a, b| get_stack(a) == get_stack(b)).flat_map(|run| run.chunks(task_size))
        {
            self.tasks.push(Task { stack: get_stack(&positions[0]), range: start..start + positions.len() });
            start += positions.len();
        }

        let is_used = |stack: usize| self.tasks.binary_search_by_key(&stack, |task| task.stack).is_ok();
        self.stacks.par_iter_mut().enumerate().filter(|&(stack, _)| is_used(stack)).for_each(|(stack, layers)| {
            for (layer, shape) in layers.iter_mut().zip(&self.shapes) {
                layer.load(self.level, shape, weights, stack);
            }
        });
    }

    fn create_context<'a, E: Element>(&'a self, inputs: &Inputs<'a, E>, task: &Task) -> Context<'a, E> {
        Context {
            level: self.level,
            topology: inputs.topology,
            pooling_layer: PoolingLayer::new(inputs.topology),
            shapes: &self.shapes,
            layers: &self.stacks[task.stack],
            clamped: inputs.clamped,
            stride: inputs.plan.stride(),
        }
    }

    /// The slots of each of a task's blocks.
    fn get_block_slots(&self, plan: &Plan, task: &Task) -> Vec<Slots> {
        self.order[task.range.clone()].chunks(BLOCK).map(|positions| Slots::new(positions, &plan.slots)).collect()
    }

    /// Joins the tasks' results in the order of the batch.
    fn restore_batch_order<T: Copy + Default>(&self, by_task: Vec<Vec<T>>) -> Vec<T> {
        let mut results = vec![T::default(); self.order.len()];
        for (&position, result) in self.order.iter().zip(by_task.into_iter().flatten()) {
            results[position as usize] = result;
        }
        results
    }

    pub(super) fn evaluate<E: Element>(&self, inputs: &Inputs<'_, E>) -> Vec<Output> {
        let run = |task: &Task| {
            let (context, mut block) = (self.create_context(inputs, task), Block::new(&self.shapes));
            let mut outputs = Vec::new();
            let slots = self.get_block_slots(inputs.plan, task);
            for (block_index, positions) in self.order[task.range.clone()].chunks(BLOCK).enumerate() {
                block.forward(&context, &slots[block_index], slots.get(block_index + 1));
                outputs.extend(
                    (0..positions.len()).map(|index| inputs.compute_output(&context, &block, positions, index)),
                );
            }
            outputs
        };
        self.restore_batch_order(self.tasks.par_iter().with_max_len(1).map(run).collect())
    }

    /// Runs forward and backward, and fills `gradients` with the accumulators' as `[tile][slot]`.
    #[allow(unsafe_code)]
    pub(super) fn train<E: Element>(
        &mut self,
        inputs: &Inputs<'_, E>,
        objective: &Objective<'_>,
        gradients: &mut [Gradient],
    ) -> Vec<PositionResult> {
        let mut sums = std::mem::take(&mut self.sums);
        sums.resize_with(self.tasks.len().max(sums.len()), || GradientSums {
            layers: self.shapes.iter().map(LayerGradient::new).collect(),
            transformer_bias: vec![Tile::default(); self.tiling.tiles],
            penalty: 0.0,
        });
        let gradients = Scatter::new(gradients);
        let derivative_scale = (f64::from(inputs.topology.score_per_output()) / objective.total_weight) as f32;

        let run = |(task, sums): (&Task, &mut GradientSums)| {
            sums.layers.iter_mut().for_each(LayerGradient::clear);
            bytemuck::fill_zeroes(&mut sums.transformer_bias);
            sums.penalty = 0.0;
            let (context, mut block) = (self.create_context(inputs, task), Block::new(&self.shapes));
            let blocks = self.order[task.range.clone()].chunks(BLOCK);
            let slots = self.get_block_slots(inputs.plan, task);
            let writer = gradients.writer();
            let mut position_results = vec![PositionResult::default(); task.range.len()];
            for (block_index, (positions, position_results)) in
                blocks.zip(position_results.chunks_mut(BLOCK)).enumerate()
            {
                block.forward(&context, &slots[block_index], slots.get(block_index + 1));
                let mut derivatives = [0.0; BLOCK];
                // In a dispatch, rounding a float is an instruction instead of a call.
                let mut scores = [0.0; BLOCK];
                dispatch!(self.level, _ => for (index, score) in scores[..positions.len()].iter_mut().enumerate() {
                    *score = inputs.compute_output(&context, &block, positions, index).score(inputs.topology);
                });
                for (index, position_result) in position_results.iter_mut().enumerate() {
                    let (error, derivative) =
                        objective.loss.compute_error(scores[index], objective.targets[positions[index] as usize]);
                    derivatives[index] = derivative * derivative_scale;
                    (position_result.error, position_result.derivative) = (error, derivatives[index]);
                }
                block.backward_hidden(&context, &derivatives, sums);

                // SAFETY: tasks and their blocks partition the positions, and `Plan::slots` assigns each
                // perspective a distinct slot.
                unsafe { block.backward_first(&context, &slots[block_index], objective.penalties, sums, &writer) };
                for (index, position_result) in position_results.iter_mut().enumerate() {
                    position_result.norms = block.compute_gradient_norms(index);
                }
            }
            position_results
        };
        let position_results = self.tasks.par_iter().zip(&mut sums).with_max_len(1).map(run).collect();
        self.sums = sums;
        self.restore_batch_order(position_results)
    }

    /// This batch's part of the loss's penalties, after [`Self::train`].
    pub(super) fn sum_penalties(&self) -> f64 {
        self.sums[..self.tasks.len()].iter().map(|sums| sums.penalty).sum()
    }

    /// The gradients of the dense layers and the transformer's bias, in the engine's units,
    /// after [`Self::train`]. Reuses the allocations of `recycled`.
    pub(super) fn gradients(&mut self, topology: &Topology, mut recycled: Parameters) -> Parameters {
        let layers = (0..self.shapes.len()).flat_map(|layer| [Tensor::Weight(layer), Tensor::Bias(layer)]);
        let mut gradients: Parameters = layers
            .chain([Tensor::TransformerBias])
            .map(|tensor| (tensor, recycled.take_allocation(tensor, topology.len(tensor))))
            .collect();

        let mut bias = vec![Tile::default(); self.tiling.tiles];
        for sums in &self.sums[..self.tasks.len()] {
            quantization::add(as_floats_mut(&mut bias), as_floats(&sums.transformer_bias));
        }
        for (tile, values) in bias.iter().enumerate() {
            self.tiling.insert(&mut gradients[Tensor::TransformerBias], tile, values);
        }

        let mut tasks: Vec<_> = self.tasks.iter().map(|task| task.stack).zip(&mut self.sums).collect();
        let reduce = |run: &mut [(usize, &mut GradientSums)]| {
            let [(_, total), rest @ ..] = run else { return };
            dispatch!(self.level, _ => for (_, sums) in rest {
                for (total, layer) in total.layers.iter_mut().zip(&sums.layers) {
                    total.accumulate(layer);
                }
            });
        };
        tasks.par_chunk_by_mut(|a, b| a.0 == b.0).for_each(reduce);

        let mut totals: Vec<Option<&GradientSums>> = vec![None; self.stacks.len()];
        for run in tasks.chunk_by(|a, b| a.0 == b.0) {
            totals[run[0].0] = Some(run[0].1);
        }
        for (layer, shape) in self.shapes.iter().enumerate() {
            let outputs = shape.output_lanes.len();
            let d_weights = gradients[Tensor::Weight(layer)].par_chunks_exact_mut(outputs * shape.input_count);
            let min_stacks = MIN_EXPORTED_WEIGHTS.div_ceil(outputs * shape.input_count);
            d_weights.zip(&totals).with_min_len(min_stacks).for_each(|(d_weights, total)| {
                d_weights.fill(0.0);
                if let Some(total) = total {
                    dispatch!(self.level, _ => total.layers[layer].export_weights(shape, d_weights));
                }
            });
            for (d_bias, total) in gradients[Tensor::Bias(layer)].chunks_exact_mut(outputs).zip(&totals) {
                d_bias.fill(0.0);
                if let Some(total) = total {
                    total.layers[layer].export_bias(shape, d_bias);
                }
            }
        }
        gradients
    }
}

impl<E: Element> Inputs<'_, E> {
    #[inline(always)]
    fn compute_output(&self, context: &Context<'_, E>, block: &Block, positions: &[u32], index: usize) -> Output {
        Output { psqt: self.psqt[positions[index] as usize], positional: block.compute_positional(context, index) }
    }
}
