// Packs the lists, and sorts them so that neighbours share rows and have equal lengths.
//
// The key is (king bucket, partition, length). Lists are dealt to partitions in turn, which keeps
// long lists from filling a whole tile, and spreads the atomics of the counting sort.
#include "lists.cuh"

constexpr uint32_t SORT_KEYS = 8192;
constexpr uint32_t LENGTH_KEYS = 32;

struct ClearWords {
    uint32_t* words;
    uint32_t count;
};

// Grid: count / THREADS.
KERNEL(clear_words, ClearWords, THREADS) {
    if (get_grid_thread() < a.count) a.words[get_grid_thread()] = 0;
}

struct SortLists {
    Batch batch;
    const uint32_t* row_addresses;  // [rows, then the bias]
    uint32_t* quads;
    PackedList* unsorted;  // Until they are sorted, `list` is the index among those of equal key.
    uint32_t* keys;        // [lists]
    uint32_t* key_counts;  // [SORT_KEYS]; zeros at first.
    PackedList* sorted;
    uint8_t* used_rows;    // [rows, then the bias]; zeros at first.
    uint32_t bias_row;
    uint32_t zero_address;      // Of a row of zero bytes.
    uint32_t first_bucket_row;  // Of the table that has king buckets.
    uint32_t bucketed_rows;     // In that table.
    uint32_t rows_per_bucket;
    uint32_t partitions;
};

// Grid: lists * SLICE_LANES / THREADS.
KERNEL(pack_lists, SortLists, THREADS) {
    const uint32_t list = get_grid_thread() / SLICE_LANES, lane = threadIdx.x % SLICE_LANES;
    const bool exists = list < 2 * a.batch.positions;
    const uint32_t start = exists ? a.batch.starts[list] : 0, end = exists ? a.batch.ends[list] : 0;

    uint32_t i8_count = 0, other_count = lane == 0, bucket_row = 0;
#pragma unroll 4
    for (uint32_t i = start + lane; i < end; i += SLICE_LANES) {
        const uint32_t row = a.batch.indices[i];
        const bool is_i8 = a.row_addresses[row] & I8_ROW;
        i8_count += is_i8;
        other_count += !is_i8;
        if (row - a.first_bucket_row < a.bucketed_rows) bucket_row = row - a.first_bucket_row;
    }
#pragma unroll
    for (uint32_t step = 1; step < SLICE_LANES; step *= 2)
        bucket_row = max(bucket_row, __shfl_xor_sync(ALL_LANES, bucket_row, step));
    const uint32_t i8_end = scan_lanes<SLICE_LANES>(i8_count), other_end = scan_lanes<SLICE_LANES>(other_count);
    const uint32_t i8_total = broadcast_in_slice(i8_end, SLICE_LANES - 1);
    const uint32_t other_total = broadcast_in_slice(other_end, SLICE_LANES - 1);
    if (!exists) return;

    // The bias and the padding of both parts take at most two more quads.
    const uint32_t first_quad = start / QUAD + 2 * list;
    const uint32_t i8_quads = divide_up(i8_total, QUAD), other_quads = divide_up(other_total, QUAD);
    uint32_t *i8_part = a.quads + size_t(first_quad) * QUAD, *other_part = i8_part + i8_quads * QUAD;
    if (i8_total + lane < i8_quads * QUAD) i8_part[i8_total + lane] = a.zero_address;
    if (other_total + lane < other_quads * QUAD) other_part[other_total + lane] = a.zero_address;
    i8_part += i8_end - i8_count;
    other_part += other_end - other_count;
    if (lane == 0) *other_part++ = a.row_addresses[a.bias_row];
#pragma unroll 4
    for (uint32_t i = start + lane; i < end; i += SLICE_LANES) {
        const uint32_t row = a.batch.indices[i], address = a.row_addresses[row];
        // The test spares most stores to a common row. A stale zero only repeats one.
        if (!a.used_rows[row]) a.used_rows[row] = 1;
        *(address & I8_ROW ? i8_part++ : other_part++) = address & ~I8_ROW;
    }

    if (lane != 0) return;
    if (list == 0) a.used_rows[a.bias_row] = 1;
    const uint32_t length = min(i8_quads == 0 ? other_quads : i8_quads, LENGTH_KEYS - 1);
    const uint32_t partition = bucket_row / a.rows_per_bucket * a.partitions + list % a.partitions;
    const uint32_t key = partition * LENGTH_KEYS + (LENGTH_KEYS - 1 - length);
    a.keys[list] = key;
    const PackedList packed = {atomicAdd(a.key_counts + key, 1u), first_quad, first_quad + i8_quads + other_quads, i8_total};
    store(a.unsorted + list, Vector<PackedList, 1>{{packed}});
}

// Grid: lists / MAX_THREADS. Each block scans the counts for itself, which is quicker than another launch.
KERNEL(order_lists, SortLists, MAX_THREADS) {
    constexpr uint32_t KEYS_PER_THREAD = SORT_KEYS / MAX_THREADS;
    __shared__ uint32_t key_offsets[SORT_KEYS], warp_totals[MAX_THREADS / WARP];
    const auto counts = load<KEYS_PER_THREAD>(a.key_counts + threadIdx.x * KEYS_PER_THREAD);
    uint32_t total = 0;
#pragma unroll
    for (uint32_t i = 0; i < KEYS_PER_THREAD; i++) total += counts.at[i];
    const uint32_t warp = threadIdx.x / WARP, inclusive = scan_lanes<WARP>(total);
    if (get_lane() == WARP - 1) warp_totals[warp] = inclusive;
    __syncthreads();
    uint32_t offset = sum_lanes<WARP>(get_lane() < warp ? warp_totals[get_lane()] : 0) + inclusive - total;
#pragma unroll
    for (uint32_t i = 0; i < KEYS_PER_THREAD; i++) {
        key_offsets[threadIdx.x * KEYS_PER_THREAD + i] = offset;
        offset += counts.at[i];
    }
    __syncthreads();

    const uint32_t list = get_grid_thread();
    if (list >= 2 * a.batch.positions) return;
    Vector<PackedList, 1> packed = load<1>(a.unsorted + list);
    const uint32_t index = key_offsets[a.keys[list]] + packed.at[0].list;
    packed.at[0].list = list;
    store(a.sorted + index, packed);
}
