//! The device memory in which a batch is sorted.

use super::Capacity;
use super::arguments::{Cursors, Entry, PackedList, QUAD, SORT_KEYS, TileQuads};
use super::driver::{DeviceAllocator, Memory};
use super::launch_choices::MIN_TILE_LISTS;
use super::mirror::Pointer;
use super::network::Network;
use crate::Error;

/// Below this many lists in a chunk, runs of a row get so short that atomics outweigh the cache.
const MIN_CHUNK_LISTS: usize = 16384;

pub(super) struct SortBuffers {
    pub(super) quads: Memory<[u32; QUAD]>,
    pub(super) unsorted_lists: Memory<PackedList>,
    pub(super) keys: Memory<u32>,
    pub(super) lists: Memory<PackedList>,
    /// All that starts a pass as zeros: the keys' counts, the cursors, the used rows and the rows' counts.
    pub(super) counters: Memory<u32>,
    pub(super) tiles: Memory<TileQuads>,
    pub(super) quad_lists: Memory<[u16; QUAD]>,
    pub(super) quad_rows: Memory<u32>,
    pub(super) unsorted_entries: Memory<Entry>,
    pub(super) rare_entries: Memory<Entry>,
}

const CURSORS_OFFSET: usize = SORT_KEYS;
const USED_ROWS_OFFSET: usize = CURSORS_OFFSET + size_of::<Cursors>() / size_of::<u32>();

/// The features and the bias.
pub(super) fn count_rows(network: &Network) -> usize {
    network.topology.transformer.rows() + 1
}

pub(super) fn get_row_counts_offset(network: &Network) -> usize {
    USED_ROWS_OFFSET + count_rows(network).div_ceil(size_of::<u32>())
}

/// One slice of a chunk's gradients may take a third of the L2 cache.
pub(super) fn count_chunks(network: &Network, list_count: usize) -> usize {
    let chunk_lists = network.gpu.properties().cache_bytes / 3 / network.layout.types.get_slice_gradient_bytes();
    list_count.div_ceil(chunk_lists.max(MIN_CHUNK_LISTS))
}

impl SortBuffers {
    pub(super) fn new(
        network: &Network,
        allocator: &mut DeviceAllocator<'_>,
        capacity: Capacity,
    ) -> Result<Self, Error> {
        let list_count = 2 * capacity.positions;
        let entry_count = capacity.indices + list_count;
        let row_counts = count_chunks(network, list_count) * count_rows(network);
        Ok(Self {
            quads: allocator.uninitialized(capacity.indices / QUAD + 2 * list_count)?,
            unsorted_lists: allocator.uninitialized(list_count)?,
            keys: allocator.uninitialized(list_count)?,
            lists: allocator.uninitialized(list_count)?,
            counters: allocator.uninitialized(get_row_counts_offset(network) + row_counts)?,
            tiles: allocator.uninitialized(list_count.div_ceil(MIN_TILE_LISTS))?,
            quad_lists: allocator.uninitialized(entry_count)?,
            quad_rows: allocator.uninitialized(entry_count)?,
            unsorted_entries: allocator.uninitialized(entry_count)?,
            rare_entries: allocator.uninitialized(entry_count)?,
        })
    }

    pub(super) fn get_cursors(&self) -> Pointer<Cursors> {
        self.counters.start().add(CURSORS_OFFSET).cast()
    }

    /// For each feature and the bias, whether the last batch has it.
    pub(super) fn get_used_rows(&self) -> Pointer<u8> {
        self.counters.start().add(USED_ROWS_OFFSET).cast()
    }
}
