// ---- Weights ----

// Reads a little-endian value.
template <typename T>
T read(const unsigned char* bytes, std::size_t offset) {
    using Bits = std::conditional_t<sizeof(T) == 1, std::uint8_t,
                                    std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>>;
    Bits bits = 0;
    NNUE_UNROLL
    for (std::size_t index = 0; index < sizeof(T); ++index)
        bits = static_cast<Bits>(bits | std::uint32_t{bytes[offset + index]} << 8 * index);
    T value;
    std::memcpy(&value, &bits, sizeof(T));
    return value;
}

//% if saturates_values
template <typename T>
T saturate(double value) {
    return static_cast<T>(std::clamp<double>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

//% end
// The weights, in the order that the code reads them. It is too large for the stack.
struct Network {
//% for tables
    alignas(64) $type$ $table$[$row_count$][L1];
//% if psqt
    std::int32_t $table$_psqt[$row_count$][PSQT_BUCKETS];
//% end
//% end
    alignas(64) std::int16_t bias[L1];
//% for layers
    alignas(64) $weight_type$ $name$_weights[BUCKETS][$row_count$][$column_count$];  // $order$
    $type$ $name$_bias[BUCKETS][$outputs$];
//% end

    // Copies the weights from the contents of a net file. Returns nullptr, or else an error message.
    [[nodiscard]] const char* load(const void* data, std::size_t size) {
        const auto* bytes = static_cast<const unsigned char*>(data);
        if (size < $min_file_size$ || size > $max_file_size$) return "expected a net of $min_file_size$ bytes, plus padding";
//% if header
        constexpr unsigned char HEADER[] = $header$;
        if (std::memcmp(bytes, HEADER, sizeof HEADER) != 0) return "the net's header differs from the expected one";
//% end
//% for blocks
        for (std::size_t row = 0; row < $row_count$; ++row) {
            for (std::size_t column = 0; column < L1; ++column)
                $table$[block$index$::FIRST_ROW + row][column] = $read_weight$;
//% if psqt
            for (std::size_t column = 0; column < PSQT_BUCKETS; ++column)
                $table$_psqt[block$index$::FIRST_ROW + row][column] = $read_psqt$;
//% end
        }
//% end
        for (std::size_t column = 0; column < L1; ++column) bias[column] = $read_bias$;
        for (std::size_t bucket = 0; bucket < BUCKETS; ++bucket) {
//% for layers
            for (std::size_t output = 0; output < $outputs$; ++output) {
                $name$_bias[bucket][output] = $read_bias$;
                for (std::size_t input = 0; input < $inputs$; ++input) {
                    const $weight_value_type$ weight = $read_weight$;
//% if checks_weights
                    if (weight < $min_weight$ || weight > $max_weight$)
                        return "a weight of $name$ is outside $min_weight$..$max_weight$; generate this code again for this net";
//% end
                    $name$_weights[bucket][$row$][$column$] = static_cast<$weight_type$>(weight);
                }
            }
//% end
        }
        return nullptr;
    }
};

