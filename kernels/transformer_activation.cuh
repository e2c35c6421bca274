// From clamped accumulators to the inputs of the first dense layer, and back for gradients. Only
// the clamped accumulators are ever stored.
#pragma once

#include "gradient_slice.cuh"
#include "penalty.cuh"

enum ActivationKind : uint32_t { ACTIVATION_CLAMP, ACTIVATION_SQUARE, ACTIVATION_PRODUCT };

struct TransformerActivation {
    const void* clamped;  // [lists][width]
    void* d_sums;         // As `TransformerBackward` reads it.
    const StepParameters* parameters;
    Totals* totals;
    uint32_t width;
    uint32_t outputs;     // Per list: `width`, or half of it with products.
    ActivationKind kind;
    uint32_t shift;       // Of a square or product.
    float factor;         // The same as a factor.
    uint32_t floors;      // Whether float outputs are rounded down.
    uint32_t max;
    float table_scale;
    float penalty_gain;   // Cancels the divisor of the products, which `table_scale` includes.

    // The index of an input's accumulator. The other factor of a product is `outputs` further on.
    DEVICE size_t get_index(uint32_t position, uint32_t input) const {
        const uint32_t side = input >= outputs;
        return size_t(2 * position + side) * width + (input - side * outputs);
    }
};

// The clamped accumulators behind N inputs, as two factors. For a square they are equal, and for a
// plain clamp the second is 1.
template <class Types, int N>
struct Factors {
    using Clamped = typename Types::Clamped;
    using Values = Vector<Clamped, N>;
    // The compiler would give each byte of `Values` a register.
    using Words = Vector<uint32_t, sizeof(Values) / 4>;
    Words low, high;

    // `load_words` takes the address of the accumulator of `input`.
    template <class Load>
    DEVICE void read(const TransformerActivation& a, uint32_t position, uint32_t input, Load load_words) {
        low = high = {};
        if (position == NONE) return;
        const Clamped* clamped = static_cast<const Clamped*>(a.clamped) + a.get_index(position, input);
        low = load_words(clamped);
        if (a.kind == ACTIVATION_PRODUCT) high = load_words(clamped + a.outputs);
    }

    DEVICE void read_consecutive(const TransformerActivation& a, uint32_t position, uint32_t input) {
        read(a, position, input, [](const Clamped* values) { return load<sizeof(Words) / 4>(reinterpret_cast<const uint32_t*>(values)); });
    }

    // `input` starts a slice.
    DEVICE void read_slice(const TransformerActivation& a, uint32_t position, uint32_t input) {
        read(a, position, input, [](const Clamped* values) { return load_slice_words(values); });
    }

    DEVICE Values get_second(const TransformerActivation& a) const {
        constexpr uint32_t ONES = Types::INTEGER ? 0x01010101 : 0x3f800000;
        Words words;
#pragma unroll
        for (uint32_t i = 0; i < sizeof(Words) / 4; i++)
            words.at[i] = a.kind == ACTIVATION_PRODUCT ? high.at[i] : a.kind == ACTIVATION_SQUARE ? low.at[i] : ONES;
        return bit_cast<Values>(words);
    }

    DEVICE Vector<typename Types::Accumulator, N> activate(const TransformerActivation& a) const {
        const Values first = bit_cast<Values>(low), second = get_second(a);
        Vector<typename Types::Accumulator, N> inputs;
#pragma unroll
        for (int i = 0; i < N; i++) {
            if constexpr (Types::INTEGER) {
                inputs.at[i] = first.at[i] * second.at[i] >> a.shift;
            } else {
                // A product of more than 24 bits may have been rounded up to an integer.
                const float scaled = first.at[i] * a.factor, value = scaled * second.at[i], floored = floorf(value);
                inputs.at[i] = !a.floors ? value : fmaf(scaled, second.at[i], -floored) < 0 ? floored - 1 : floored;
            }
        }
        return inputs;
    }

    // Stores the accumulators' gradients, given those of the inputs that `read_slice` has read. The
    // whole warp must call it.
    DEVICE void store_gradients(const TransformerActivation& a, uint32_t position, uint32_t input,
                                const Vector<float, 8>& d_inputs) const {
        using Gradient = typename Types::Gradient;
        const float gain = a.table_scale * (a.kind == ACTIVATION_SQUARE ? 2 * a.factor : a.factor);
        const auto store_factor = [&](const Values& values, const Values& partners, uint32_t offset) {
            Vector<float, 8> d_sums;
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const bool is_clamped = Types::INTEGER ? uint32_t(values.at[i]) - 1 >= a.max - 1 : values.at[i] <= 0 || values.at[i] >= a.max;
                d_sums.at[i] = is_clamped ? 0.0f : d_inputs.at[i] * gain * to_float(partners.at[i]);
            }
            to_gradient_order(d_sums);
            if (position == NONE) return;
            const size_t index = a.get_index(position, input) + offset + threadIdx.x % SLICE_LANES * 8;
            store_global(static_cast<Gradient*>(a.d_sums) + index, convert<Gradient>(d_sums));
        };
        store_factor(bit_cast<Values>(low), get_second(a), 0);
        if (a.kind == ACTIVATION_PRODUCT) store_factor(bit_cast<Values>(high), bit_cast<Values>(low), a.outputs);
    }
};
