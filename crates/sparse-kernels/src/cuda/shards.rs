//! A network on several GPUs.
//!
//! Each table's real rows are split into one shard per rank. A rank receives the summed gradient of its shard,
//! updates it, and sends the others only the quantized weights. Everything else is small and is replicated on every
//! rank: the other tensors, the virtual rows, and the remainder rows.

use std::ops::Range;

use nnue_ranks::Ranks;

use super::driver::{Gpu, Memory, Nccl};
use super::layout::{Layout, Region};
use crate::{Error, Tensor};

pub(super) struct Shards {
    pub(super) ranks: Ranks,
    nccl: Nccl,
    /// The sharded range of each table, in the flat arrays and in the quantized weights.
    sharded: Vec<Range<usize>>,
    sharded_bytes: Vec<Range<usize>>,
    /// The rest of the flat arrays.
    replicated: Vec<Range<usize>>,
}

impl Shards {
    pub(super) fn new(gpu: &Gpu, layout: &Layout, ranks: &Ranks) -> Result<Self, Error> {
        let mut shards = Self {
            ranks: ranks.clone(),
            nccl: Nccl::connect(gpu, ranks)?,
            sharded: Vec::new(),
            sharded_bytes: Vec::new(),
            replicated: Vec::new(),
        };
        shards.set_layout(layout);
        Ok(shards)
    }

    pub(super) fn set_layout(&mut self, layout: &Layout) {
        (self.sharded, self.sharded_bytes, self.replicated) = Default::default();
        let mut end = 0;
        for region in &layout.regions {
            let len = self.ranks.world_size() * self.get_rows_per_shard(region) * region.stride();
            if let Some((element, offset)) = region.quantized.filter(|_| len > 0) {
                self.replicated.push(end..region.offset);
                end = region.offset + len;
                self.sharded.push(region.offset..end);
                self.sharded_bytes.push(offset..offset + len * element.bytes());
            }
        }
        self.replicated.push(end..layout.len);
        self.replicated.retain(|range| !range.is_empty());
    }

    fn get_rows_per_shard(&self, region: &Region) -> usize {
        match (region.tensor, region.quantized) {
            (Tensor::Table(_), Some(_)) => region.rows / self.ranks.world_size(),
            _ => 0,
        }
    }

    /// The rows of a region that this rank updates.
    pub(super) fn get_updated_rows(&self, region: &Region) -> [Range<usize>; 2] {
        let sharded = self.get_rows_per_shard(region) * self.ranks.world_size();
        [self.ranks.get_local_shard(sharded), sharded..region.rows]
    }

    /// The ranges that this rank adds to the gradient's norm. Over all ranks they cover the flat array once.
    pub(super) fn get_norm_ranges(&self) -> Vec<Range<usize>> {
        let local = self.sharded.iter().map(|range| {
            let shard = self.ranks.get_local_shard(range.len());
            range.start + shard.start..range.start + shard.end
        });
        let replicated = self.replicated.iter().filter(|_| self.ranks.rank() == 0);
        local.chain(replicated.cloned()).collect()
    }

    pub(super) fn reduce_gradient(&self, gradient: &Memory<f32>) -> Result<(), Error> {
        self.nccl.run_grouped(|| {
            for range in &self.sharded {
                self.nccl.reduce_scatter(gradient, range.clone())?;
            }
            self.replicated.iter().try_for_each(|range| self.nccl.all_reduce_f32(gradient, range.clone()))
        })
    }

    /// All-reduces the loss and the two parts of the gradient's squared norm.
    pub(super) fn reduce_totals(&self, totals: &Memory<f64>) -> Result<(), Error> {
        self.nccl.all_reduce_f64(totals, 3)
    }

    pub(super) fn gather_quantized(&self, quantized: &Memory<u8>) -> Result<(), Error> {
        self.all_gather(quantized, &self.sharded_bytes)
    }

    /// Unlike the other operations, this blocks until it has finished.
    pub(super) fn gather_buffers(&self, buffers: &[Memory<f32>]) -> Result<(), Error> {
        // NCCL would wait forever for a rank that has exited.
        self.ranks.barrier()?;
        let mut allocated = buffers.iter().filter(|buffer| buffer.len() > 0);
        allocated.try_for_each(|buffer| self.all_gather(buffer, &self.sharded))?;
        self.nccl.synchronize_ranks(&self.ranks)
    }

    fn all_gather<T: Copy>(&self, memory: &Memory<T>, ranges: &[Range<usize>]) -> Result<(), Error> {
        self.nccl.run_grouped(|| ranges.iter().try_for_each(|range| self.nccl.all_gather(memory, range.clone())))
    }
}
