// Sums each list's rows, and clamps the sums.
//
// A block walks through consecutive sorted lists in one narrow range of columns, so the rows that
// those lists share stay in the L1 cache. Instruction throughput is then the limit, so integer
// columns are added two or four to a word.
#include "lists.cuh"

constexpr uint32_t I8_BIAS = 128;                       // Added to 8-bit weights, which are stored unsigned.
constexpr uint32_t I8_COLUMNS = 2 * SLICE_COLUMNS;      // The columns that a thread's 16 bytes of an i8 row span.
constexpr uint32_t MAX_I8_QUADS = 256 / QUAD;           // More could carry between the halves of a word.

struct TransformerForward {
    const PackedList* lists;
    const uint32_t* quads;
    const uint8_t* weights;  // Row addresses count from here.
    void* clamped;           // [lists][width]
    uint32_t list_count;
    uint32_t block_lists;
    uint32_t width;
    uint32_t max;
    uint32_t wraps;  // Whether float sums wrap at 16 bits, as integer ones always do.
};

// Two sums that each wrap at 16 bits.
struct PairSum {
#if __CUDA_ARCH__ >= 900
    uint32_t both = 0;
    DEVICE void add(uint32_t pair) { both = __vadd2(both, pair); }
    DEVICE uint32_t get_pair() const { return both; }
#else
    uint32_t low = 0, high = 0;  // Only the lower half of each counts.
    DEVICE void add(uint32_t pair) { low += pair, high += pair >> 16; }
    DEVICE uint32_t get_pair() const { return __byte_perm(low, high, 0x5410); }
#endif
};

// A thread's 8 columns of one slice.
template <class Types> struct ColumnSums;

template <>
struct ColumnSums<Integer> {
    PairSum pairs[4];

    DEVICE void add(const Vector<int16_t, 8>& row) {
        const auto words = bit_cast<Vector<uint32_t, 4>>(row);
#pragma unroll
        for (int i = 0; i < 4; i++) pairs[i].add(words.at[i]);
    }

    DEVICE Vector<uint8_t, 8> clamp_sums(const TransformerForward& a) const {
        const auto clamp_pair = [&](int i) { return __vimin_s16x2_relu(pairs[i].get_pair(), a.max * 0x10001); };
        const auto pack = [&](int i) { return __byte_perm(clamp_pair(i), clamp_pair(i + 1), 0x6420); };
        return bit_cast<Vector<uint8_t, 8>>(Vector<uint32_t, 2>{{pack(0), pack(2)}});
    }
};

template <>
struct ColumnSums<Float> {
    Vector<float, 8> sums = {};

    DEVICE void add(const Vector<float, 8>& row) {
#pragma unroll
        for (int i = 0; i < 8; i++) sums.at[i] += row.at[i];
    }

    DEVICE Vector<float, 8> clamp_sums(const TransformerForward& a) const {
        Vector<float, 8> clamped;
#pragma unroll
        for (int i = 0; i < 8; i++)
            clamped.at[i] = clamp<float>(a.wraps ? int16_t(int32_t(sums.at[i])) : sums.at[i], 0, a.max);
        return clamped;
    }
};

// Reads each quad one step before it is used, across the end of a list too.
struct QuadReader {
    const uint32_t* quads;
    Vector<uint32_t, QUAD> next;
    uint32_t index, end, next_list_index;

    DEVICE Vector<uint32_t, QUAD> read() {
        const Vector<uint32_t, QUAD> addresses = next;
        index++;
        next = load<QUAD>(quads + size_t(index < end ? index : next_list_index) * QUAD);
        return addresses;
    }
};

template <int N, class T>
DEVICE Vector<T, N> load_row(const uint8_t* columns, uint32_t address) {
    return load<N>(reinterpret_cast<const T*>(columns + size_t(address) * ROW_ALIGNMENT));
}

