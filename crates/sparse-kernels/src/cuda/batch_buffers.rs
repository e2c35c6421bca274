//! All memory whose size depends on the batch size.

use super::Capacity;
use super::driver::DeviceAllocator;
use super::network::Network;
use super::packed_upload::get_packed_sections;
use super::pass::Workspace;
use super::unpack::UnpackBuffers;
use super::upload::{UploadPipeline, get_sections};
use crate::{Batch, Error};

/// The capacity for each kind of batch. That of packed batches has more indices, but needs no staging memory for them.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacities {
    pub(super) indexed: Capacity,
    pub(super) packed: Capacity,
}

impl Capacities {
    /// `None` if `batch` fits already.
    pub(super) fn grow_to_fit(mut self, batch: &Batch) -> Result<Option<Self>, Error> {
        let needed = Capacity::from_batch(batch);
        let Capacity { positions, indices } =
            if batch.tables().is_some() { &mut self.packed } else { &mut self.indexed };
        if needed.positions <= *positions && needed.indices <= *indices {
            return Ok(None);
        }
        needed.validate()?;
        *positions = needed.positions.max(*positions);
        // Batches of one size differ in their indices, so these get some slack.
        *indices = (needed.indices + needed.indices / 8).max(*indices).min(Capacity::MAX_INDICES - 1);
        Ok(Some(self))
    }
}

pub(super) struct BatchBuffers {
    pub(super) capacities: Capacities,
    pub(super) uploads: UploadPipeline,
    pub(super) unpacked: UnpackBuffers,
    pub(super) workspace: Workspace,
}

impl BatchBuffers {
    pub(super) fn new(
        network: &Network,
        allocator: &mut DeviceAllocator<'_>,
        capacities: Capacities,
    ) -> Result<Self, Error> {
        let (Capacities { indexed, packed }, topology) = (capacities, &network.topology);
        let max_capacity = Capacity {
            positions: indexed.positions.max(packed.positions),
            indices: indexed.indices.max(packed.indices),
        };
        let packed_words = if packed.positions > 0 { get_packed_sections(packed.positions).iter().sum() } else { 0 };
        let staged_words = get_sections(topology, indexed).iter().sum::<usize>().max(packed_words);
        Ok(Self {
            capacities,
            workspace: Workspace::new(network, allocator, max_capacity)?,
            unpacked: UnpackBuffers::new(allocator, topology, packed)?,
            uploads: UploadPipeline::new(&network.gpu, allocator, staged_words)?,
        })
    }
}
