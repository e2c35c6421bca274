//! The device memory of the dense layers.

use super::arguments::{GROUP, HEAD_PITCH};
use super::driver::{DeviceAllocator, Memory};
use super::layers::count_neurons_before;
use super::network::Network;
use crate::{Error, Topology};

pub(super) struct DenseBuffers {
    pub(super) first_sums: Memory<u8>,
    pub(super) d_first_outputs: Memory<f32>,
    /// Empty if the head's rows fit shared memory.
    pub(super) head_scratch: Memory<u8>,
}

/// The rows that a block of the head keeps for neurons, and for activations.
pub(super) fn count_head_rows(topology: &Topology) -> [usize; 2] {
    let last_hidden = topology.stack.hidden.len().checked_sub(1);
    [
        count_neurons_before(topology, topology.stack.layer_count()),
        last_hidden.map_or(0, |layer| topology.stack.get_activation_range(layer).end),
    ]
}

pub(super) fn get_head_bytes(network: &Network) -> usize {
    count_head_rows(&network.topology).iter().sum::<usize>() * HEAD_PITCH * network.layout.types.pick(4, 8)
}

impl DenseBuffers {
    pub(super) fn new(network: &Network, allocator: &mut DeviceAllocator<'_>, slots: usize) -> Result<Self, Error> {
        let (values, head_bytes) = (network.topology.stack.dense(0).outputs * slots, get_head_bytes(network));
        let needs_scratch = head_bytes > network.gpu.properties().shared_bytes;
        Ok(Self {
            first_sums: allocator.uninitialized(values * network.layout.types.pick(4, 8))?,
            d_first_outputs: allocator.uninitialized(values)?,
            head_scratch: allocator.uninitialized(usize::from(needs_scratch) * head_bytes * (slots / GROUP))?,
        })
    }
}
