// ---- Accumulators ----

inline std::int32_t wrapping_add(std::int64_t first, std::int64_t second) {
    return static_cast<std::int32_t>(first + second);
}

// The columns of an accumulator that stay in registers while all rows are applied.
inline constexpr int TILE_COLUMNS = $tile_columns$;

//% if has_vector_tiles
#if defined(__AVX2__)
inline __m256i load_vector(const void* values) { return _mm256_loadu_si256(static_cast<const __m256i*>(values)); }
inline __m256i load_i16(const std::int16_t* values) { return load_vector(values); }
inline __m256i load_i16(const std::int8_t* values) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(values)));
}

struct Tile {
    static constexpr int VECTORS = TILE_COLUMNS / 16;
    __m256i vectors[VECTORS];

    explicit Tile(const std::int16_t* values) {
        NNUE_UNROLL
        for (int i = 0; i < VECTORS; ++i) vectors[i] = load_i16(values + 16 * i);
    }
    template <typename Weight>
    void add(const Weight* row) {
        NNUE_UNROLL
        for (int i = 0; i < VECTORS; ++i) vectors[i] = _mm256_add_epi16(vectors[i], load_i16(row + 16 * i));
    }
    template <typename Weight>
    void subtract(const Weight* row) {
        NNUE_UNROLL
        for (int i = 0; i < VECTORS; ++i) vectors[i] = _mm256_sub_epi16(vectors[i], load_i16(row + 16 * i));
    }
    void store(std::int16_t* values) const {
        NNUE_UNROLL
        for (int i = 0; i < VECTORS; ++i) _mm256_storeu_si256(reinterpret_cast<__m256i*>(values) + i, vectors[i]);
    }
};
#else
//% end
struct Tile {
    std::int16_t sums[TILE_COLUMNS];

    explicit Tile(const std::int16_t* values) { std::memcpy(sums, values, sizeof sums); }
    template <typename Weight>
    void add(const Weight* row) {
        for (int i = 0; i < TILE_COLUMNS; ++i) sums[i] = static_cast<std::int16_t>(sums[i] + row[i]);
    }
    template <typename Weight>
    void subtract(const Weight* row) {
        for (int i = 0; i < TILE_COLUMNS; ++i) sums[i] = static_cast<std::int16_t>(sums[i] - row[i]);
    }
    void store(std::int16_t* values) const { std::memcpy(values, sums, sizeof sums); }
};
//% if has_vector_tiles
#endif
//% end

inline std::int16_t clamp_accumulator(std::int16_t value) {
    return std::min(std::max(value, std::int16_t{0}), ACCUMULATOR_MAX);
}

//% if is_fused
// Neither a tile's sum, nor a vector lane's over this many columns, overflows 32 bits.
inline constexpr int WIDENING_INTERVAL = $widening_interval$;

// The sum of activations times output weights, which is in `total` after `widen`.
//% if multiplies
// An activation is `a * b`, and `a * weight` fits 16 bits, so it is computed first.
//% end
//% if has_vector_tiles
#if defined(__AVX2__)
struct DotProduct {
    __m256i sums = _mm256_setzero_si256();
    std::int64_t total = 0;

    void add_tile(const std::int16_t* values, const std::int16_t* weights) {
        const auto load_clamped = [&](int index) {
            const __m256i positive = _mm256_max_epi16(load_i16(values + index), _mm256_setzero_si256());
            return _mm256_min_epi16(positive, _mm256_set1_epi16(ACCUMULATOR_MAX));
        };
        NNUE_UNROLL
        for (int i = 0; i < TILE_COLUMNS; i += 16) {
//% if multiplies
            const __m256i weighted = _mm256_mullo_epi16(load_clamped(i), load_i16(weights + i));
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(weighted, load_clamped($second_factor$)));
//% else
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(load_clamped(i), load_i16(weights + i)));
//% end
        }
    }
    void widen() {
        const __m256i wide = _mm256_add_epi64(_mm256_cvtepi32_epi64(_mm256_castsi256_si128(sums)),
                                              _mm256_cvtepi32_epi64(_mm256_extracti128_si256(sums, 1)));
        const __m128i halves = _mm_add_epi64(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
        total += _mm_cvtsi128_si64(halves) + _mm_extract_epi64(halves, 1);
        sums = _mm256_setzero_si256();
    }
};
#else
//% end
struct DotProduct {
    std::int64_t total = 0;

