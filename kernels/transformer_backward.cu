// Adds each list's gradient to its rows, one slice of columns at a time.
//
// Both kernels sum a run of one row in registers, so only its end costs atomics. One reads a tile's
// gradients from shared memory; the other gathers those of rare entries through the L2 cache.
#include <cuda_pipeline.h>

#include "gradient_slice.cuh"
#include "lists.cuh"

constexpr uint32_t SEGMENT_ENTRIES = 16;  // Rare entries that 8 lanes take at a time.

struct TransformerBackward {
    const PackedList* lists;
    const TileQuads* tiles;
    const uint16_t* quad_lists;
    const uint32_t* quad_rows;
    const Cursors* cursors;
    const Entry* rare_entries;
    const void* d_sums;  // [lists][width], each slice in the order of `gradient_slice.cuh`.
    float* gradient;     // [rows, then the bias][width]
    uint32_t list_count;
    uint32_t tile_lists;
    uint32_t width;
};

// The sum of the current run.
struct RunSum {
    Vector<float, 8> sums = {};
    char* target;  // This thread's, in row 0.
    uint32_t row_bytes;
    uint32_t row;

    DEVICE RunSum(const TransformerBackward& a, uint32_t first_row)
        : target(reinterpret_cast<char*>(a.gradient + (blockIdx.y * SLICE_COLUMNS + get_target_column()))),
          row_bytes(a.width * sizeof(float)),
          row(first_row) {}

    DEVICE void flush() {
        add_to_slice(reinterpret_cast<float*>(target + size_t(row) * row_bytes), sums);
        sums = {};
    }

    DEVICE void switch_to(uint32_t next_row) {
        if (next_row != row) flush();
        row = next_row;
    }

    DEVICE void add(const Vector<float, 8>& values) {
#pragma unroll
        for (int i = 0; i < 8; i++) sums.at[i] += values.at[i];
    }

    DEVICE void add(const Vector<__nv_bfloat16, 8>& values) {
        const auto words = bit_cast<Vector<uint32_t, 4>>(values);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sums.at[2 * i] += bit_cast<float>(words.at[i] << 16);
            sums.at[2 * i + 1] += bit_cast<float>(words.at[i] & 0xffff0000u);
        }
    }
};

struct Quad {
    Vector<uint32_t, QUAD / 2> list_pairs;
    uint32_t row;
};

// From `end` on, quads add zeros to the row before. `end` is above 0.
DEVICE Quad load_quad(const TransformerBackward& a, uint32_t index, uint32_t end) {
    Quad quad = {{{a.tile_lists * 0x10001, a.tile_lists * 0x10001}}, a.quad_rows[min(index, end - 1)]};
    if (index < end) quad.list_pairs = load<2>(reinterpret_cast<const uint32_t*>(a.quad_lists + size_t(index) * QUAD));
    return quad;
}

