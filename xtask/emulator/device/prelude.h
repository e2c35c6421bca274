// Included before the kernels, so that g++ compiles them: nvcc's built-ins.
#pragma once

#include <math.h>
#include <string.h>

#include "../threads.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))
constexpr uint32_t get_max_threads(uint32_t threads, uint32_t = 0) { return threads; }
#define KERNEL(name, Arguments, ...)                                           \
    EXPORTED const size_t name##_argument_size = sizeof(Arguments);            \
    EXPORTED const uint32_t name##_max_threads = get_max_threads(__VA_ARGS__); \
    EXPORTED void name(const Arguments& a)
#define __builtin_assume(condition)
#define __device__
#define __forceinline__ inline

// One block runs at a time, and shared memory is all that the library keeps in its .bss section.
#define __shared__ static
extern char __bss_start[] __attribute__((visibility("hidden")));
extern char _end[] __attribute__((visibility("hidden")));
EXPORTED void poison_shared_memory() { memset(__bss_start, 0xff, _end - __bss_start); }

template <class T>
T* get_dynamic_shared_memory() {
    return reinterpret_cast<T*>(dynamic_shared_memory);
}

struct alignas(8) uint2 { uint32_t x, y; };
struct alignas(16) uint4 { uint32_t x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

inline uint32_t min(uint32_t a, uint32_t b) { return a < b ? a : b; }
inline uint32_t max(uint32_t a, uint32_t b) { return a > b ? a : b; }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __popcll(uint64_t bits) { return __builtin_popcountll(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __ffsll(uint64_t bits) { return __builtin_ffsll(bits); }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline float __fdividef(float a, float b) { return a / b; }

// Each hexadecimal digit of `selector` selects one of the 8 bytes.
inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
    const uint64_t bytes = uint64_t(high) << 32 | low;
    uint32_t result = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) result |= uint32_t(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

// The halves of `a` times the two low bytes of `b`.
inline uint32_t __dp2a_lo(uint32_t a, uint32_t b, uint32_t sum) { return sum + (a & 0xffff) * (b & 255) + (a >> 16) * (b >> 8 & 255); }

inline uint32_t __vadd2(uint32_t a, uint32_t b) { return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16; }

// For each signed half, `max(min(a, b), 0)`.
inline uint32_t __vimin_s16x2_relu(uint32_t a, uint32_t b) {
    const auto clamp_half = [](int16_t x, int16_t y) { return x < 0 || y < 0 ? 0 : min(x, y); };
    return clamp_half(a, b) | clamp_half(a >> 16, b >> 16) << 16;
}

inline float __int_as_float(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The kernels are compiled with fused multiply-adds, as nvcc does. The two `_rn` intrinsics are never fused.
inline float prevent_fusion(float value) {
    asm("" : "+x"(value));
    return value;
}
inline float __fadd_rn(float a, float b) { return prevent_fusion(a) + prevent_fusion(b); }
inline float __fmul_rn(float a, float b) { return prevent_fusion(a * b); }

template <class T>
T __ldg(const T* source) {
    return *source;
}

template <class T>
void __stwb(T* destination, T value) {
    *destination = value;
}

template <class T>
T atomicAdd(T* sum, T value) {
    const T previous = *sum;
    *sum += value;
    return previous;
}

inline uint32_t atomicCAS(uint32_t* destination, uint32_t expected, uint32_t value) {
    const uint32_t previous = *destination;
    if (previous == expected) *destination = value;
    return previous;
}

#if __CUDA_ARCH__ >= 900
inline void atomicAdd(float4* sum, float4 value) {
    *sum = {sum->x + value.x, sum->y + value.y, sum->z + value.z, sum->w + value.w};
}
#endif

inline void __syncthreads(CallSite site = {}) { synchronize_block(site); }
inline void __syncwarp(uint32_t mask = ~0u, CallSite site = {}) { synchronize_warp(mask, 0, site); }

template <class T>
T __shfl_sync(uint32_t mask, T value, uint32_t source, uint32_t width = 32, CallSite site = {}) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    memcpy(&value, synchronize_warp(mask, bits, site) + threadIdx.x % 32 / width * width + source % width, sizeof value);
    return value;
}

// The lanes that pass the same value.
inline uint32_t __match_any_sync(uint32_t mask, uint32_t value, CallSite site = {}) {
    const uint64_t* values = synchronize_warp(mask, value, site);
    uint32_t lanes = 0;
    for (uint32_t lane = 0; lane < 32; lane++) lanes |= uint32_t(values[lane] == value) << lane;
    return lanes;
}

template <class T>
T __shfl_xor_sync(uint32_t mask, T value, uint32_t lane_mask, CallSite site = {}) {
    return __shfl_sync(mask, value, threadIdx.x ^ lane_mask, 32, site);
}

template <class T>
T __shfl_up_sync(uint32_t mask, T value, uint32_t delta, CallSite site = {}) {
    return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % 32 < delta ? 0 : delta), 32, site);
}
