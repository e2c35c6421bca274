// From the last layer's sum to a position's outputs, its loss and that loss's gradient.
#pragma once

#include "common.cuh"
#include "step_parameters.cuh"
#include "target.cuh"

// `multiplier / divisor`, and for the integer kernels the same ratio in lowest terms.
struct Scale {
    float multiplier;
    float divisor;
    int32_t numerator;
    int32_t denominator;

    DEVICE long long apply(long long value, bool) const { return value * numerator / denominator; }

    template <class Real>
    DEVICE Real apply(Real value, bool truncates) const {
        value = value * multiplier / divisor;
        return truncates ? Real(trunc(value)) : value;
    }
};

enum Skip : uint32_t { SKIP_NONE, SKIP_NEURON, SKIP_DIFFERENCE };

struct Readout {
    const StepParameters* parameters;
    Totals* totals;
    const double* psqt;       // [positions], or null.
    double* outputs;          // [positions][PSQT, positional]
    float* output_gradients;  // [positions]: of the loss by the raw output.
    Scale products;           // On the last layer's sum of products, before its bias.
    Scale output;             // From the last layer's output to the raw output.
    Scale skip_gain;          // On the skipped neuron or difference.
    Scale skip_output;        // From that neuron's product to the raw output.
    Skip skip;
    uint32_t rounds;          // Whether outputs are rounded as in the engine.
    float sum_derivative;     // Of the raw output by the last layer's output.
    float skip_derivatives[2];
    uint32_t trains;          // 0 to stop at the outputs.

    // `skipped` is the last neuron of the first layer, or the difference of its last two.
    template <class Number>
    DEVICE double get_positional(Number sum, Number skipped) const {
        if (skip == SKIP_DIFFERENCE) {
            if constexpr (std::is_integral_v<Number>) {
                const Number total = sum * skip_gain.denominator + skipped * skip_gain.numerator;
                return double(total * output.numerator / (Number(output.denominator) * skip_gain.denominator));
            } else {
                return double(output.apply(sum + skip_gain.apply(skipped, false), rounds));
            }
        }
        Number positional = output.apply(sum, rounds);
        if (skip == SKIP_NEURON) {
            Number product = skip_gain.apply(skipped, false);
            if (rounds) product = int32_t(static_cast<long long>(product));
            positional += skip_output.apply(product, rounds);
        }
        return double(positional);
    }

    // Stores a position's outputs, adds its loss, and returns the loss's gradient by the raw output.
    // The whole warp must call it.
    DEVICE float finish(const Batch& batch, uint32_t position, double positional) const {
        float error = 0, gradient = 0;
        if (position != NONE) {
            const double psqt_output = psqt ? psqt[position] : 0;
            store(outputs + 2 * position, Vector<double, 2>{{psqt_output, positional}});
            if (trains) error = compute_error(float(psqt_output) + float(positional), batch.samples[position], gradient);
            output_gradients[position] = gradient;
        }
        error = sum_lanes<WARP>(error);
        if (trains && get_lane() == 0) atomicAdd(&totals->loss_sum, double(error));
        return gradient;
    }

    // A position's part of the batch's loss.
    DEVICE float compute_error(float output, const Sample& sample, float& gradient) const {
        const Loss loss = parameters->loss;
        const float score = output * loss.score_per_output;
        const float win = compute_win_probability(score, loss.offset, loss.scaling);
        const float defeat = compute_win_probability(-score, loss.offset, loss.scaling);
        const float difference = 0.5f * (1 + win - defeat) - sample.result;
        const float weight = sample.weight * loss.mean * (difference > 0 ? 1 + loss.asymmetry : 1);
        const float lower_power = weight * powf(fabsf(difference), loss.exponent - 1);
        const float by_score = (win * (1 - win) + defeat * (1 - defeat)) / (2 * loss.scaling);
        gradient = difference == 0 ? 0 : loss.exponent * copysignf(lower_power, difference) * by_score * loss.score_per_output;
        return lower_power * fabsf(difference);
    }
};

// 0, or NaN if `bias` is not finite. Integers lose that, and a diverged run must show in its gradient.
DEVICE float get_nan_if_diverged(float bias) { return bias * 0.0f; }
