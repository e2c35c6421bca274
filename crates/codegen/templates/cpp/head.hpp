// ---- Dense layers ----

//% if is_fused
// The update has already computed the products.
inline void multiply_fc0(const Network&, int, const Accumulator& stm, const Accumulator& nstm, std::int64_t* sums) {
    sums[0] = stm.products + nstm.products;
}
//% else
using Activation = $activation_type$;

inline void activate(const std::int16_t* __restrict values, Activation* __restrict activations) {
    for (int i = 0; i < ACTIVATIONS; ++i) {
//% if multiplies
        const auto product = static_cast<$product_type$>(clamp_accumulator(values[i]) * clamp_accumulator(values[$second_factor$]));
        activations[i] = static_cast<Activation>(product$activation_shift$);
//% else
        activations[i] = static_cast<Activation>(clamp_accumulator(values[i]));
//% end
    }
}

inline void multiply_fc0(const Network& network, int bucket, const Accumulator& stm, const Accumulator& nstm,
                         std::int64_t* sums) {
    constexpr int INPUTS = 2 * ACTIVATIONS, OUTPUTS = $fc0_outputs$;
    alignas(64) Activation inputs[INPUTS];
    activate(stm.values, inputs);
    activate(nstm.values, inputs + ACTIVATIONS);
    const auto& weights = network.fc0_weights[bucket];
//% if is_sparse
    // Most activations are zero, so only the other groups of four are multiplied.
    std::int32_t groups[INPUTS / 4];
    std::memcpy(groups, inputs, sizeof groups);
    int active_groups[INPUTS / 4], active_count = 0;
    NNUE_UNROLL
    for (int group = 0; group < INPUTS / 4; ++group) {
        active_groups[active_count] = group;
        active_count += groups[group] != 0;
    }
    std::int32_t totals[OUTPUTS] = {};
#if defined(__AVX2__)
    __m256i vectors[OUTPUTS / 8] = {};
    for (int index = 0; index < active_count; ++index) {
        const int group = active_groups[index];
        NNUE_UNROLL
        for (int i = 0; i < OUTPUTS / 8; ++i) {
            const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(groups[group]), load_vector(weights[group] + 32 * i));
            vectors[i] = _mm256_add_epi32(vectors[i], _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
        }
    }
    NNUE_UNROLL
    for (int i = 0; i < OUTPUTS / 8; ++i) _mm256_storeu_si256(reinterpret_cast<__m256i*>(totals) + i, vectors[i]);
#else
    for (int index = 0; index < active_count; ++index) {
        const Activation* x = inputs + 4 * active_groups[index];
        const std::int8_t* w = weights[active_groups[index]];
        for (int output = 0; output < OUTPUTS; ++output, w += 4)
            totals[output] += x[0] * w[0] + x[1] * w[1] + x[2] * w[2] + x[3] * w[3];
    }
#endif
    std::copy_n(totals, OUTPUTS, sums);
//% else
    for (int output = 0; output < OUTPUTS; ++output) {
        $fc0_sum_type$ sum = 0;
        for (int i = 0; i < INPUTS; ++i) sum += $fc0_sum_type${inputs[i]} * weights[output][i];
        sums[output] = sum;
    }
//% end
}
//% end

//% if has_float_layers
// A fused multiply-add rounds differently, which can change a value by 1.
#if defined(__GNUC__) && !defined(__clang__)
#define NNUE_UNFUSED __attribute__((noinline, optimize("fp-contract=off")))
#else
#define NNUE_UNFUSED
#endif

template <int INPUTS, int OUTPUTS>
NNUE_UNFUSED void add_products(const float (&weights)[INPUTS][OUTPUTS], const float* __restrict inputs, float* __restrict sums) {
    for (int input = 0; input < INPUTS; ++input) {
        for (int output = 0; output < OUTPUTS; ++output) {
            const float product = inputs[input] * weights[input][output];
            sums[output] += product;
        }
    }
}

//% if adds_layers
NNUE_UNFUSED inline void add_layers(const float* first, const float* second, float* sums, int count) {
    for (int i = 0; i < count; ++i) sums[i] = first[i] + second[i];
}

//% end
//% end
//% if has_integer_layers
template <int INPUTS, int OUTPUTS>
void add_products(const std::int32_t (&weights)[INPUTS][OUTPUTS], const std::int32_t* inputs, int input_shift,
                  std::int64_t* sums) {
    for (int input = 0; input < INPUTS; ++input) {
        const std::int64_t value = inputs[input] >> input_shift;
        for (int output = 0; output < OUTPUTS; ++output) sums[output] += value * weights[input][output];
    }
}

//% if adds_layers
inline void add_layers(const std::int32_t* first, const std::int32_t* second, std::int32_t* sums, int count) {
    for (int i = 0; i < count; ++i) sums[i] = wrapping_add(first[i], second[i]);
}

//% end
//% end
// The output of the dense layers, in units of RAW_SCALE.
inline std::int32_t forward(const Network& network, int bucket, const Accumulator& stm, const Accumulator& nstm) {
//% for layers
    // $name$: $inputs$ -> $outputs$
//% if concatenates
    $type$ x$index$[$inputs$];
    std::copy_n($first_input$, $first_input_len$, x$index$);
    std::copy_n($second_input$, $second_input_len$, x$index$ + $first_input_len$);
//% end
//% if adds
    $type$ x$index$[$inputs$];
    add_layers($first_input$, $second_input$, x$index$, $inputs$);
//% end
    $type$ y$index$[$outputs$];
//% if is_first
    std::int64_t sums0[$outputs$];
    multiply_fc0(network, bucket, stm, nstm, sums0);
//% else
//% if is_integer
    std::int64_t sums$index$[$outputs$] = {};
    add_products(network.$name$_weights[bucket], $input$, $input_shift$, sums$index$);
//% else
    std::copy_n(network.$name$_bias[bucket], $outputs$, y$index$);
    add_products(network.$name$_weights[bucket], $input$, y$index$);
//% end
//% end
//% if is_integer
    for (int i = 0; i < $outputs$; ++i) y$index$[i] = wrapping_add(sums$index$[i]$product_scaling$, network.$name$_bias[bucket][i])$output_shift$;
//% else
//% if is_first
    for (int i = 0; i < $outputs$; ++i) y0[i] = static_cast<float>(sums0[i]) / $bias_scale$ + network.fc0_bias[bucket][i];
//% end
//% end
//% if branches
    $type$ $activations$[$activation_len$];
    for (int i = 0; i < $neurons$; ++i) {
        const $wide_type$ y = y$index$[i];
//% for branches
        $activations$[$destination$] = $expression$;
//% end
    }

//% else
//% if is_integer
    return y$index$[0];
//% else
    // The bound keeps the conversion defined.
    const double raw = y$index$[0] * static_cast<float>(RAW_SCALE);
    return static_cast<std::int32_t>(std::clamp(raw, -2147483648.0, 2147483647.0));
//% end
//% end
//% end
}

