// Groups the batch's entries by row, for the transformer's backward pass. The bias is the row after
// the last, and every list has it.
//
// Each tile counts its rows in a hash table in shared memory, and writes a run for each row that it
// uses at least `min_run` times. The other entries are rare: those of rarer rows, and of rows for
// which the table has no slot. A counting sort over the whole batch groups them.
#include "lists.cuh"

constexpr uint32_t RARE_RUN = 1u << 31;
constexpr uint32_t HASH_PROBES = 4;
constexpr uint32_t PROBE_STRIDE = 2731;  // Longer than a king bucket's block of rows, which fills its slots.

struct SortEntries {
    Batch batch;
    const PackedList* lists;
    Cursors* cursors;
    TileQuads* tiles;
    uint16_t* quad_lists;  // [quads][QUAD], padded with `tile_lists`.
    uint32_t* quad_rows;   // [quads]
    uint32_t* row_counts;  // [chunks][rows]: the rare entries; zeros at first.
    Entry* unsorted;       // In these, `row` is an index into `row_counts`.
    Entry* sorted;
    uint32_t rows;         // The bias included.
    uint32_t tile_lists;
    uint32_t chunk_tiles;  // Tiles whose rare entries are sorted together, so that their gradients fit the L2 cache.
    uint32_t chunks;
    uint32_t hash_slots;   // A power of two.
    uint32_t min_run;
};

// Calls `visit(row, list, index in the tile)` for this thread's part of the tile's entries.
template <class Visit>
DEVICE void visit_tile_entries(const SortEntries& a, Visit visit) {
    const uint32_t first = blockIdx.x * a.tile_lists, count = min(a.tile_lists, 2 * a.batch.positions - first);
    for (uint32_t index = threadIdx.x / SLICE_LANES; index < count; index += blockDim.x / SLICE_LANES) {
        const uint32_t list = a.lists[first + index].list, end = a.batch.ends[list];
        for (uint32_t i = a.batch.starts[list] + threadIdx.x % SLICE_LANES; i <= end; i += QUAD * SLICE_LANES) {
            uint32_t rows[QUAD];
#pragma unroll
            for (uint32_t j = 0; j < QUAD; j++)
                rows[j] = i + j * SLICE_LANES < end ? a.batch.indices[i + j * SLICE_LANES] : a.rows - 1;
#pragma unroll
            for (uint32_t j = 0; j < QUAD; j++)
                if (i + j * SLICE_LANES <= end) visit(rows[j], list, index);
        }
    }
}

// The slot of `row`, or NONE. Slots are never freed, so all threads get the same answer.
template <bool INSERT>
DEVICE uint32_t find_slot(uint32_t* slot_rows, uint32_t slot_count, uint32_t row) {
#pragma unroll 1
    for (uint32_t probe = 0; probe < HASH_PROBES; probe++) {
        const uint32_t slot = (row + probe * PROBE_STRIDE) & (slot_count - 1);
        const uint32_t owner = INSERT ? atomicCAS(slot_rows + slot, NONE, row) : slot_rows[slot];
        if (owner == row || (INSERT && owner == NONE)) return slot;
    }
    return NONE;
}

