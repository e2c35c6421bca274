// From the gradient to the next step's weights. All of it streams through memory 16 bytes at a time.
#include "update.cuh"

struct NormLoss {
    float* weights;
    const StepParameters* parameters;
    uint32_t row_vectors;
    float epsilon;
    float learning_rate_multiplier;
};

// Grid: rows.
KERNEL(apply_norm_loss, NormLoss, THREADS) {
    float* row = a.weights + 4 * size_t(blockIdx.x) * a.row_vectors;
    float sum = 0;
    for (uint32_t vector = threadIdx.x; vector < a.row_vectors; vector += THREADS) sum += sum_squares(load<4>(row + 4 * size_t(vector)));
    const float factor = 1 - a.parameters->norm_loss * a.learning_rate_multiplier * (1 - 1 / (sqrtf(sum_block(sum)) + a.epsilon));
    for (uint32_t vector = threadIdx.x; vector < a.row_vectors; vector += THREADS) {
        Four weights = load<4>(row + 4 * size_t(vector));
#pragma unroll
        for (int i = 0; i < 4; i++) weights.at[i] *= factor;
        store(row + 4 * size_t(vector), weights);
    }
}

// Grid: the regions' blocks. The optimizer, the gradient's clear, the clip and the next step's
// integers in one pass, or those parts that a region's `stages` names.
KERNEL(update, Update, THREADS) {
    const UpdateRegion& region = find_region(a.regions, a.region_count);
    const uint32_t vector = region.blocks.get_vector();
    if (vector >= region.blocks.vectors) return;
    const bool is_used = is_row_used(region);
    if (region.pending_steps && !is_used) return;
    const size_t index = region.offset + 4 * size_t(vector);
    if ((region.stages & CLEAR_GRADIENT) && is_used) store(a.gradient + index, Four{});
    if (region.stages == CLEAR_GRADIENT) return;
    State state = {load<4>(a.weights + index), {}, {}, {}, {}, {}};
    if (region.stages & (APPLY_GRADIENT | AVERAGE_AND_CLIP)) {
        state.momentum = load<4>(a.momentum + index);
        const Rule rule = a.parameters->rule;
        if (region.stages & APPLY_GRADIENT) {
            state.variance = load<4>(a.variance + index);
            if (rule.other_gain != 0) state.other_momentum = load<4>(a.other_momentum + index);
            if (region.anchor_strength != 0) state.anchor = load<4>(a.anchor + index);
            Four gradient = {};
            if (is_used) {
                gradient = load<4>(a.gradient + index);
                store(a.gradient + index, Four{});
            }
            const float scale = a.totals->gradient_scale;
#pragma unroll
            for (int i = 0; i < 4; i++) gradient.at[i] *= scale;
            apply_gradient(state, region, rule, a.totals->decay_divisor, gradient);
            store(a.variance + index, state.variance);
        }
        if (region.stages & AVERAGE_AND_CLIP) {
            Four addends = {};
            if (region.clips_sum) add_addends(addends, region, rule.schedule_free ? a.momentum : a.weights);
            if (rule.averages) state.averaged = load<4>(a.averaged + index);
            average_and_clip(state, region, rule, addends);
            if (rule.averages) store(a.averaged + index, state.averaged);
        }
        store(a.momentum + index, state.momentum);
        store(a.weights + index, state.weights);
        report_divergence(*a.totals, state.weights);
    }
    if (region.stages & QUANTIZE) {
        add_addends(state.weights, region, a.weights);
        quantize(region.quantizer, 4 * size_t(vector), state.weights);
    }
}
