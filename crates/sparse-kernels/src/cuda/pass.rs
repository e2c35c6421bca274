//! The first half of a step: from a batch to its outputs, and back to the gradient of the real rows.

use super::Capacity;
use super::arguments::{
    self, I8_COLUMNS, Psqt, SLICE_COLUMNS, SLICE_LANES, StepParameters, THREADS, TransformerBackward,
    TransformerForward,
};
use super::dense_buffers::DenseBuffers;
use super::driver::{DeviceAllocator, LaunchList, Memory, Shape};
use super::launch_choices::LaunchConfig;
use super::mirror::Pointer;
use super::network::Network;
use super::sort_buffers::SortBuffers;
use super::upload::count_slots;
use crate::{Error, Output, Phase, Rounding, Tensor};

/// The intermediate buffers of one pass.
pub(super) struct Workspace {
    pub(super) sort: SortBuffers,
    pub(super) dense: DenseBuffers,
    pub(super) clamped: Memory<u8>,
    pub(super) d_sums: Memory<u8>,
    /// Empty without PSQT.
    pub(super) psqt_outputs: Memory<f64>,
    pub(super) outputs: Memory<[f64; 2]>,
    pub(super) output_gradients: Memory<f32>,
}

impl Workspace {
    pub(super) fn new(
        network: &Network,
        allocator: &mut DeviceAllocator<'_>,
        capacity: Capacity,
    ) -> Result<Self, Error> {
        let (Network { topology, layout, .. }, positions) = (network, capacity.positions);
        let accumulators = 2 * positions * layout.width();
        Ok(Self {
            sort: SortBuffers::new(network, allocator, capacity)?,
            dense: DenseBuffers::new(network, allocator, count_slots(topology, positions))?,
            clamped: allocator.uninitialized(accumulators * layout.types.pick(1, 4))?,
            d_sums: allocator.uninitialized(accumulators / SLICE_COLUMNS * layout.types.get_slice_gradient_bytes())?,
            psqt_outputs: allocator.uninitialized(usize::from(topology.transformer.psqt_buckets > 0) * positions)?,
            outputs: allocator.uninitialized(positions)?,
            output_gradients: allocator.uninitialized(positions)?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Evaluate,
    Train,
}

/// A batch on the device, with all that its kernels need.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub(super) network: &'a Network,
    pub(super) workspace: &'a Workspace,
    pub(super) batch: arguments::Batch,
    pub(super) parameters: Pointer<StepParameters>,
    pub(super) config: LaunchConfig,
}

impl Pass<'_> {
    pub(super) fn get_list_count(&self) -> usize {
        2 * self.batch.positions as usize
    }

    /// Runs the forward pass, and waits for it.
    pub(super) fn compute_outputs(&self) -> Result<Vec<Output>, Error> {
        let mut list = LaunchList::default();
        self.record_list_sort(&mut list);
        self.record_transformer_forward(&mut list);
        self.record_dense_layers(&mut list, Mode::Evaluate);
        self.network.gpu.run(&list)?;
        let mut outputs = vec![[0.0; 2]; self.batch.positions as usize];
        self.workspace.outputs.read(0, &mut outputs)?;
        Ok(outputs.into_iter().map(|[psqt, positional]| Output { psqt, positional }).collect())
    }

    /// The launches that add the loss and the gradient to the network's. `before_forward` may read the used rows.
    pub(super) fn record_gradient(&self, before_forward: impl FnOnce(&mut LaunchList)) -> LaunchList {
        let mut list = LaunchList::default();
        self.record_list_sort(&mut list);
        self.record_entry_sort(&mut list);
        before_forward(&mut list);
        self.record_transformer_forward(&mut list);
        self.record_dense_layers(&mut list, Mode::Train);
        self.record_transformer_backward(&mut list);
        list.join();
        list
    }

    /// As [`Self::record_gradient`], but the transformer's gradient stays zero.
    pub(super) fn record_dense_gradient(&self) -> LaunchList {
        let mut list = LaunchList::default();
        self.record_list_sort(&mut list);
        self.record_transformer_forward(&mut list);
        self.record_dense_layers(&mut list, Mode::Train);
        list.join();
        list
    }

    fn record_transformer_forward(&self, list: &mut LaunchList) {
        let (Network { topology, layout, .. }, config) = (self.network, self.config.forward);
        list.phase = Phase::Forward;
        let (psqt_shape, psqt) = self.describe_psqt();
        list.push_side(
            layout.types.pick(arguments::PSQT_FORWARD_INTEGER, arguments::PSQT_FORWARD_FLOAT),
            psqt_shape,
            &psqt,
        );

        let forward = TransformerForward {
            lists: self.workspace.sort.lists.start(),
            quads: self.workspace.sort.quads.start(),
            weights: self.network.quantized.start(),
            clamped: self.workspace.clamped.start(),
            list_count: self.get_list_count() as u32,
            block_lists: config.block_lists as u32,
            width: layout.width() as u32,
            max: topology.transformer.max.into(),
            wraps: (topology.precision.weights == Rounding::Engine).into(),
        };
        let kernel = match config.slice_columns {
            I8_COLUMNS => arguments::TRANSFORMER_FORWARD_128,
            _ => layout.types.pick(arguments::TRANSFORMER_FORWARD_64, arguments::TRANSFORMER_FORWARD_FLOAT),
        };
        let grid = [self.get_list_count().div_ceil(config.block_lists), layout.width() / config.slice_columns, 1];
        list.push(kernel, Shape { threads: config.get_threads(), ..Shape::from_grid(grid) }, &forward);
    }

    fn record_transformer_backward(&self, list: &mut LaunchList) {
        let (layout, sort, config) = (&self.network.layout, &self.workspace.sort, self.config.backward);
        list.phase = Phase::Backward;
        let (psqt_shape, psqt) = self.describe_psqt();
        list.push_side(arguments::PSQT_BACKWARD, psqt_shape, &psqt);

        let backward = TransformerBackward {
            lists: sort.lists.start(),
            tiles: sort.tiles.start(),
            quad_lists: sort.quad_lists.start(),
            quad_rows: sort.quad_rows.start(),
            cursors: sort.get_cursors(),
            rare_entries: sort.rare_entries.start(),
            d_sums: self.workspace.d_sums.start(),
            gradient: self.network.gradient.start(),
            list_count: self.get_list_count() as u32,
            tile_lists: config.tile_lists as u32,
            width: layout.width() as u32,
        };
        let slices = layout.width() / SLICE_COLUMNS;
        let shape = Shape {
            grid: [self.count_tiles(), slices, 1],
            threads: config.get_threads(self.network),
            shared_bytes: config.get_shared_bytes(self.network),
        };
        list.push(
            layout.types.pick(arguments::SUM_TILE_RUNS_INTEGER, arguments::SUM_TILE_RUNS_FLOAT),
            shape,
            &backward,
        );
        if self.can_have_rare_entries() {
            let kernel = layout.types.pick(arguments::SUM_RARE_RUNS_INTEGER, arguments::SUM_RARE_RUNS_FLOAT);
            list.push(kernel, Shape::from_grid([self.get_list_count().div_ceil(THREADS), slices, 1]), &backward);
        }
    }

    /// Without PSQT, the grid is empty.
    fn describe_psqt(&self) -> (Shape, Psqt) {
        let (topology, psqt) = (&self.network.topology, self.network.get_pointers(Tensor::Psqt(0)));
        let thread_count = usize::from(topology.transformer.psqt_buckets > 0) * self.get_list_count() * SLICE_LANES;
        let argument = Psqt {
            batch: self.batch,
            weights: psqt.quantized.cast(),
            d_weights: psqt.gradient,
            outputs: self.workspace.psqt_outputs.start(),
            output_gradients: self.workspace.output_gradients.start(),
            stride: psqt.stride,
            rounds: (topology.precision.activations == Rounding::Engine).into(),
            scale: topology.output_scale / 2.0,
        };
        (Shape::from_thread_count(thread_count), argument)
    }
}
