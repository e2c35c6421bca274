//! The order of a step's phases, and the memory that passes between them.

use std::sync::Mutex;
use std::time::Instant;

use fearless_simd::Level;
use rayon::prelude::*;

use super::backward::{Backward, GradientMode, ScratchPool, compute_norm_bound};
use super::distributed::DistributedGradient;
use super::forward::Forward;
use super::head::{Head, Inputs, Objective, PositionResult};
use super::memory::Arena;
use super::pending::PendingUpdates;
use super::plan::Plan;
use super::psqt;
use super::schedule::create_row_blocks;
use super::store::{Layout, Store};
use super::table_update::TableUpdate;
use super::tile::Element;
use crate::norm::SquaredNorm;
use crate::update::{OptimizerStep, RowRange};
use crate::{
    Batch, Buffer, Error, Output, Parameters, Phase, PhaseTimes, Step, StepReport, Target, Tensor, Topology, Update,
    deferral, quantization,
};

/// The weights and optimizer state.
pub(super) struct State {
    pub(super) layout: Layout,
    /// Only the rows of the last batch are up to date, unless [`Self::replay_pending_updates`] has been called since.
    pub(super) tables: Store,
    pending: PendingUpdates,
    /// Every tensor but the tables. Empty until [`Self::reserve`] is called for the buffer.
    pub(super) small: [Parameters; Buffer::COUNT],
    pub(super) variance_sum: f64,
}

/// The scratch memory of a step. Only the allocations are reused between steps.
pub(super) struct Workspace {
    level: Level,
    plan: Plan,
    head: Head,
    merged_rows: Vec<Mutex<Arena>>,
    clamped: Arena,
    gradients: Arena,
    factor_sums: ScratchPool,
    /// Holds the quantized weights and then the gradients of all tensors but the tables. Allocating them anew would
    /// zero them on one thread.
    recycled: Parameters,
    /// `None` if this is the only rank.
    pub(super) distributed: Option<DistributedGradient>,
    /// The sums over all passes since it was cleared.
    pub(super) phase_times: PhaseTimes,
}

impl State {
    pub(super) fn new(topology: &Topology) -> Self {
        Self {
            layout: Layout::new(&topology.transformer),
            tables: Store::default(),
            pending: PendingUpdates::default(),
            small: Default::default(),
            variance_sum: 0.0,
        }
    }

    /// Brings all rows of the tables up to date.
    pub(super) fn replay_pending_updates(&mut self, level: Level) -> Result<(), Error> {
        self.pending.replay_all(level, &self.layout, self.tables.get_mapped_buffers(&self.layout)?);
        Ok(())
    }

    /// Allocates `buffer` as zeros, unless it is allocated.
    pub(super) fn reserve(&mut self, topology: &Topology, buffer: Buffer) -> Result<(), Error> {
        self.tables.buffer(&self.layout, buffer)?;
        let small = &mut self.small[buffer as usize];
        if small.iter().all(|(_, values)| values.is_empty()) {
            let tensors = topology.tensors().into_iter().filter(|tensor| !matches!(tensor, Tensor::Table(_)));
            *small = tensors.map(|tensor| (tensor, vec![0.0; topology.len(tensor)])).collect();
        }
        Ok(())
    }
}

impl Workspace {
    pub(super) fn new(level: Level, topology: &Topology, threads: usize) -> Self {
        Self {
            level,
            plan: Plan::default(),
            head: Head::new(level, topology),
            merged_rows: (0..threads).map(|_| Mutex::default()).collect(),
            clamped: Arena::default(),
            gradients: Arena::default(),
            factor_sums: ScratchPool::default(),
            recycled: Parameters::default(),
            distributed: None,
            phase_times: PhaseTimes::default(),
        }
    }

    /// Frees the accumulators and their gradients, which are most of a large batch's memory.
    pub(super) fn release_accumulators(&mut self) {
        (self.clamped, self.gradients, self.recycled) = Default::default();
    }

