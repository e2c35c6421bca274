//! The launches that sort a batch on the device.

use super::arguments::{
    self, ClearWords, LENGTH_KEYS, MAX_THREADS, ROW_ALIGNMENT, SLICE_LANES, SORT_KEYS, SortEntries, SortLists, THREADS,
};
use super::driver::{LaunchList, Shape};
use super::pass::Pass;
use super::sort_buffers::{count_chunks, count_rows, get_row_counts_offset};
use crate::Phase;

/// Fewer lists in a partition would not have neighbors of equal length.
const MIN_PARTITION_LISTS: usize = 1024;
/// Tables with more king buckets are sorted by groups of them.
const MAX_BUCKETS: usize = 64;
const HASH_SLOT_BYTES: usize = 8;
/// Real games have about 8 distinct rows for each list of a tile.
const HASH_SLOTS_PER_LIST: usize = 16;

impl Pass<'_> {
    pub(super) fn count_tiles(&self) -> usize {
        self.get_list_count().div_ceil(self.config.backward.tile_lists)
    }

    fn count_hash_slots(&self) -> usize {
        let max_slots = 1 << (self.network.gpu.properties().shared_bytes / HASH_SLOT_BYTES).ilog2();
        match count_rows(self.network).next_power_of_two() {
            slots if slots <= max_slots => slots,
            _ => (HASH_SLOTS_PER_LIST * self.config.backward.tile_lists).next_power_of_two().min(max_slots),
        }
    }

    /// With a hash slot for every row, only `min_run` makes an entry rare.
    pub(super) fn can_have_rare_entries(&self) -> bool {
        self.config.backward.min_run > 1 || self.count_hash_slots() < count_rows(self.network)
    }

    pub(super) fn record_list_sort(&self, list: &mut LaunchList) {
        let (network, buffers, list_count) = (self.network, &self.workspace.sort, self.get_list_count());
        list.phase = Phase::Sort;
        let row_counts =
            usize::from(self.can_have_rare_entries()) * count_chunks(network, list_count) * count_rows(network);
        let count = get_row_counts_offset(network) + row_counts;
        let clear = ClearWords { words: buffers.counters.start(), count: count as u32 };
        list.push(arguments::CLEAR_WORDS, Shape::from_thread_count(count), &clear);

        let transformer = &network.topology.transformer;
        let tables = transformer.tables.iter().zip(transformer.index_ranges());
        let (table, rows) =
            tables.max_by_key(|(table, _)| table.rows.div_ceil(table.band)).expect("a topology has a table");
        let rows_per_bucket = table.band.min(table.rows) * table.rows.div_ceil(table.band).div_ceil(MAX_BUCKETS);
        let max_partitions = SORT_KEYS / LENGTH_KEYS / table.rows.div_ceil(rows_per_bucket);
        let sort = SortLists {
            batch: self.batch,
            row_addresses: network.row_addresses.start(),
            quads: buffers.quads.start(),
            unsorted: buffers.unsorted_lists.start(),
            keys: buffers.keys.start(),
            key_counts: buffers.counters.start(),
            sorted: buffers.lists.start(),
            used_rows: buffers.get_used_rows(),
            bias_row: transformer.rows() as u32,
            zero_address: (network.layout.zero_row / ROW_ALIGNMENT) as u32,
            first_bucket_row: rows.start as u32,
            bucketed_rows: table.rows as u32,
            rows_per_bucket: rows_per_bucket as u32,
            partitions: (list_count / MIN_PARTITION_LISTS).clamp(1, max_partitions) as u32,
        };
        list.push(arguments::PACK_LISTS, Shape::from_thread_count(list_count * SLICE_LANES), &sort);
        let shape = Shape { threads: MAX_THREADS, ..Shape::from_grid([list_count.div_ceil(MAX_THREADS), 1, 1]) };
        list.push(arguments::ORDER_LISTS, shape, &sort);
    }

    /// On the side branch, since only the backward pass needs it.
    pub(super) fn record_entry_sort(&self, list: &mut LaunchList) {
        let (network, buffers, config) = (self.network, &self.workspace.sort, self.config.backward);
        let (chunks, rows, hash_slots) =
            (count_chunks(network, self.get_list_count()), count_rows(network), self.count_hash_slots());
        let sort = SortEntries {
            batch: self.batch,
            lists: buffers.lists.start(),
            cursors: buffers.get_cursors(),
            tiles: buffers.tiles.start(),
            quad_lists: buffers.quad_lists.start(),
            quad_rows: buffers.quad_rows.start(),
            row_counts: buffers.counters.start().add(get_row_counts_offset(network)),
            unsorted: buffers.unsorted_entries.start(),
            sorted: buffers.rare_entries.start(),
            rows: rows as u32,
            tile_lists: config.tile_lists as u32,
            chunk_tiles: self.count_tiles().div_ceil(chunks) as u32,
            chunks: chunks as u32,
            hash_slots: hash_slots as u32,
            min_run: config.min_run.min(u32::MAX as usize) as u32,
        };
        let shape = Shape {
            grid: [self.count_tiles(), 1, 1],
            threads: if config.tile_lists >= 128 { MAX_THREADS } else { THREADS },
            shared_bytes: hash_slots * HASH_SLOT_BYTES,
        };
        list.push_side(arguments::SORT_TILES, shape, &sort);
        if self.can_have_rare_entries() {
            list.push_side(arguments::SCAN_ROW_OFFSETS, Shape::from_thread_count(chunks * rows), &sort);
            list.push_side(arguments::SCATTER_ENTRIES, Shape::from_thread_count(2 * self.get_list_count()), &sort);
        }
    }
}
