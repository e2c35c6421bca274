// Deferred updates. A row that a batch does not use has a zero gradient, so `update` skips it and
// the row counts the step as pending. Before the row is next read, its pending steps run here in
// registers, which moves its state through memory once for all of them.
#include "update.cuh"

DEVICE void swap_momenta(State& state) {
    const Four momentum = state.momentum;
    state.momentum = state.other_momentum;
    state.other_momentum = momentum;
}

// Grid: the regions' blocks. Replays and quantizes the rows that are used, or whose oldest pending
// step is about to leave the history. `momentum` is that of the odd steps.
KERNEL(replay_updates, Update, THREADS) {
    const UpdateRegion& region = find_region(a.regions, a.region_count);
    const uint32_t vector = region.blocks.get_vector();
    if (vector >= region.blocks.vectors) return;
    const uint32_t pending_count = region.pending_steps[vector / region.blocks.row_vectors];
    if (pending_count == 0 || (pending_count < MAX_PENDING_STEPS && !is_row_used(region))) return;

    const size_t index = region.offset + 4 * size_t(vector);
    State state = {load<4>(a.weights + index), load<4>(a.variance + index), load<4>(a.momentum + index), {}, {}, {}};
    if (a.other_momentum) state.other_momentum = load<4>(a.other_momentum + index);
    if (a.averaged) state.averaged = load<4>(a.averaged + index);
    if (region.anchor_strength != 0) state.anchor = load<4>(a.anchor + index);
    bool has_averaged = false;
    const uint32_t end = *a.history.step_count;
    for (uint32_t step = end - pending_count; step != end; step++) {
        const PastStep past = a.history.steps[step % MAX_PENDING_STEPS];
        if (past.uses_other_momentum) swap_momenta(state);
        apply_gradient(state, region, past.rule, past.decay_divisor, Four{});
        average_and_clip(state, region, past.rule, Four{});
        if (past.uses_other_momentum) swap_momenta(state);
        has_averaged |= past.rule.averages != 0;
    }
    store(a.weights + index, state.weights);
    store(a.variance + index, state.variance);
    store(a.momentum + index, state.momentum);
    if (a.other_momentum) store(a.other_momentum + index, state.other_momentum);
    if (has_averaged) store(a.averaged + index, state.averaged);
    report_divergence(*a.totals, state.weights);
    add_addends(state.weights, region, a.weights);
    quantize(region.quantizer, 4 * size_t(vector), state.weights);
}

struct PendingSteps {
    uint8_t* pending_steps;
    const uint8_t* used_rows;
    uint32_t row_count;
};

// Grid: rows / THREADS. Counts the current step, once `replay_updates` has read the old counts.
KERNEL(count_pending_steps, PendingSteps, THREADS) {
    const uint32_t row = get_grid_thread();
    if (row < a.row_count) a.pending_steps[row] = a.used_rows[row] ? 0 : a.pending_steps[row] % MAX_PENDING_STEPS + 1;
}