    /// Everything before the dense layers. Leaves the accumulators in `self.clamped`, and returns
    /// the PSQT outputs.
    fn transform<E: Element>(
        &mut self,
        topology: &Topology,
        state: &mut State,
        batch: &Batch,
        buffer: Buffer,
    ) -> Result<Vec<f64>, Error> {
        let (level, layout, small) = (self.level, &state.layout, &state.small[buffer as usize]);
        let mut lap_start = Instant::now();
        let accumulate = || {
            self.plan.sort(&topology.transformer, batch);
            self.plan.find_used_rows(layout);
            let replay = state.pending.prepare_step(&self.plan.is_used);
            self.phase_times.add_lap(Phase::Sort, &mut lap_start);
            let forward = Forward {
                level,
                topology,
                layout,
                plan: &self.plan,
                replay,
                buffer,
                bias: &small[Tensor::TransformerBias],
                scratch: &self.merged_rows,
            };
            let clamped = self.clamped.reserve(layout.tiling.tiles * self.plan.stride())?;
            forward.run::<E>(state.tables.get_mapped_buffers(layout)?, clamped)
        };
        let prepare = || {
            let weights = quantization::quantize_weights(level, topology, small, std::mem::take(&mut self.recycled));
            self.head.prepare(&weights, batch);
            let psqt = psqt::forward(topology, &weights, batch);
            self.recycled = weights;
            psqt
        };
        let (accumulated, psqt) = rayon::join(accumulate, prepare);
        self.phase_times.add_lap(Phase::Forward, &mut lap_start);
        accumulated.map(|()| psqt)
    }

    pub(super) fn evaluate<E: Element>(
        &mut self,
        topology: &Topology,
        state: &mut State,
        batch: &Batch,
        buffer: Buffer,
    ) -> Result<Vec<Output>, Error> {
        let psqt = &self.transform::<E>(topology, state, batch, buffer)?;
        let clamped = self.clamped.reserve(state.layout.tiling.tiles * self.plan.stride())?;
        Ok(self.head.evaluate(&Inputs::<E> { topology, plan: &self.plan, clamped, psqt }))
    }

    pub(super) fn train<E: Element>(
        &mut self,
        topology: &Topology,
        state: &mut State,
        batch: &Batch,
        step: &Step<'_>,
    ) -> Result<StepReport, Error> {
        // Several ranks update every row.
        if self.distributed.is_some() || !state.pending.accepts(&step.update) {
            state.replay_pending_updates(self.level)?;
        }
        let target = |(position, label)| step.loss.compute_target(label, step.lambda.get(position));
        let (psqt, targets) = rayon::join(
            || self.transform::<E>(topology, state, batch, Buffer::Weights),
            || batch.labels().par_iter().enumerate().with_min_len(1024).map(target).collect::<Vec<Target>>(),
        );
        let mut lap_start = Instant::now();
        let ranges = state.layout.split_rows(topology, &step.update);
        if !are_all_frozen(&ranges) {
            self.prepare_backward();
        }
        self.phase_times.add_lap(Phase::Sort, &mut lap_start);

        let total = |local: [f64; 2]| match &self.distributed {
            Some(distributed) => distributed.ranks.total(local),
            None => Ok(local),
        };
        let len = state.layout.tiling.tiles * self.plan.stride();
        let inputs = Inputs::<E> { topology, plan: &self.plan, clamped: self.clamped.reserve(len)?, psqt: &psqt? };
        let weights = targets.iter().map(|target| f64::from(target.weight));
        let [total_weight, position_count] = total([weights.sum(), batch.len() as f64])?;
        let penalties = step.loss.penalties.to_factors(topology, position_count);
        let objective = Objective { loss: step.loss, targets: &targets, total_weight, penalties };
        let position_results = self.head.train(&inputs, &objective, self.gradients.reserve(len)?);

        let errors = position_results.iter().map(|position_result| f64::from(position_result.error));
        let [total_error, penalty] = total([errors.sum(), self.head.sum_penalties()])?;
        let loss = total_error / total_weight + penalty;
        self.phase_times.add_lap(Phase::Dense, &mut lap_start);
        let gradient_norm = self.update(topology, state, batch, &position_results, &step.update, &ranges)?;
        self.phase_times.add_lap(Phase::Backward, &mut lap_start);
        Ok(StepReport { loss, gradient_norm })
    }

    fn prepare_backward(&mut self) {
        self.plan.scan_row_offsets();
        if self.plan.bands.is_empty() {
            self.plan.scatter_entries();
        }
    }

