//! Collective operations between GPUs, through NCCL.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use nnue_ranks::Ranks;

use super::nccl_library::{Communicator, Functions, Status, UniqueId};
use super::{Gpu, Memory};
use crate::Error;

const SUM: c_int = 0;
const UINT8: c_int = 1;
const FLOAT32: c_int = 7;
const FLOAT64: c_int = 8;

/// One rank's connection to the other GPUs. Its operations are in place, and are queued on the compute stream.
pub(in crate::cuda) struct Nccl {
    gpu: Gpu,
    functions: &'static Functions,
    communicator: Communicator,
    rank: usize,
    count: usize,
    /// Whether every rank is known to have finished all queued operations.
    is_synchronized: Cell<bool>,
}

// SAFETY: a communicator may be used from any thread, by one at a time.
unsafe impl Send for Nccl {}

impl Nccl {
    /// Initializes the communicator. All ranks must call it.
    pub(in crate::cuda) fn connect(gpu: &Gpu, ranks: &Ranks) -> Result<Self, Error> {
        let mut nccl = Self {
            gpu: gpu.clone(),
            functions: Functions::get()?,
            communicator: ptr::null_mut(),
            rank: ranks.rank(),
            count: ranks.world_size(),
            is_synchronized: Cell::new(false),
        };
        let mut id = UniqueId([0; _]);
        if nccl.rank == 0 {
            // SAFETY: `id` is valid for writing.
            nccl.call("start", |nccl| unsafe { (nccl.get_unique_id)(&mut id) })?;
        }
        let ids = ranks.all_gather(&id.0)?;
        id.0.copy_from_slice(&ids[0]);
        let mut communicator = ptr::null_mut();
        let (count, rank) = (nccl.count as c_int, nccl.rank as c_int);
        let action = "connect the GPUs, of which each rank needs its own";
        // SAFETY: `communicator` is valid for writing.
        nccl.call(action, |nccl| unsafe { (nccl.init_rank)(&mut communicator, count, id, rank) })?;
        nccl.communicator = communicator;
        gpu.0.communicator.store(communicator, Relaxed);
        nccl.synchronize_ranks(ranks)?;
        Ok(nccl)
    }

    /// Waits until all ranks have finished what they have queued.
    pub(in crate::cuda) fn synchronize_ranks(&self, ranks: &Ranks) -> Result<(), Error> {
        self.gpu.synchronize()?;
        ranks.barrier()?;
        self.is_synchronized.set(true);
        Ok(())
    }

    /// Runs the operations that `queue` issues as one NCCL group.
    pub(in crate::cuda) fn run_grouped(&self, queue: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        // SAFETY: no precondition.
        self.call("start a group", |nccl| unsafe { (nccl.group_start)() })?;
        let queued = queue();
        // SAFETY: this thread has started a group.
        queued.and(self.call("queue a group", |nccl| unsafe { (nccl.group_end)() }))
    }

    /// Replaces `range` by its sums over all ranks.
    pub(in crate::cuda) fn all_reduce_f32(&self, memory: &Memory<f32>, range: Range<usize>) -> Result<(), Error> {
        self.all_reduce(memory.address(range.start, range.len()), range.len(), FLOAT32)
    }

    /// As [`Self::all_reduce_f32`], for the first `count` elements of `memory`.
    pub(in crate::cuda) fn all_reduce_f64(&self, memory: &Memory<f64>, count: usize) -> Result<(), Error> {
        self.all_reduce(memory.address(0, count), count, FLOAT64)
    }

    fn all_reduce(&self, address: u64, count: usize, element: c_int) -> Result<(), Error> {
        let (communicator, stream) = (self.communicator, self.gpu.0.compute);
        // SAFETY: this touches device memory only.
        self.call("reduce", |nccl| unsafe {
            (nccl.all_reduce)(address, address, count, element, SUM, communicator, stream)
        })
    }

    /// Leaves each rank with the sums of its shard of `range`.
    pub(in crate::cuda) fn reduce_scatter(&self, memory: &Memory<f32>, range: Range<usize>) -> Result<(), Error> {
        let (base_address, shard_address, len) = self.locate_shard(memory, range);
        let (communicator, stream) = (self.communicator, self.gpu.0.compute);
        // SAFETY: this touches device memory only.
        self.call("reduce", |nccl| unsafe {
            (nccl.reduce_scatter)(base_address, shard_address, len, FLOAT32, SUM, communicator, stream)
        })
    }

    /// Copies each rank's shard of `range` to the others.
    pub(in crate::cuda) fn all_gather<T: Copy>(&self, memory: &Memory<T>, range: Range<usize>) -> Result<(), Error> {
        let (base_address, shard_address, len) = self.locate_shard(memory, range);
        let (communicator, stream) = (self.communicator, self.gpu.0.compute);
        // SAFETY: this touches device memory only.
        self.call("gather", |nccl| unsafe {
            (nccl.all_gather)(shard_address, base_address, len * size_of::<T>(), UINT8, communicator, stream)
        })
    }

    /// The addresses of `range` and of this rank's shard, and the shard's length.
    fn locate_shard<T: Copy>(&self, memory: &Memory<T>, range: Range<usize>) -> (u64, u64, usize) {
        let len = range.len() / self.count;
        assert_eq!(len * self.count, range.len(), "the shards have equal lengths");
        let base_address = memory.address(range.start, range.len());
        (base_address, memory.address(range.start + self.rank * len, len), len)
    }

    fn call(&self, action: &'static str, call: impl FnOnce(&Functions) -> Status) -> Result<(), Error> {
        self.is_synchronized.set(false);
        self.gpu.in_context(action, || self.functions.check(action, call(self.functions)))
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // Otherwise a run has failed, and the other ranks may still need this communicator to finish their last
        // step.
        if self.is_synchronized.get() && !self.gpu.0.abandoned.load(Relaxed) {
            self.gpu.0.communicator.store(ptr::null_mut(), Relaxed);
            // Destroying would wait for the other ranks, which may be waiting for our caller.
            // SAFETY: nothing uses the communicator after this.
            let _ = self.call("disconnect", |nccl| unsafe { (nccl.abort)(self.communicator) });
        }
    }
}