// An i8 row interleaves two slices by 8 columns, so that one load has a thread's columns of both.
// `all` wraps and `odd` holds bytes 1 and 3, so bytes 0 and 2 follow by subtraction.
DEVICE void add_i8_rows(ColumnSums<Integer> (&sums)[2], const uint8_t* columns, QuadReader& reader, uint32_t count) {
    const uint32_t end = reader.index + divide_up(count, QUAD);
    while (reader.index < end) {
        uint32_t all[4] = {}, odd[4] = {};
#pragma unroll 1
        for (const uint32_t stop = min(end, reader.index + MAX_I8_QUADS); reader.index < stop;) {
            const Vector<uint32_t, QUAD> addresses = reader.read();
#pragma unroll
            for (uint32_t r = 0; r < QUAD; r++) {
                const Vector<uint32_t, 4> words = load_row<4, uint32_t>(columns, addresses.at[r]);
#pragma unroll
                for (int i = 0; i < 4; i++) all[i] += words.at[i], odd[i] += __byte_perm(words.at[i], 0, 0x4341);
            }
        }
        const uint32_t bias = (0 - count * I8_BIAS) % 0x10000 * 0x10001;
        count = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint32_t even = all[i] - (odd[i] << 8);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                PairSum& sum = sums[i / 2].pairs[i % 2 * 2 + half];
                sum.add(__byte_perm(even, odd[i], half == 0 ? 0x5410 : 0x7632));
                sum.add(bias);
            }
        }
    }
}

// Grid: (lists / block_lists, width / (SLICES * SLICE_COLUMNS)). Only two slices can read i8 rows.
template <class Types, int SLICES>
DEVICE void transformer_forward(const TransformerForward& a) {
    using Row = typename Types::Row;
    const uint32_t lane = threadIdx.x % SLICE_LANES, stride = blockDim.x / SLICE_LANES;
    const uint32_t column = blockIdx.y * SLICES * SLICE_COLUMNS + lane * 8;
    const uint32_t end = min(a.list_count, (blockIdx.x + 1) * a.block_lists);
    uint32_t index = blockIdx.x * a.block_lists + threadIdx.x / SLICE_LANES;
    if (index >= end) return;
    const uint8_t* columns = a.weights + column * sizeof(Row);

    PackedList list = load<1>(a.lists + index).at[0];
    QuadReader reader = {a.quads, load<QUAD>(a.quads + size_t(list.first_quad) * QUAD), 0, 0, 0};
    for (; index < end; index += stride) {
        const PackedList next = load<1>(a.lists + min(index + stride, end - 1)).at[0];
        reader.index = list.first_quad, reader.end = list.end_quad, reader.next_list_index = next.first_quad;
        ColumnSums<Types> sums[SLICES];
        if constexpr (SLICES == 2) add_i8_rows(sums, a.weights + (blockIdx.y * I8_COLUMNS + lane * 16), reader, list.i8_count);
#pragma unroll 1
        while (reader.index < reader.end) {
            const Vector<uint32_t, QUAD> addresses = reader.read();
#pragma unroll
            for (uint32_t r = 0; r < QUAD; r++) {
#pragma unroll
                for (int s = 0; s < SLICES; s++)
                    sums[s].add(load_row<8, Row>(columns + s * SLICE_COLUMNS * sizeof(Row), addresses.at[r]));
            }
        }
        auto* clamped = static_cast<typename Types::Clamped*>(a.clamped) + size_t(list.list) * a.width + column;
#pragma unroll
        for (int s = 0; s < SLICES; s++) store(clamped + s * SLICE_COLUMNS, sums[s].clamp_sums(a));
        list = next;
    }
}
KERNEL(transformer_forward_64, TransformerForward, MAX_THREADS, 1) { transformer_forward<Integer, 1>(a); }
KERNEL(transformer_forward_128, TransformerForward, MAX_THREADS, 1) { transformer_forward<Integer, 2>(a); }
KERNEL(transformer_forward_float, TransformerForward, MAX_THREADS) { transformer_forward<Float, 1>(a); }
