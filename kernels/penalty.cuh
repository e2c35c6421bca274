// The loss terms on the inputs of the first dense layer.
#pragma once

#include "common.cuh"
#include "step_parameters.cuh"

DEVICE bool is_enabled(const PenaltyFactors& factors) { return factors.per_input != 0 || factors.per_block != 0; }

// For two aligned blocks of 4 inputs: adds `gain` times the terms' gradient to `d_inputs`, and
// returns the terms' sum.
template <class T>
DEVICE float add_penalty_gradient(const PenaltyFactors& factors, float gain, const Vector<T, 8>& inputs,
                                  Vector<float, 8>& d_inputs) {
    float penalty = 0;
#pragma unroll
    for (int first = 0; first < 8; first += 4) {
        T max = 0, sum = 0;
        float max_count = 0;
#pragma unroll
        for (int i = first; i < first + 4; i++) max = inputs.at[i] > max ? inputs.at[i] : max, sum += inputs.at[i];
#pragma unroll
        for (int i = first; i < first + 4; i++) max_count += inputs.at[i] == max ? 1.0f : 0.0f;
        const float per_max = __fdividef(factors.per_block, max_count);
#pragma unroll
        for (int i = first; i < first + 4; i++) d_inputs.at[i] += gain * (factors.per_input + (inputs.at[i] == max ? per_max : 0.0f));
        penalty += factors.per_input * to_float(sum) + factors.per_block * to_float(max);
    }
    return penalty;
}

// Adds each lane's `penalty` to the step's loss. The whole warp must call it.
DEVICE void add_penalty_to_loss(Totals* totals, float penalty) {
    penalty = sum_lanes<WARP>(penalty);
    if (get_lane() == 0) atomicAdd(&totals->loss_sum, double(penalty));
}
