// Completes the gradient with that of virtual rows and factorizers, and derives the clip from its norm.
#include "regions.cuh"
#include "step_parameters.cuh"

struct FoldRegion {
    BlockRange blocks;
    RowLists sources;
    const float* from;
    float* to;
};

struct Fold {
    FoldRegion regions[MAX_REGIONS];
    uint32_t region_count;
};

// Grid: the regions' blocks. The gradient of a virtual or factorizer row is the sum of its real rows'.
KERNEL(fold_gradient, Fold, THREADS) {
    const FoldRegion& region = find_region(a.regions, a.region_count);
    if (region.blocks.get_vector() >= region.blocks.vectors) return;
    Four sums = {};
    add_listed_rows<8>(sums, region.sources, region.from, region.blocks);
    store(region.to + 4 * size_t(region.blocks.get_vector()), sums);
}

constexpr uint32_t NORM_VECTORS = 8;  // Per thread.

struct GradientNorm {
    const float* gradient;
    const uint8_t* used_rows;  // For the first `flagged_vectors`. The gradient of an unused row is zero.
    double* squared_norm;      // One of those in `Totals`.
    uint64_t vectors;
    uint32_t flagged_vectors;
    uint32_t row_vectors;
};

// Grid: vectors / NORM_VECTORS / THREADS.
KERNEL(compute_gradient_norm, GradientNorm, THREADS) {
    const size_t first = size_t(blockIdx.x) * NORM_VECTORS * THREADS + threadIdx.x;
    bool used[NORM_VECTORS];
#pragma unroll
    for (uint32_t i = 0; i < NORM_VECTORS; i++) {
        const size_t vector = first + i * THREADS;
        used[i] = vector < a.flagged_vectors ? a.used_rows[uint32_t(vector) / a.row_vectors] : vector < a.vectors;
    }
    Four values[NORM_VECTORS];
#pragma unroll
    for (uint32_t i = 0; i < NORM_VECTORS; i++) values[i] = used[i] ? load<4>(a.gradient + 4 * (first + i * THREADS)) : Four{};
    float sum = 0;
#pragma unroll
    for (uint32_t i = 0; i < NORM_VECTORS; i++) sum += sum_squares(values[i]);
    sum = sum_block(sum);
    if (threadIdx.x == 0 && sum != 0) atomicAdd(a.squared_norm, double(sum));
}

struct FinishTotals {
    Totals* totals;
    const StepParameters* parameters;
    StepHistory history;
    double* report;            // In host memory: the loss and the gradient's norm.
    double variance_fraction;  // This step's, in the running variance.
    double epsilon;
    uint32_t uses_other_momentum;
};

// Grid: 1. One thread works in f64 here, because checkpoints hold `variance_sum` as one.
KERNEL(finish_totals, FinishTotals, WARP) {
    if (threadIdx.x != 0) return;
    Totals& totals = *a.totals;
    const StepParameters& parameters = *a.parameters;
    const double norm = sqrt(totals.squared_norm);
    const double full_norm = sqrt(totals.squared_norm + totals.frozen_squared_norm);
    const double scale = full_norm > parameters.max_norm ? parameters.max_norm / (full_norm + 1e-6) : 1;
    store(a.report, Vector<double, 2>{{totals.loss_sum, norm}});
    totals.loss_sum = totals.squared_norm = totals.frozen_squared_norm = 0;
    totals.variance_sum += a.variance_fraction * (scale * norm * scale * norm - totals.variance_sum);
    totals.gradient_scale = float(scale);
    const double deviation = fmax(sqrt(totals.variance_sum * parameters.mean_variance), a.epsilon);
    totals.decay_divisor = parameters.normalizes_decay ? float(deviation) : 1;
    const uint32_t step = (*a.history.step_count)++;
    a.history.steps[step % MAX_PENDING_STEPS] = {parameters.rule, totals.decay_divisor, a.uses_other_momentum};
}
