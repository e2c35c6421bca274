// A region is a matrix within the flat buffers, whose rows are padded with zeros to whole vectors.
// One launch takes several regions, each with a range of its blocks.
#pragma once

#include "common.cuh"

constexpr uint32_t MAX_REGIONS = 16;

using Four = Vector<float, 4>;

// For each row of one region, some rows of another.
struct RowLists {
    const uint32_t* starts;  // Null if all lists are empty.
    const uint32_t* rows;
};

// The blocks of a launch that take one region, with a thread for each vector.
struct BlockRange {
    uint32_t first_block;
    uint32_t vectors;
    uint32_t row_vectors;

    DEVICE uint32_t get_vector() const { return (blockIdx.x - first_block) * THREADS + threadIdx.x; }
};

template <class Region>
DEVICE const Region& find_region(const Region (&regions)[MAX_REGIONS], uint32_t count) {
    uint32_t index = 0;
    while (index + 1 < count && regions[index + 1].blocks.first_block <= blockIdx.x) index++;
    return regions[index];
}

// Adds this thread's columns of the listed rows of `other`, in order and with one rounding each,
// as the engine's integers depend on both.
template <int UNROLL>
DEVICE void add_listed_rows(Four& sums, const RowLists& lists, const float* other, const BlockRange& blocks) {
    if (!lists.starts) return;
    const uint32_t row = blocks.get_vector() / blocks.row_vectors, end = lists.starts[row + 1];
    const float* columns = other + 4 * (blocks.get_vector() % blocks.row_vectors);
#pragma unroll UNROLL
    for (uint32_t i = lists.starts[row]; i < end; i++) {
        const Four part = load<4>(columns + 4 * size_t(lists.rows[i]) * blocks.row_vectors);
#pragma unroll
        for (int j = 0; j < 4; j++) sums.at[j] = __fadd_rn(sums.at[j], part.at[j]);
    }
}

DEVICE float sum_squares(const Four& v) { return v.at[0] * v.at[0] + v.at[1] * v.at[1] + v.at[2] * v.at[2] + v.at[3] * v.at[3]; }

// The sum over the block. All of its threads must call it.
DEVICE float sum_block(float value) {
    __shared__ float warp_sums[WARPS];
    value = sum_lanes<WARP>(value);
    if (get_lane() == 0) warp_sums[threadIdx.x / WARP] = value;
    __syncthreads();
    return sum_lanes<WARPS>(warp_sums[threadIdx.x % WARPS]);
}
