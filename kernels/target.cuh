// A position's training target, as `Loss::compute_target` computes it on the host.
#pragma once

#include "common.cuh"

DEVICE float compute_win_probability(float score, float offset, float scaling) { return 1 / (1 + expf((offset - score) / scaling)); }

struct LossVariant {
    float offset;
    float scaling;
    float weight;
};

struct TargetParameters {
    float remap_threshold;  // Infinite if no score is remapped.
    float mate_score;
    float remap_base;
    float remap_scale;
    float remap_decay;
    float weight_factor;    // 0 if the weight does not depend on the score.
    float weight_exponent;

    DEVICE Sample compute_target(const LossVariant& variant, float score, float result, float lambda) const {
        if (fabsf(score) >= remap_threshold)
            score = copysignf(1.0f, score) * (remap_base + remap_scale * powf(remap_decay, fmaxf(mate_score - fabsf(score), 0.0f)));
        const float win = compute_win_probability(score, variant.offset, variant.scaling);
        const float expected = 0.5f * (1 + win - compute_win_probability(-score, variant.offset, variant.scaling));
        float weight = 1;
        if (weight_factor != 0)
            weight += weight_factor * powf((expected - 0.5f) * (expected - 0.5f) * expected * (1 - expected), weight_exponent);
        return {lambda * expected + (1 - lambda) * result, variant.weight * weight, 0};
    }
};
