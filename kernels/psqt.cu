// The PSQT path: one value for each entry. Half a warp takes a position, and 8 lanes each of its lists.
#include "common.cuh"

struct Psqt {
    Batch batch;
    const float* weights;          // [rows][stride]
    float* d_weights;
    double* outputs;               // [positions]
    const float* output_gradients; // [positions]: of the loss by the raw output.
    uint32_t stride;
    uint32_t rounds;
    float scale;                   // Includes the halving.
};

// Calls `visit(index of the weight)` for this thread's part of its list.
template <class Visit>
DEVICE void visit_psqt_weights(const Psqt& a, uint32_t list, Visit visit) {
    const uint32_t bucket = a.batch.samples[list / 2].psqt_bucket, end = a.batch.ends[list];
#pragma unroll 4
    for (uint32_t i = a.batch.starts[list] + threadIdx.x % SLICE_LANES; i < end; i += SLICE_LANES)
        visit(size_t(a.batch.indices[i]) * a.stride + bucket);
}

// Grid: lists * SLICE_LANES / THREADS.
template <class Types>
DEVICE void psqt_forward(const Psqt& a) {
    using Sum = std::conditional_t<Types::INTEGER, long long, double>;
    using Term = std::conditional_t<Types::INTEGER, int32_t, float>;
    const uint32_t list = get_grid_thread() / SLICE_LANES;
    const bool exists = list < 2 * a.batch.positions;
    Sum sum = 0;
    if (exists) visit_psqt_weights(a, list, [&](size_t index) { sum += Term(a.weights[index]); });
    Sum half = sum_lanes<2 * SLICE_LANES>(list % 2 == 0 ? sum : -sum) / 2;
    if constexpr (!Types::INTEGER) half = a.rounds ? trunc(half) : half;
    if (exists && threadIdx.x % (2 * SLICE_LANES) == 0) a.outputs[list / 2] = double(half);
}
KERNEL_PAIR(psqt_forward, Psqt, THREADS)

// Grid: as above.
KERNEL(psqt_backward, Psqt, THREADS) {
    const uint32_t list = get_grid_thread() / SLICE_LANES;
    if (list >= 2 * a.batch.positions) return;
    const float gradient = a.output_gradients[list / 2] * (list % 2 == 0 ? a.scale : -a.scale);
    visit_psqt_weights(a, list, [&](size_t index) { atomicAdd(a.d_weights + index, gradient); });
}
