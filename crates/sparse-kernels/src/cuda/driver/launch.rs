//! Kernel launches, recorded so that they can be run one by one, timed, or replayed as a graph.

use std::ffi::c_void;
use std::ptr;

use cust::sys;

use super::Gpu;
use super::event::Event;
use crate::cuda::arguments::THREADS;
use crate::cuda::mirror::{Field, Kernel};
use crate::{Error, Phase, PhaseTimes};

/// The size of a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cuda) struct Shape {
    /// Blocks along each axis.
    pub(in crate::cuda) grid: [usize; 3],
    pub(in crate::cuda) threads: usize,
    /// Dynamic shared memory of a block.
    pub(in crate::cuda) shared_bytes: usize,
}

impl Shape {
    pub(in crate::cuda) fn from_grid(grid: [usize; 3]) -> Self {
        Self { grid, threads: THREADS, shared_bytes: 0 }
    }

    /// At least `thread_count` threads in all.
    pub(in crate::cuda) fn from_thread_count(thread_count: usize) -> Self {
        Self::from_grid([thread_count.div_ceil(THREADS), 1, 1])
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Launch {
    name: &'static str,
    shape: Shape,
    argument: Vec<u8>,
    phase: Phase,
    /// Earlier launches that must have finished, by index.
    pub(super) dependencies: Vec<usize>,
}

/// Launches in an order in which they may run. In a graph, those of the side branch also run beside
/// the main branch's later ones, up to the next [`Self::join`].
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::cuda) struct LaunchList {
    pub(super) launches: Vec<Launch>,
    /// That of the launches that are added next.
    pub(in crate::cuda) phase: Phase,
    /// What the next launch of either branch waits for.
    main_ends: Vec<usize>,
    side_end: Option<usize>,
}

impl LaunchList {
    /// Adds a launch, unless its grid is empty.
    pub(in crate::cuda) fn push<A: Field>(&mut self, kernel: Kernel<A>, shape: Shape, argument: &A) {
        if let Some(index) = self.add(kernel, shape, argument, None) {
            self.main_ends = vec![index];
        }
    }

    pub(in crate::cuda) fn push_side<A: Field>(&mut self, kernel: Kernel<A>, shape: Shape, argument: &A) {
        self.side_end = self.add(kernel, shape, argument, self.side_end).or(self.side_end);
    }

    /// Makes later launches wait for the side branch.
    pub(in crate::cuda) fn join(&mut self) {
        self.main_ends.extend(self.side_end.take());
    }

    fn add<A: Field>(&mut self, kernel: Kernel<A>, shape: Shape, argument: &A, after: Option<usize>) -> Option<usize> {
        if shape.grid.contains(&0) {
            return None;
        }
        let mut bytes = vec![0; size_of::<A>()];
        argument.write(&mut bytes);
        self.launches.push(Launch {
            name: kernel.name,
            shape,
            argument: bytes,
            phase: self.phase,
            dependencies: self.main_ends.iter().copied().chain(after).collect(),
        });
        Some(self.launches.len() - 1)
    }
}

impl Launch {
    /// Makes a driver call with this launch's description, which is valid only during the call.
    pub(super) fn submit(
        &self,
        gpu: &Gpu,
        call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> sys::CUresult,
    ) -> Result<(), Error> {
        // The driver rejects an axis that is too long.
        let [x, y, z] = self.shape.grid.map(|blocks| u32::try_from(blocks).unwrap_or(u32::MAX));
        let mut arguments: [*mut c_void; 1] = [self.argument.as_ptr().cast_mut().cast()];
        let description = sys::CUDA_KERNEL_NODE_PARAMS {
            func: gpu.0.kernels[self.name],
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: self.shape.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shape.shared_bytes as u32,
            kernelParams: arguments.as_mut_ptr(),
            extra: ptr::null_mut(),
        };
        gpu.call(format_args!("launch {}", self.name), || call(&description))
    }

    fn run(&self, gpu: &Gpu) -> Result<(), Error> {
        // SAFETY: the driver copies the argument before it returns, and the build has checked its
        // layout. Kernels are given only memory that the driver has allocated.
        self.submit(gpu, |launch| unsafe {
            sys::cuLaunchKernel(
                launch.func,
                launch.gridDimX,
                launch.gridDimY,
                launch.gridDimZ,
                launch.blockDimX,
                launch.blockDimY,
                launch.blockDimZ,
                launch.sharedMemBytes,
                gpu.0.compute,
                launch.kernelParams,
                launch.extra,
            )
        })
    }
}

impl Gpu {
    /// Queues the launches one after another.
    pub(in crate::cuda) fn run(&self, list: &LaunchList) -> Result<(), Error> {
        list.launches.iter().try_for_each(|launch| launch.run(self))
    }

    /// As [`Self::run`], but waits for them and adds the time of each phase to `times`.
    pub(in crate::cuda) fn time(&self, list: &LaunchList, times: &mut PhaseTimes) -> Result<(), Error> {
        let phases = || list.launches.chunk_by(|a, b| a.phase == b.phase);
        let mut events = vec![Event::record_time(self)?];
        for launches in phases() {
            launches.iter().try_for_each(|launch| launch.run(self))?;
            events.push(Event::record_time(self)?);
        }
        for (launches, [start, end]) in phases().zip(events.array_windows()) {
            times.add(launches[0].phase, end.get_time_since(start)?);
        }
        Ok(())
    }
}
