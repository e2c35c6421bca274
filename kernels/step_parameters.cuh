// The values that change from step to step. They are uploaded with the batch, so that the launches
// of all steps are equal and one graph replays them.
#pragma once

#include <stdint.h>

// The factors in the loss on each input of the first dense layer, and on the maximum of each 4.
struct PenaltyFactors {
    float per_input;
    float per_block;
};

struct Loss {
    float offset;
    float scaling;
    float exponent;
    float asymmetry;
    float score_per_output;
    float mean;  // One over the sum of the positions' weights.
    PenaltyFactors penalties;
};

// `mean = decay * mean + gain * value`
struct Blend {
    float decay;
    float gain;
};

struct Rule {
    uint32_t schedule_free;
    uint32_t averages;  // Whether this step updates the averaged weights, by `average_fraction`.
    Blend variance;
    Blend momentum;     // For the schedule-free rule, `decay` is the average's fraction of the weights.
    float correction;   // On the variance's root.
    float epsilon;
    float learning_rate;
    float gain;
    float other_gain;
    float average_fraction;
};

struct StepParameters {
    Loss loss;
    Rule rule;
    float norm_loss;
    float max_norm;       // Infinite for no clipping.
    float mean_variance;  // Turns the variance's sum into its corrected mean.
    uint32_t normalizes_decay;
};

// What depends on the whole batch or gradient. It stays on the device, so the host need not wait.
// Blocks add to the first three, which are zeros between steps.
struct Totals {
    double loss_sum;
    double squared_norm;  // Of the parameters that are not frozen.
    double frozen_squared_norm;
    double variance_sum;
    float gradient_scale;
    float decay_divisor;
};

constexpr uint32_t MAX_PENDING_STEPS = 64;  // Divides 2^32, so that `step_count` may wrap.

// All that the update of a row with a zero gradient needs.
struct PastStep {
    Rule rule;
    float decay_divisor;
    uint32_t uses_other_momentum;  // Whether the step's active momentum was that of the even steps.
};

// A ring buffer of the latest steps, in which step `s` has the index `s % MAX_PENDING_STEPS`.
struct StepHistory {
    PastStep* steps;
    uint32_t* step_count;
};
