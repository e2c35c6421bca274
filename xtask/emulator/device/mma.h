// The 16 x 16 x 16 operations of `nvcuda::wmma`, with the rules of the programming guide enforced.
//
// A fragment's elements are private, since their layout differs between GPUs. Lanes read before
// they synchronize and write after, so these calls do not hide a missing barrier.
#pragma once

#include <type_traits>

#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

// A lane has half a row of the result, and the rows and columns of the operands that produce it.
template <class Use, int M, int N, int K, class T, class Layout = void>
class fragment {
    static_assert(M == 16 && N == 16 && K == 16);
    static_assert(__CUDA_ARCH__ >= 800 || !std::is_same_v<T, __nv_bfloat16>, "bf16 needs sm_80");
    static constexpr int ROWS = std::is_same_v<Use, matrix_b> ? 16 : 1;
    static constexpr int COLUMNS = std::is_same_v<Use, matrix_a> ? 16 : 8;
    using Value = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    Value values[ROWS][COLUMNS];
    friend struct Operations;
};

struct Operations {
    static int get_row() { return threadIdx.x % 32 / 2; }
    static int get_column() { return threadIdx.x % 2 * 8; }

    template <class T>
    static void check_address_and_synchronize(const T* memory, unsigned stride, CallSite site) {
        const uint64_t address = reinterpret_cast<uint64_t>(memory);
        if (address % 32 != 0 || stride * sizeof(T) % 16 != 0)
            report_fatal_error("misaligned matrix or stride at %s:%d", site.file, site.line);
        if (synchronize_warp(~0u, address, site)[0] != address)
            report_fatal_error("lanes pass different matrices at %s:%d", site.file, site.line);
    }

    template <class Fragment, class T>
    static void fill(Fragment& destination, T value) {
        for (auto& row : destination.values)
            for (auto& element : row) element = value;
    }

    template <class Use, class T, class Layout>
    __attribute__((no_sanitize("undefined"))) static void load(fragment<Use, 16, 16, 16, T, Layout>& destination,
                                                               const T* memory, unsigned stride) {
        const bool is_left_operand = std::is_same_v<Use, matrix_a>, is_row_major = std::is_same_v<Layout, row_major>;
        const size_t row_stride = is_row_major ? stride : 1, column_stride = is_row_major ? 1 : stride;
        memory += is_left_operand ? get_row() * row_stride : get_column() * column_stride;
        for (int r = 0; r < destination.ROWS; r++)
            for (int c = 0; c < destination.COLUMNS; c++)
                destination.values[r][c] = typename std::decay_t<decltype(destination)>::Value(memory[r * row_stride + c * column_stride]);
    }

    template <class Sums, class A, class B>
    static void multiply(Sums& result, const A& a, const B& b, const Sums& sums) {
        result = sums;
        for (int k = 0; k < 16; k++)
            for (int c = 0; c < 8; c++) result.values[0][c] += a.values[0][k] * b.values[k][c];
    }

    template <class Sums, class T>
    static void store(T* memory, const Sums& sums, unsigned stride, layout_t layout) {
        const size_t row_stride = layout == mem_row_major ? stride : 1, column_stride = layout == mem_row_major ? 1 : stride;
        for (int c = 0; c < 8; c++) memory[get_row() * row_stride + (get_column() + c) * column_stride] = sums.values[0][c];
    }
};

template <class T> using Sums = fragment<accumulator, 16, 16, 16, T>;

template <class T>
void fill_fragment(Sums<T>& sums, T value) {
    Operations::fill(sums, value);
}

template <class Use, class T, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Layout>& destination, const T* memory, unsigned stride, CallSite site = {}) {
    Operations::load(destination, memory, stride);
    Operations::check_address_and_synchronize(memory, stride, site);
}

template <class Sum, class T, class LayoutA, class LayoutB>
void mma_sync(Sums<Sum>& result, const fragment<matrix_a, 16, 16, 16, T, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, T, LayoutB>& b, const Sums<Sum>& sums, CallSite site = {}) {
    synchronize_warp(~0u, 0, site);
    Operations::multiply(result, a, b, sums);
}

template <class T>
void store_matrix_sync(T* memory, const Sums<T>& sums, unsigned stride, layout_t layout, CallSite site = {}) {
    Operations::check_address_and_synchronize(memory, stride, site);
    Operations::store(memory, sums, stride, layout);
}

}  // namespace nvcuda::wmma
