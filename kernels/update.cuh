// What `update` and `replay_updates` share: their argument, and the arithmetic of one step on four elements.
#pragma once

#include "regions.cuh"
#include "step_parameters.cuh"

constexpr uint32_t APPLY_GRADIENT = 1, AVERAGE_AND_CLIP = 2, QUANTIZE = 4;
constexpr uint32_t CLEAR_GRADIENT = 8;  // For frozen rows, in place of APPLY_GRADIENT.

// ELEMENT_TABLE_I8 is biased and interleaved, as `transformer_forward` reads it.
enum Element : uint32_t { ELEMENT_I8, ELEMENT_TABLE_I8, ELEMENT_I16, ELEMENT_F32 };

struct Quantizer {
    void* target;
    Element element;
    uint32_t rounds;
    float scale;
    float min;
    float max;
};

// The rows of another region, which is updated first, that are added to each row of this one.
struct Addends {
    uint64_t offset;  // Of that region, in the flat buffers.
    RowLists lists;
};

struct UpdateRegion {
    BlockRange blocks;
    uint32_t stages;
    uint64_t offset;           // In the flat buffers.
    Addends factors;           // Virtual or shared rows.
    Addends groups;            // Those of stack groups.
    const uint8_t* used_rows;  // Or null. The gradient of an unused row is zero.
    const uint8_t* pending_steps;  // Or null. If set, the update of unused rows is deferred; see `replay.cu`.
    Quantizer quantizer;
    float learning_rate_multiplier;
    float weight_decay;
    float anchor_strength;
    float min;
    float max;
    uint32_t clips_sum;  // Whether the limits bind the sum of a row and its addends.
};

// A buffer that the step does not use may be null.
struct Update {
    float* weights;
    float* variance;
    float* momentum;  // The active one, or the schedule-free base.
    float* other_momentum;
    float* averaged;
    const float* anchor;
    float* gradient;
    Totals* totals;
    const StepParameters* parameters;
    StepHistory history;
    UpdateRegion regions[MAX_REGIONS];
    uint32_t region_count;
};

// State that decays to almost nothing becomes zero, as on the CPU.
DEVICE float blend(const Blend& blend, float mean, float value) {
    mean = blend.decay * mean + blend.gain * value;
    return fabsf(mean) < 1e-30f ? 0 : mean;
}

// The groups are summed before they are added, as on the host.
DEVICE void add_addends(Four& sums, const UpdateRegion& region, const float* buffer) {
    add_listed_rows<1>(sums, region.factors.lists, buffer + region.factors.offset, region.blocks);
    if (!region.groups.lists.starts) return;
    Four groups = {};
    add_listed_rows<1>(groups, region.groups.lists, buffer + region.groups.offset, region.blocks);
#pragma unroll
    for (int i = 0; i < 4; i++) sums.at[i] = __fadd_rn(sums.at[i], groups.at[i]);
}

DEVICE bool is_row_used(const UpdateRegion& region) {
    return !region.used_rows || region.used_rows[region.blocks.get_vector() / region.blocks.row_vectors];
}

// The optimizer's state, in registers. A kernel loads only what its steps use.
struct State {
    Four weights;
    Four variance;
    Four momentum;  // The active one, or the schedule-free base.
    Four other_momentum;
    Four averaged;
    Four anchor;
};

// `gradient` is already scaled by its clip.
DEVICE void apply_gradient(State& state, const UpdateRegion& region, const Rule& rule, float decay_divisor, const Four& gradient) {
    const float multiplier = region.learning_rate_multiplier, learning_rate = rule.learning_rate * multiplier;
    const float decay_factor = 1 - region.weight_decay * learning_rate / decay_divisor;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float &weight = state.weights.at[i], &variance = state.variance.at[i], &momentum = state.momentum.at[i];
        const float g = gradient.at[i];
        variance = blend(rule.variance, variance, g * g);
        // The exact root and quotient branch to a slow path for zeros, which are common in unused rows.
        const float root = variance == 0 ? 0 : variance * rsqrtf(variance);
        const float denominator = root * rule.correction + rule.epsilon;
        if (rule.schedule_free) {
            momentum -= learning_rate * (__fdividef(g, denominator) + region.weight_decay * weight);
        } else {
            momentum = blend(rule.momentum, momentum, g);
            const float other_term = rule.other_gain == 0 ? 0 : rule.other_gain * state.other_momentum.at[i];
            weight = weight * decay_factor - __fdividef(multiplier * (rule.gain * momentum - other_term), denominator);
        }
    }
    if (region.anchor_strength == 0) return;
    const float fraction = learning_rate * region.anchor_strength;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (rule.schedule_free) {
            state.momentum.at[i] += fraction * (state.anchor.at[i] - state.momentum.at[i]);
        } else {
            state.weights.at[i] += fraction * (state.anchor.at[i] - state.weights.at[i]);
        }
    }
}

// The limits apply to the sum of each element and its entry of `addends`.
DEVICE void average_and_clip(State& state, const UpdateRegion& region, const Rule& rule, const Four& addends) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float &weight = state.weights.at[i], &momentum = state.momentum.at[i], &averaged = state.averaged.at[i];
        const float low = region.min - addends.at[i], high = region.max - addends.at[i];
        if (rule.schedule_free) {
            momentum = clamp(momentum, low, high);
            averaged += rule.average_fraction * (momentum - averaged);
            weight = momentum + rule.momentum.decay * (averaged - momentum);
        } else if (rule.averages) {
            weight = averaged = clamp(averaged + rule.average_fraction * (weight - averaged), low, high);
        } else {
            weight = clamp(weight, low, high);
        }
    }
}

// Quantization clamps an infinite weight, so the loss would not show it. The next step's norm does.
DEVICE void report_divergence(Totals& totals, const Four& weights) {
    float zero_or_nan = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) zero_or_nan += weights.at[i] * 0;
    if (zero_or_nan != 0) atomicAdd(&totals.squared_norm, double(zero_or_nan));
}

DEVICE void quantize(const Quantizer& quantizer, size_t index, Four merged) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        merged.at[i] = __fmul_rn(merged.at[i], quantizer.scale);
        if (quantizer.rounds) merged.at[i] = clamp(rintf(merged.at[i]), quantizer.min, quantizer.max);
    }
    switch (quantizer.element) {
        case ELEMENT_I8: return store(static_cast<int8_t*>(quantizer.target) + index, convert<int8_t>(merged));
        case ELEMENT_I16: return store(static_cast<int16_t*>(quantizer.target) + index, convert<int16_t>(merged));
        case ELEMENT_F32: return store(static_cast<float*>(quantizer.target) + index, merged);
        case ELEMENT_TABLE_I8:
            const uint32_t column = index % (2 * SLICE_COLUMNS);
            const size_t interleaved = index - column + column % SLICE_COLUMNS / 8 * 16 + column / SLICE_COLUMNS * 8 + column % 8;
            static_cast<uint32_t*>(quantizer.target)[interleaved / 4] = bit_cast<uint32_t>(convert<int8_t>(merged)) ^ 0x80808080;
    }
}