// Grid: (tiles, slices). Shared memory: a slice of `tile_lists` gradients, and one of zeros.
template <class Types>
DEVICE void sum_tile_runs(const TransformerBackward& a) {
    using Gradient = typename Types::Gradient;
    constexpr uint32_t PER_COPY = 16 / sizeof(Gradient);
    const TileQuads quads = a.tiles[blockIdx.x];
    if (quads.count == 0) return;
    const uint32_t lane = threadIdx.x % SLICE_LANES, team = threadIdx.x / SLICE_LANES, teams = blockDim.x / SLICE_LANES;
    const uint32_t first_list = blockIdx.x * a.tile_lists, list_count = min(a.tile_lists, a.list_count - first_list);

    Gradient* tile = get_dynamic_shared_memory<Gradient>() + lane * 8;
    const Gradient* d_sums = static_cast<const Gradient*>(a.d_sums) + blockIdx.y * SLICE_COLUMNS + lane * 8;
    for (uint32_t first = team; first < list_count; first += 4 * teams) {
        uint32_t lists[4];
#pragma unroll
        for (uint32_t i = 0; i < 4; i++) lists[i] = a.lists[first_list + min(first + i * teams, list_count - 1)].list;
#pragma unroll
        for (uint32_t i = 0; i < 4; i++) {
            const uint32_t index = first + i * teams;
#pragma unroll
            for (uint32_t column = 0; column < 8 && index < list_count; column += PER_COPY)
                __pipeline_memcpy_async(tile + index * SLICE_COLUMNS + column, d_sums + size_t(lists[i]) * a.width + column, 16);
        }
    }
    __pipeline_commit();
    if (team == 0) store(tile + a.tile_lists * SLICE_COLUMNS, convert<Gradient>(Vector<float, 8>{}));

    // Teams take equal ranges of quads, however long a run is. Each lane loads one quad of the next 8.
    const uint32_t team_quads = divide_up(quads.count, teams), start = quads.first + team * team_quads;
    const uint32_t end = min(start + team_quads, quads.first + quads.count);
    Quad next = load_quad(a, start + lane, end);
    __pipeline_wait_prior(0);
    __syncthreads();

    RunSum run(a, broadcast_in_slice(next.row, 0));
    // One dot product picks a half of `pair`, scales it and adds the lane's offset.
    const auto load_list = [&](uint32_t pair, uint32_t half) {
        const uint32_t offset = __dp2a_lo(pair, 2 * SLICE_COLUMNS << 8 * half, lane * 16) * (sizeof(Gradient) / 2);
        return load<8>(reinterpret_cast<const Gradient*>(get_dynamic_shared_memory<char>() + offset));
    };
    for (uint32_t done = 0; done < team_quads; done += SLICE_LANES) {
        const Quad loaded = next;
        next = load_quad(a, start + done + SLICE_LANES + lane, end);
#pragma unroll
        for (uint32_t source = 0; source < SLICE_LANES; source++) {
            if (done + source >= team_quads) break;
            Vector<Gradient, 8> values[QUAD];
#pragma unroll
            for (uint32_t i = 0; i < QUAD / 2; i++) {
                const uint32_t pair = broadcast_in_slice(loaded.list_pairs.at[i], source);
                values[2 * i] = load_list(pair, 0);
                values[2 * i + 1] = load_list(pair, 1);
            }
            run.switch_to(broadcast_in_slice(loaded.row, source));
#pragma unroll
            for (uint32_t i = 0; i < QUAD; i++) run.add(values[i]);
        }
    }
    run.flush();
}
KERNEL_PAIR(sum_tile_runs, TransformerBackward, MAX_THREADS, 1)

template <int COUNT, class Gradient>
DEVICE void gather_entries(const TransformerBackward& a, RunSum& run, const Gradient* d_sums, uint32_t first) {
    const Vector<Entry, COUNT> entries = load<COUNT>(a.rare_entries + first);
    Vector<Gradient, 8> values[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) values[i] = load<8>(d_sums + size_t(entries.at[i].list) * a.width);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        run.switch_to(entries.at[i].row);
        run.add(values[i]);
    }
}

// Grid: (any, slices).
template <class Types>
DEVICE void sum_rare_runs(const TransformerBackward& a) {
    const auto* d_sums =
        static_cast<const typename Types::Gradient*>(a.d_sums) + blockIdx.y * SLICE_COLUMNS + threadIdx.x % SLICE_LANES * 8;
    const uint32_t count = a.cursors->sorted_entries, stride = gridDim.x * (THREADS / SLICE_LANES) * SEGMENT_ENTRIES;
    uint32_t first = get_grid_thread() / SLICE_LANES * SEGMENT_ENTRIES;
    if (first >= count) return;
    RunSum run(a, a.rare_entries[first].row);
    for (; first < count; first += stride) {
        const uint32_t end = min(first + SEGMENT_ENTRIES, count);
        uint32_t index = first;
        for (; index + QUAD <= end; index += QUAD) gather_entries<QUAD>(a, run, d_sums, index);
        for (; index < end; index++) gather_entries<1>(a, run, d_sums, index);
    }
    run.flush();
}
KERNEL_PAIR(sum_rare_runs, TransformerBackward, THREADS)
