//! The fast CPU backend.
//!
//! | Phase | File | Split over threads by |
//! |---|---|---|
//! | Sort and transpose the batch | `plan`, `sort` | slots |
//! | Replay the steps that the batch's rows lack | `pending`, `row_update` | tiles of columns |
//! | Merge, round and sum table rows | `forward` | tiles of columns |
//! | Dense layers, loss and their gradients | `head`, `block` | positions |
//! | Sum the tables' gradients and update | `backward`, `row_update` | tiles and rows |
//! | With several ranks: add up the gradients, then update | `distributed`, `table_update` | tiles and rows |

mod activation;
mod backward;
mod block;
mod distributed;
mod dot;
mod footprint;
mod forward;
mod head;
mod layer;
mod matmul;
mod memory;
mod penalty;
mod pending;
mod plan;
mod pooling;
mod psqt;
mod row_sums;
mod row_update;
mod schedule;
mod shape;
mod sort;
mod step;
mod store;
mod sums;
mod table_update;
mod tile;
mod window;

use nnue_ranks::Ranks;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::distributed::DistributedGradient;
pub use self::footprint::CpuFootprint;
use self::step::{State, Workspace};
use crate::{
    Backend, Batch, Buffer, Error, Output, PhaseTimes, Precision, Rounding, SimdLevel, Step, StepReport, Tensor,
    Topology, Wait,
};

/// The threaded SIMD [`Backend`]. Its results do not depend on the number of threads.
pub struct Cpu {
    topology: Topology,
    simd: SimdLevel,
    pool: ThreadPool,
    state: State,
    workspace: Workspace,
    reports: Vec<StepReport>,
}

impl Cpu {
    /// Creates a backend whose buffers are all zeros. A `threads` of 0 means one thread per core.
    ///
    /// # Errors
    ///
    /// If `topology` is invalid, or its memory or the threads cannot be allocated.
    pub fn new(topology: Topology, threads: usize) -> Result<Self, Error> {
        Self::with_simd(topology, threads, SimdLevel::best())
    }

    /// As [`Self::new`], on a chosen instruction set.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`].
    pub fn with_simd(topology: Topology, threads: usize, simd: SimdLevel) -> Result<Self, Error> {
        topology.validate()?;
        let pool =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("step-{index}")).build()?;
        let mut state = State::new(&topology);
        for buffer in Buffer::REQUIRED {
            state.reserve(&topology, buffer)?;
        }
        let workspace = Workspace::new(simd.level, &topology, pool.current_num_threads());
        Ok(Self { topology, simd, pool, state, workspace, reports: Vec::new() })
    }

    /// Treats each step's batch as this rank's shard of a global batch, for which all ranks report the same metrics
    /// and apply the same update. They must start from the same state.
    #[must_use]
    pub fn with_process_group(mut self, ranks: &Ranks) -> Self {
        self.workspace.distributed = (ranks.world_size() > 1).then(|| DistributedGradient::new(ranks.clone()));
        self
    }

    /// Allocates `buffer`, and brings the tables up to date, so that they can be accessed outside a step.
    fn prepare_access(&mut self, buffer: Buffer) -> Result<(), Error> {
        self.state.reserve(&self.topology, buffer)?;
        self.pool.install(|| self.state.replay_pending_updates(self.simd.level))
    }
}

/// Whether the transformer can use integers. Otherwise it uses floats, in which integers stay exact.
fn fits_integers(topology: &Topology) -> bool {
    topology.precision.weights == Rounding::Engine && topology.transformer.max <= u8::MAX.into()
}

impl Backend for Cpu {
    fn describe(&self) -> String {
        let threads = self.pool.current_num_threads();
        format!("CPU, {}, {threads} thread{}", self.simd, if threads == 1 { "" } else { "s" })
    }

    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn set_precision(&mut self, precision: Precision) -> Result<(), Error> {
        if precision != self.topology.precision {
            self.topology.precision = precision;
            let distributed = self.workspace.distributed.take();
            self.workspace = Workspace::new(self.simd.level, &self.topology, self.pool.current_num_threads());
            self.workspace.distributed = distributed;
        }
        Ok(())
    }

    fn write(&mut self, buffer: Buffer, tensor: Tensor, values: &[f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        self.prepare_access(buffer)?;
        let State { layout, tables, small, .. } = &mut self.state;
        match tensor {
            Tensor::Table(table) => self.pool.install(|| tables.write(layout, buffer, table, values))?,
            _ => small[buffer as usize][tensor].copy_from_slice(values),
        }
        Ok(())
    }

    fn read(&mut self, buffer: Buffer, tensor: Tensor, values: &mut [f32]) -> Result<(), Error> {
        self.topology.check_tensor(tensor, values)?;
        self.prepare_access(buffer)?;
        let State { layout, tables, small, .. } = &mut self.state;
        match tensor {
            Tensor::Table(table) => {
                // The copy of a table and the next step's accumulators then do not add up in the peak memory use.
                self.workspace.release_accumulators();
                self.pool.install(|| tables.read(layout, buffer, table, values))?;
            }
            _ => values.copy_from_slice(&small[buffer as usize][tensor]),
        }
        Ok(())
    }

    fn variance_sum(&mut self) -> Result<f64, Error> {
        Ok(self.state.variance_sum)
    }

    fn set_variance_sum(&mut self, sum: f64) -> Result<(), Error> {
        self.state.variance_sum = sum;
        Ok(())
    }

    fn train(&mut self, batch: &Batch, step: &Step<'_>) -> Result<(), Error> {
        let Self { topology, pool, state, workspace, reports, .. } = self;
        reports.push(pool.install(|| {
            batch.validate(topology)?;
            step.validate(topology, batch)?;
            for buffer in step.update.list_used_buffers() {
                state.reserve(topology, buffer)?;
            }
            match fits_integers(topology) {
                true => workspace.train::<i16>(topology, state, batch, step),
                false => workspace.train::<f32>(topology, state, batch, step),
            }
        })?);
        Ok(())
    }

    fn profile_step(&mut self, batch: &Batch, step: &Step<'_>) -> Result<PhaseTimes, Error> {
        self.workspace.phase_times = PhaseTimes::default();
        self.train(batch, step)?;
        Ok(self.workspace.phase_times.clone())
    }

    fn reports(&mut self, _: Wait) -> Result<Vec<StepReport>, Error> {
        Ok(std::mem::take(&mut self.reports))
    }

    fn evaluate(&mut self, batch: &Batch, buffer: Buffer) -> Result<Vec<Output>, Error> {
        batch.validate(&self.topology)?;
        self.prepare_access(buffer)?;
        let Self { topology, pool, state, workspace, .. } = self;
        pool.install(|| match fits_integers(topology) {
            true => workspace.evaluate::<i16>(topology, state, batch, buffer),
            false => workspace.evaluate::<f32>(topology, state, batch, buffer),
        })
    }
}
