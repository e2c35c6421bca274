// Sums of 16 x 16 matrix products, one per warp, on tensor cores where the types allow it.
#pragma once

#include <mma.h>

#include "common.cuh"

constexpr uint32_t MMA_SIZE = 16;

// A square in shared memory. Whole tiles meet the tensor cores' rules for alignment and stride,
// and the gap puts neighbouring tiles in different banks.
template <class T>
struct alignas(32) MmaTile {
    T at[MMA_SIZE][MMA_SIZE];
    char gap[32];
};

// Whether an operand is used as it is stored.
using RowMajor = nvcuda::wmma::row_major;
using ColumnMajor = nvcuda::wmma::col_major;

template <class T> DEVICE float get_element(const MmaTile<T>& tile, int row, int column, RowMajor*) { return float(tile.at[row][column]); }
template <class T> DEVICE float get_element(const MmaTile<T>& tile, int row, int column, ColumnMajor*) { return float(tile.at[column][row]); }

// On the ordinary cores. A lane has half a column.
template <class T, class Sum>
struct WarpMatmul {
    Sum sums[8];

    DEVICE void clear() {
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i] = 0;
    }

    // A `Partial` sums the 16 products of one tile. Doubles are slow on most GPUs.
    template <class LayoutA, class LayoutB, class Partial = float>
    DEVICE void add(const MmaTile<T>& a, const MmaTile<T>& b) {
        Partial partial[8] = {};
#pragma unroll 4
        for (uint32_t k = 0; k < MMA_SIZE; k++) {
            const Partial factor = get_element(b, k, get_lane() % MMA_SIZE, static_cast<LayoutB*>(nullptr));
#pragma unroll
            for (int i = 0; i < 8; i++)
                partial[i] += get_element(a, 2 * i + get_lane() / MMA_SIZE, k, static_cast<LayoutA*>(nullptr)) * factor;
        }
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i] += partial[i];
    }

    DEVICE void store(MmaTile<Sum>& tile) const {
#pragma unroll
        for (int i = 0; i < 8; i++) tile.at[2 * i + get_lane() / MMA_SIZE][get_lane() % MMA_SIZE] = sums[i];
    }
};

template <class T, class Sum>
struct TensorMatmul {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, MMA_SIZE, MMA_SIZE, MMA_SIZE, Sum> sums;

    DEVICE void clear() { nvcuda::wmma::fill_fragment(sums, Sum(0)); }

    template <class LayoutA, class LayoutB>
    DEVICE void add(const MmaTile<T>& a, const MmaTile<T>& b) {
        using namespace nvcuda::wmma;
        fragment<matrix_a, MMA_SIZE, MMA_SIZE, MMA_SIZE, T, LayoutA> left;
        fragment<matrix_b, MMA_SIZE, MMA_SIZE, MMA_SIZE, T, LayoutB> right;
        load_matrix_sync(left, a.at[0], MMA_SIZE);
        load_matrix_sync(right, b.at[0], MMA_SIZE);
        mma_sync(sums, left, right, sums);
    }

    DEVICE void store(MmaTile<Sum>& tile) const {
        nvcuda::wmma::store_matrix_sync(tile.at[0], sums, MMA_SIZE, nvcuda::wmma::mem_row_major);
    }
};

template <> struct WarpMatmul<int8_t, int32_t> : TensorMatmul<int8_t, int32_t> {};
#if __CUDA_ARCH__ >= 800
template <> struct WarpMatmul<__nv_bfloat16, float> : TensorMatmul<__nv_bfloat16, float> {};
#endif
