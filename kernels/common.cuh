// What all kernels share. Each kernel takes one struct, which the host mirrors in `arguments.rs`
// along with the constants. The build asserts that every field has the same offset on both sides.
#pragma once

#include <cuda_bf16.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

constexpr uint32_t THREADS = 256;       // In a block, unless its kernel states another count.
constexpr uint32_t MAX_THREADS = 1024;
constexpr uint32_t WARP = 32;
constexpr uint32_t WARPS = THREADS / WARP;
constexpr uint32_t ALL_LANES = 0xffffffff;
constexpr uint32_t SLICE_COLUMNS = 64;  // The transformer's columns are padded to whole slices.
constexpr uint32_t SLICE_LANES = 8;     // Threads that share one row of a slice.
constexpr uint32_t GROUP = 64;          // Slots whose positions all use the same stack.
constexpr uint32_t NONE = 0xffffffff;   // In place of a position, a stack or a row.

#ifndef KERNEL
// The last arguments are the most threads in a block and, optionally, the fewest blocks that must
// fit a multiprocessor's registers. Given 1, ptxas spends those registers on issuing loads together.
#define KERNEL(name, Arguments, ...) \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__) name(const __grid_constant__ Arguments a)

template <class T>
__device__ __forceinline__ T* get_dynamic_shared_memory() {
    extern __shared__ uint4 dynamic_shared_memory[];
    return reinterpret_cast<T*>(dynamic_shared_memory);
}
#endif
#define DEVICE __device__ __forceinline__

// The element types of quantization-aware training.
struct Integer {
    using Row = int16_t;  // Table weights, unless they fit 8 bits.
    using Accumulator = int32_t;
    using Clamped = uint8_t;
    using Weight = int8_t;  // Of the first dense layer.
    using Sum = int32_t;    // Its outputs.
    using Gradient = __nv_bfloat16;
    static constexpr bool INTEGER = true;
};

// The element types of everything else. Whole numbers stay exact in them.
struct Float {
    using Row = float;
    using Accumulator = float;
    using Clamped = float;
    using Weight = float;
    using Sum = double;
    using Gradient = float;
    static constexpr bool INTEGER = false;
};

#define KERNEL_PAIR(name, Arguments, ...)                                \
    KERNEL(name##_integer, Arguments, __VA_ARGS__) { name<Integer>(a); } \
    KERNEL(name##_float, Arguments, __VA_ARGS__) { name<Float>(a); }

struct Sample {
    float result;
    float weight;
    uint32_t psqt_bucket;
};

// A list is the active rows of one perspective; position `p` has the lists `2p` and `2p + 1`. The
// dense layers see positions through slots, which sort them by stack and pad each stack to whole
// groups. `slots` depends on `positions` alone, so the last groups may have no stack.
struct Batch {
    const uint32_t* indices;
    const uint32_t* starts;  // Per list, in ascending order.
    const uint32_t* ends;    // Per list; at most the next one's start.
    const Sample* samples;   // Per position.
    const uint32_t* slot_positions;
    const uint32_t* group_stacks;
    uint32_t positions;
    uint32_t slots;
};

// Consecutive elements that move as words of up to 16 bytes.
template <class T, int N>
struct Vector {
    T at[N];
};

template <int BYTES> struct Word { using Type = uint4; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<4> { using Type = uint32_t; };

template <class To, class From>
DEVICE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <int N, class T>
DEVICE Vector<T, N> load(const T* source) {
    using W = typename Word<N * sizeof(T)>::Type;
    constexpr int COUNT = N * sizeof(T) / sizeof(W);
    Vector<W, COUNT> words;
#pragma unroll
    for (int i = 0; i < COUNT; i++) words.at[i] = reinterpret_cast<const W*>(source)[i];
    return bit_cast<Vector<T, N>>(words);
}

template <int N, class T>
DEVICE void store(T* target, const Vector<T, N>& vector) {
    using W = typename Word<N * sizeof(T)>::Type;
    constexpr int COUNT = N * sizeof(T) / sizeof(W);
    const auto words = bit_cast<Vector<W, COUNT>>(vector);
#pragma unroll
    for (int i = 0; i < COUNT; i++) reinterpret_cast<W*>(target)[i] = words.at[i];
}

// As `store` to global memory, for where nvcc would split each word into four stores.
template <int N, class T>
DEVICE void store_global(T* target, const Vector<T, N>& vector) {
    constexpr int COUNT = N * sizeof(T) / sizeof(uint4);
    const auto words = bit_cast<Vector<uint4, COUNT>>(vector);
#pragma unroll
    for (int i = 0; i < COUNT; i++) __stwb(reinterpret_cast<uint4*>(target) + i, words.at[i]);
}

// For integers of up to 22 bits. Two additions cost less than the conversion instruction.
DEVICE float to_float(int32_t value) { return __int_as_float(0x4b400000 + value) - 12582912.0f; }
DEVICE float to_float(float value) { return value; }

template <class To, class From, int N>
DEVICE Vector<To, N> convert(const Vector<From, N>& from) {
    Vector<To, N> to;
    if constexpr (std::is_same_v<To, __nv_bfloat16>) {
#pragma unroll
        for (int i = 0; i < N; i += 2) {
            const __nv_bfloat162 pair = __floats2bfloat162_rn(to_float(from.at[i]), to_float(from.at[i + 1]));
            memcpy(&to.at[i], &pair, sizeof pair);
        }
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) to.at[i] = To(from.at[i]);
    }
    return to;
}

// Unlike `min` and `max`, keeps a NaN, so that a diverged run shows.
template <class T>
DEVICE T clamp(T value, T low, T high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

DEVICE uint32_t divide_up(uint32_t value, uint32_t divisor) { return (value + divisor - 1) / divisor; }

DEVICE uint32_t get_grid_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE uint32_t get_lane() { return threadIdx.x % WARP; }

// The sum over each aligned run of `LANES` lanes. The whole warp must call it.
template <int LANES, class T>
DEVICE T sum_lanes(T value) {
#pragma unroll
    for (int step = LANES / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// The inclusive prefix sum within each aligned run of `LANES` lanes. The whole warp must call it.
template <int LANES>
DEVICE uint32_t scan_lanes(uint32_t value) {
#pragma unroll
    for (uint32_t step = 1; step < LANES; step *= 2) {
        const uint32_t previous = __shfl_up_sync(ALL_LANES, value, step);
        if (threadIdx.x % LANES >= step) value += previous;
    }
    return value;
}

// The value of lane `index` within each aligned run of `SLICE_LANES`. The whole warp must call it.
DEVICE uint32_t broadcast_in_slice(uint32_t value, uint32_t index) {
    return __shfl_sync(ALL_LANES, value, index, SLICE_LANES);
}
