// The activation functions of the hidden layers.
#pragma once

#include "common.cuh"

enum ActivationFunction : uint32_t {
    FUNCTION_RELU,
    FUNCTION_SQUARE,
    FUNCTION_SQUARED_RELU,
    FUNCTION_HARD_SWISH,
    FUNCTION_GATED_HARD_SWISH
};

// An activation with its derivatives by the function's arguments.
template <class Real>
struct Activated {
    Real value;
    float derivative;
    float multiplier_derivative;
};

// One part of an activation: `min(function(y) * factor, max)`.
struct Branch {
    ActivationFunction function;
    uint32_t right_shift;  // One of the two shifts is 0.
    uint32_t left_shift;
    float factor;          // The same as a factor.
    float max;             // Infinite for no bound.
    int32_t integer_max;

    DEVICE Activated<float> apply(int32_t y, int32_t, bool) const {
        if (function == FUNCTION_SQUARED_RELU && y < 0) y = 0;
        const bool is_linear = function == FUNCTION_RELU;
        const long long shifted = (is_linear ? y : static_cast<long long>(y) * y) >> right_shift;
        const long long clamped = clamp<long long>(shifted, 0, integer_max >> left_shift);
        const int32_t value = shifted > clamped ? integer_max : int32_t(clamped) << left_shift;
        return {float(value), clamped != shifted ? 0.0f : is_linear ? factor : 2 * float(y) * factor, 0};
    }

    // Only a gated function reads `multiplier`.
    template <class Real>
    DEVICE Activated<Real> apply(Real y, Real multiplier, bool rounds) const {
        if (function >= FUNCTION_HARD_SWISH) {
            if (function == FUNCTION_HARD_SWISH) multiplier = 1;
            const Real sixth = y * (Real(1) / 6), gate = clamp<Real>(sixth + Real(0.5), 0, 1);
            const Real value = y * gate * multiplier * factor, derivative = y < -3 || y > 3 ? gate : gate + sixth;
            if (value > max) return {max, 0, 0};
            return {value, float(derivative * multiplier) * factor, float(y * gate) * factor};
        }
        if (function == FUNCTION_SQUARED_RELU && y < 0) y = 0;
        const bool is_linear = function == FUNCTION_RELU;
        Real unclamped = (is_linear ? y : y * y) * factor;
        if (rounds) unclamped = floor(unclamped);
        const Real value = clamp<Real>(unclamped, 0, max);
        return {value, value != unclamped ? 0.0f : is_linear ? factor : 2 * float(y) * factor, 0};
    }
};