    void add_tile(const std::int16_t* values, const std::int16_t* weights) {
        std::int32_t sum = 0;
        for (int i = 0; i < TILE_COLUMNS; ++i) {
//% if multiplies
            const auto weighted = static_cast<std::int16_t>(clamp_accumulator(values[i]) * weights[i]);
            sum += weighted * clamp_accumulator(values[$second_factor$]);
//% else
            sum += clamp_accumulator(values[i]) * weights[i];
//% end
        }
        total += sum;
    }
    void widen() {}
};
//% if has_vector_tiles
#endif
//% end

//% end
//% if has_fixed_changes
//% for tables
// The commonest changes have loops of their own, which the compiler unrolls.
template <int REMOVED, int ADDED>
struct FixedChanges {
    struct {
        int removed[REMOVED], added[ADDED];
    } $table$;
};

//% end
//% end
// The bias plus the active rows of a position, for one perspective.
struct Accumulator {
    alignas(64) std::int16_t values[L1];
//% if psqt
    std::int32_t psqt[PSQT_BUCKETS] = {};
//% end
//% if is_fused
    // This perspective's part of fc0's sum. The update computes it, while it waits for rows to arrive from memory.
    std::int64_t products = 0;
//% end

    // The accumulator of an empty board.
    explicit Accumulator(const Network& network) { std::memcpy(values, network.bias, sizeof values); }

    // Becomes the accumulator of the position after `difference`. `source`, that of the one before, may be this one.
    void update(const Network& network, const Accumulator& source, const Difference& difference, int perspective) {
        Changes changes;
//% for blocks
        block$index$::list_changes(difference, perspective, changes);
//% end
//% if is_fused
        const int first_input = perspective == difference.after.side_to_move ? 0 : ACTIVATIONS;
        const std::int16_t* weights = network.fc0_weights[select_bucket(difference.after)][0] + first_input;
        const auto apply = [&](const auto& rows) { apply_changes(network, source, rows, weights); };
//% if has_fixed_changes
//% for tables
        const auto& [removed, added] = changes.$table$;
        if (removed.count == 1 && added.count == 1)
            apply(FixedChanges<1, 1>{{{removed.rows[0]}, {added.rows[0]}}});
        else if (removed.count == 2 && added.count == 1)
            apply(FixedChanges<2, 1>{{{removed.rows[0], removed.rows[1]}, {added.rows[0]}}});
        else if (removed.count == 2 && added.count == 2)
            apply(FixedChanges<2, 2>{{{removed.rows[0], removed.rows[1]}, {added.rows[0], added.rows[1]}}});
        else
            apply(changes);
//% end
//% else
        apply(changes);
//% end
//% else
        apply_changes(network, source, changes);
//% end
//% if psqt
        for (int bucket = 0; bucket < PSQT_BUCKETS; ++bucket) {
            std::int64_t change = 0;
//% for tables
            for (int row : changes.$table$.removed) change -= network.$table$_psqt[row][bucket];
            for (int row : changes.$table$.added) change += network.$table$_psqt[row][bucket];
//% end
            psqt[bucket] = wrapping_add(source.psqt[bucket], change);
        }
//% end
    }

private:
//% if is_fused
    template <typename AnyChanges>
    void apply_changes(const Network& network, const Accumulator& source, const AnyChanges& changes, const std::int16_t* weights) {
//% else
    void apply_changes(const Network& network, const Accumulator& source, const Changes& changes) {
//% end
//% if is_fused
        DotProduct dot;
//% end
        for (int start = 0; start < L1; start += TILE_COLUMNS) {
            Tile tile(source.values + start);
//% for tables
            for (int row : changes.$table$.removed) tile.subtract(network.$table$[row] + start);
            for (int row : changes.$table$.added) tile.add(network.$table$[row] + start);
//% end
            tile.store(values + start);
//% if is_fused
//% if is_pairwise
            if (start >= ACTIVATIONS) dot.add_tile(values + (start - ACTIVATIONS), weights + (start - ACTIVATIONS));
//% else
            dot.add_tile(values + start, weights + start);
//% end
            if ((start + TILE_COLUMNS) % WIDENING_INTERVAL == 0) dot.widen();
//% end
        }
//% if is_fused
        dot.widen();
        products = dot.total;
//% end
    }
};