    /// Updates all tensors and returns [`StepReport::gradient_norm`]. `ranges` are the tables' rows.
    ///
    /// Clipping needs the gradient's norm before any update, but the tables' contribution is known only once they have
    /// been summed. A cheap bound nearly always shows that nothing will be clipped. Otherwise the tables are summed
    /// twice: once for the norm, once for the update. Frozen tables are summed only for the norm.
    fn update(
        &mut self,
        topology: &Topology,
        state: &mut State,
        batch: &Batch,
        position_results: &[PositionResult],
        update: &Update,
        ranges: &[RowRange],
    ) -> Result<f64, Error> {
        let (level, layout, is_frozen) = (self.level, &state.layout, are_all_frozen(ranges));
        let recycled = std::mem::take(&mut self.recycled);
        let compute_small_gradients = || {
            let (dense, psqt) = rayon::join(
                || self.head.gradients(topology, recycled),
                || psqt::backward(topology, batch, position_results),
            );
            quantization::to_stored_gradients(level, topology, dense.into_iter().chain(psqt).collect())
        };
        // Several ranks store the tables' gradient, so they need the bound only to skip frozen tables.
        let needs_bound = update.max_gradient_norm.is_some() && (is_frozen || self.distributed.is_none());
        let compute_bound = || needs_bound.then(|| compute_norm_bound(topology, layout, batch, position_results));
        let (mut small, mut bound) = rayon::join(compute_small_gradients, compute_bound);
        if let Some(distributed) = &self.distributed {
            distributed.all_reduce_small(&mut small)?;
            bound = bound.map(|bound| distributed.all_reduce_bound(bound)).transpose()?;
        }
        let small_squares = SquaredNorm::compute(level, topology, update, &small);
        let is_unclipped = update
            .max_gradient_norm
            .is_none_or(|max| bound.is_some_and(|bound| bound + small_squares.total() <= f64::from(max).powi(2)));
        if is_frozen && !is_unclipped {
            self.prepare_backward();
        }

        let gradients = self.gradients.reserve(layout.tiling.tiles * self.plan.stride())?;
        let skips_backward = is_frozen && is_unclipped;
        let row_blocks = &if skips_backward { Vec::new() } else { create_row_blocks(layout, &self.plan) };
        let backward = Backward {
            level,
            topology,
            layout,
            ranges,
            plan: &self.plan,
            row_blocks,
            gradients,
            scratch: &self.factor_sums,
        };
        let create_table_update = |optimizer_step| TableUpdate::new(level, layout, ranges, optimizer_step);
        let mut create_step = |table_squares| {
            let squares = small_squares + table_squares;
            (squares, OptimizerStep::new(update, squares, &mut state.variance_sum, topology.parameter_count()))
        };
        let buffers = state.tables.get_mapped_buffers(layout)?;
        let unclipped_step = OptimizerStep::without_norm(update, ranges).filter(|_| is_unclipped);

        let (squares, optimizer_step) = if skips_backward {
            create_step(SquaredNorm::default())
        } else if let Some(distributed) = &mut self.distributed {
            let tables = distributed.all_reduce_tables(&backward)?;
            let (squares, optimizer_step) = create_step(tables.compute_squared_norm());
            tables.update(buffers, &create_table_update(optimizer_step));
            (squares, optimizer_step)
        } else if let Some(unclipped_step) = unclipped_step {
            create_step(backward.run(buffers, GradientMode::Apply(&create_table_update(unclipped_step)))?)
        } else {
            let (squares, optimizer_step) = create_step(backward.run(Default::default(), GradientMode::Discard)?);
            if !is_frozen {
                backward.run(buffers, GradientMode::Apply(&create_table_update(optimizer_step)))?;
            }
            (squares, optimizer_step)
        };
        if self.distributed.is_none() && !is_frozen {
            let table_update = create_table_update(optimizer_step);
            state.pending.record_step(&table_update, &self.plan.used_rows);
            if !deferral::can_defer(ranges) {
                state.pending.replay_all(level, layout, state.tables.get_mapped_buffers(layout)?);
                table_update.clip_summed_rows(state.tables.get_mapped_buffers(layout)?);
            }
        }
        optimizer_step.apply(level, topology, &small, &mut state.small);
        self.recycled = small;
        Ok(squares.trainable.sqrt())
    }
}

fn are_all_frozen(ranges: &[RowRange]) -> bool {
    ranges.iter().all(|range| range.group.frozen)
}
