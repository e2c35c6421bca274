// The stand-alone sparse linear layer. A thread has N neighbouring outputs of one vector, and
// threads run through the outputs first, so warps are full and coalesced at any width.
#include "common.cuh"

constexpr uint32_t VECTORS_PER_SUM = 32;  // In the bias gradient, between atomics.

// The backward pass has the gradients of the weight, the bias and the output in their places.
struct Linear {
    const int32_t* indices;  // [vectors][width], padded with -1.
    const float* values;
    float* weight;           // [inputs][outputs]
    float* bias;
    float* output;           // [vectors][outputs]
    uint32_t vectors;
    uint32_t width;
    uint32_t outputs;
};

// Calls `visit(weights, value)` for each entry of a vector, with the row from `column` on.
template <class Visit>
DEVICE void for_entries(const Linear& a, uint32_t vector, uint32_t column, Visit visit) {
    const size_t first = size_t(vector) * a.width;
#pragma unroll 4
    for (uint32_t i = 0; i < a.width; i++) {
        const int32_t index = __ldg(a.indices + first + i);
        const float value = __ldg(a.values + first + i);
        if (index >= 0) visit(a.weight + size_t(index) * a.outputs + column, value);
    }
}

// Grid: vectors * outputs / N / THREADS.
template <int N>
DEVICE void linear_forward(const Linear& a) {
    const uint32_t vector = get_grid_thread() / (a.outputs / N), column = get_grid_thread() % (a.outputs / N) * N;
    if (vector >= a.vectors) return;
    Vector<float, N> sums = load<N>(a.bias + column);
    for_entries(a, vector, column, [&](const float* row, float value) {
        const Vector<float, N> weights = load<N>(row);
#pragma unroll
        for (int i = 0; i < N; i++) sums.at[i] += value * weights.at[i];
    });
    store(a.output + size_t(vector) * a.outputs + column, sums);
}
KERNEL(linear_forward_1, Linear, THREADS) { linear_forward<1>(a); }
KERNEL(linear_forward_4, Linear, THREADS) { linear_forward<4>(a); }

DEVICE void add_scaled(float* sums, const Vector<float, 1>& d, float value) { atomicAdd(sums, d.at[0] * value); }

DEVICE void add_scaled(float* sums, const Vector<float, 4>& d, float value) {
#if __CUDA_ARCH__ >= 900
    atomicAdd(reinterpret_cast<float4*>(sums), float4{d.at[0] * value, d.at[1] * value, d.at[2] * value, d.at[3] * value});
#else
    for (int i = 0; i < 4; i++) atomicAdd(sums + i, d.at[i] * value);
#endif
}

// Grid: as above. Zeros, which a clipped activation makes common, cost no atomics.
template <int N>
DEVICE void linear_backward(const Linear& a) {
    const uint32_t vector = get_grid_thread() / (a.outputs / N), column = get_grid_thread() % (a.outputs / N) * N;
    if (vector >= a.vectors) return;
    const Vector<float, N> d_output = load<N>(a.output + size_t(vector) * a.outputs + column);
    bool zero = true;
#pragma unroll
    for (int i = 0; i < N; i++) zero &= d_output.at[i] == 0;
    if (!zero) for_entries(a, vector, column, [&](float* row, float value) { add_scaled(row, d_output, value); });
}
KERNEL(linear_backward_1, Linear, THREADS) { linear_backward<1>(a); }
KERNEL(linear_backward_4, Linear, THREADS) { linear_backward<4>(a); }

// Grid: vectors / VECTORS_PER_SUM * outputs / THREADS.
KERNEL(linear_bias_gradient, Linear, THREADS) {
    const uint32_t first = get_grid_thread() / a.outputs * VECTORS_PER_SUM, column = get_grid_thread() % a.outputs;
    if (first >= a.vectors) return;
    float sum = 0;
    for (uint32_t vector = first; vector < min(first + VECTORS_PER_SUM, a.vectors); vector++)
        sum += a.output[size_t(vector) * a.outputs + column];
    atomicAdd(a.bias + column, sum);
}