// Grid: tiles. Shared memory: 8 bytes for each hash slot.
KERNEL(sort_tiles, SortEntries, MAX_THREADS) {
    __shared__ uint32_t quad_count, rare_count, first_quad, next_rare;
    uint32_t* slot_rows = get_dynamic_shared_memory<uint32_t>();
    uint32_t* slot_counts = slot_rows + a.hash_slots;  // Later, where the run's next entry goes, or from RARE_RUN on.
    for (uint32_t slot = threadIdx.x; slot < a.hash_slots; slot += blockDim.x) {
        slot_rows[slot] = NONE;
        slot_counts[slot] = 0;
    }
    if (threadIdx.x == 0) quad_count = rare_count = 0;
    __syncthreads();

    uint32_t local_rare = 0, local_quads = 0;
    visit_tile_entries(a, [&](uint32_t row, uint32_t, uint32_t) {
        const uint32_t slot = find_slot<true>(slot_rows, a.hash_slots, row);
        if (slot != NONE) atomicAdd(slot_counts + slot, 1u);
        else local_rare++;
    });
    __syncthreads();

    for (uint32_t slot = threadIdx.x; slot < a.hash_slots; slot += blockDim.x) {
        const uint32_t count = slot_counts[slot];
        if (count >= a.min_run) local_quads += divide_up(count, QUAD);
        else local_rare += count;
    }
    const uint32_t inclusive = scan_lanes<WARP>(local_quads), warp_rare = sum_lanes<WARP>(local_rare);
    uint32_t quad = 0;
    if (get_lane() == WARP - 1) {
        quad = atomicAdd(&quad_count, inclusive);
        atomicAdd(&rare_count, warp_rare);
    }
    quad = __shfl_sync(ALL_LANES, quad, WARP - 1) + inclusive - local_quads;
    __syncthreads();
    if (threadIdx.x == 0) {
        first_quad = atomicAdd(&a.cursors->tile_quads, quad_count);
        next_rare = atomicAdd(&a.cursors->unsorted_entries, rare_count);
        a.tiles[blockIdx.x] = {first_quad, quad_count};
    }
    __syncthreads();

    uint16_t* quad_lists = a.quad_lists + size_t(first_quad) * QUAD;
    const uint16_t padding = a.tile_lists;
    for (uint32_t slot = threadIdx.x; slot < a.hash_slots; slot += blockDim.x) {
        const uint32_t count = slot_counts[slot];
        slot_counts[slot] = count >= a.min_run ? quad * QUAD : RARE_RUN;
        if (count < a.min_run) continue;
        quad += divide_up(count, QUAD);
        store(quad_lists + (quad - 1) * QUAD, Vector<uint16_t, QUAD>{{padding, padding, padding, padding}});
    }
    __syncthreads();

    visit_tile_entries(a, [&](uint32_t row, uint32_t list, uint32_t index) {
        const uint32_t slot = find_slot<false>(slot_rows, a.hash_slots, row);
        const uint32_t offset = slot != NONE ? atomicAdd(slot_counts + slot, 1u) : RARE_RUN;
        if (offset < RARE_RUN) {
            quad_lists[offset] = index;
            if (offset % QUAD == 0) a.quad_rows[first_quad + offset / QUAD] = row;
        } else {
            const uint32_t key = blockIdx.x / a.chunk_tiles * a.rows + row;
            store(a.unsorted + atomicAdd(&next_rare, 1u), Vector<Entry, 1>{{{key, list}}});
            atomicAdd(a.row_counts + key, 1u);
        }
    });
}

// Grid: chunks * rows / THREADS. Replaces each count by the offset of the row's first entry. Rows
// need only be together, not in order, which saves a scan over the whole grid.
KERNEL(scan_row_offsets, SortEntries, THREADS) {
    const uint32_t key = get_grid_thread(), count = key < a.chunks * a.rows ? a.row_counts[key] : 0;
    const uint32_t inclusive = scan_lanes<WARP>(count);
    uint32_t offset = 0;
    if (get_lane() == WARP - 1 && inclusive > 0) offset = atomicAdd(&a.cursors->sorted_entries, inclusive);
    offset = __shfl_sync(ALL_LANES, offset, WARP - 1);
    if (count > 0) a.row_counts[key] = offset + inclusive - count;
}

// Grid: any.
KERNEL(scatter_entries, SortEntries, THREADS) {
    const uint32_t count = a.cursors->unsorted_entries;
    for (uint32_t i = get_grid_thread(); i < count; i += gridDim.x * THREADS) {
        const auto [key, list] = load<1>(a.unsorted + i).at[0];
        store(a.sorted + atomicAdd(a.row_counts + key, 1u), Vector<Entry, 1>{{{key % a.rows, list}}});
    }
}
