// The order of a slice's columns in the accumulators' gradients. Eight lanes hold 8 values each, in
// an order that makes each of their atomics fill whole 32-byte sectors of the table's gradient.
#pragma once

#include "common.cuh"

#if __CUDA_ARCH__ >= 900

// The first of the 4 columns in a half of this lane's values, before `to_gradient_order`.
DEVICE uint32_t get_slice_column(uint32_t half) { return 32 * half + 4 * (threadIdx.x % SLICE_LANES); }

DEVICE void to_gradient_order(Vector<float, 8>&) {}

// The first column that this lane adds to.
DEVICE uint32_t get_target_column() { return get_slice_column(0); }

// Adds values in the gradient's order to a slice whose columns are in their natural order. `target`
// points at `get_target_column()` in it.
DEVICE void add_to_slice(float* target, const Vector<float, 8>& values) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const float* four = values.at + 4 * half;
        atomicAdd(reinterpret_cast<float4*>(target + 32 * half), float4{four[0], four[1], four[2], four[3]});
    }
}

#else

DEVICE uint32_t get_slice_column(uint32_t half) { return 8 * (threadIdx.x % SLICE_LANES) + 4 * half; }

// Transposes the 8 x 8 square that 8 lanes hold. The whole warp must call it.
DEVICE void to_gradient_order(Vector<float, 8>& values) {
#pragma unroll
    for (int bit = 1; bit < 8; bit *= 2) {
        const bool upper = threadIdx.x & bit;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            if (i & bit) continue;
            const float received = __shfl_xor_sync(ALL_LANES, upper ? values.at[i] : values.at[i | bit], bit);
            values.at[i] = upper ? received : values.at[i];
            values.at[i | bit] = upper ? values.at[i | bit] : received;
        }
    }
}

DEVICE uint32_t get_target_column() { return threadIdx.x % SLICE_LANES; }

DEVICE void add_to_slice(float* target, const Vector<float, 8>& values) {
#pragma unroll
    for (int i = 0; i < 8; i++) atomicAdd(target + 8 * i, values.at[i]);
}

#endif

// This lane's values of a slice whose columns are in their natural order.
template <class T>
DEVICE Vector<uint32_t, 2 * sizeof(T)> load_slice_words(const T* slice) {
    Vector<Vector<uint32_t, sizeof(T)>, 2> halves;
#pragma unroll
    for (int half = 0; half < 2; half++)
        halves.at[half] = load<sizeof(T)>(reinterpret_cast<const uint32_t*>(slice + get_slice_column(half)));
    return bit_cast<Vector<uint32_t, 2 * sizeof(T)>>(halves);
}
