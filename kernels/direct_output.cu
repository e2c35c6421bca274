// An integer net without hidden layers, from its clamped accumulators to their gradients.
//
// A matrix product with one output would leave the tensor cores idle, and this way the backward
// pass finds the accumulators in the cache.
#include "readout.cuh"
#include "transformer_activation.cuh"

constexpr uint32_t DIRECT_SLOTS = WARP;  // Per block.

struct DirectOutput {
    Batch batch;
    TransformerActivation activation;
    Readout readout;
    const int8_t* weights;  // [stacks][2 * activation.outputs]
    const float* bias;      // [stacks][bias_stride]
    float* d_weights;
    float* d_bias;
    uint32_t bias_stride;
    float weight_scale;
    float bias_scale;
};

// The gradients of the weights and the accumulators of a block's slots.
template <bool HAS_PENALTIES>
DEVICE void run_direct_backward(const DirectOutput& a, uint32_t stack, const uint32_t* positions, const float* d_outputs) {
    // The penalties need the registers of the second slot in flight.
    constexpr uint32_t WARP_INPUTS = WARP * 8, IN_FLIGHT = HAS_PENALTIES ? 1 : 2;
    const uint32_t warp = threadIdx.x / WARP, input_count = 2 * a.activation.outputs;
    const int8_t* weights = a.weights + size_t(stack) * input_count;
    // A warp takes 4 slices. Where those are fewer than the warps, several divide the slots.
    const uint32_t ranges = divide_up(input_count, WARP_INPUTS);
    const uint32_t splits = ranges == 1 ? 8 : ranges == 2 ? 4 : ranges <= 4 ? 2 : 1;
    const PenaltyFactors penalties = a.activation.parameters->loss.penalties;
    float penalty = 0;
    for (uint32_t task = warp; task < ranges * splits; task += WARPS) {
        const uint32_t first_input = task / splits * WARP_INPUTS + get_lane() / SLICE_LANES * SLICE_COLUMNS;
        const bool exists = first_input < input_count;
        const uint32_t input = exists ? first_input : 0;
        const auto row = convert<float>(bit_cast<Vector<int8_t, 8>>(load_slice_words(weights + input)));
        Vector<float, 8> d_weights = {};
#pragma unroll 1
        for (uint32_t first = task % splits * IN_FLIGHT; first < DIRECT_SLOTS; first += splits * IN_FLIGHT) {
            Factors<Integer, 8> factors[IN_FLIGHT];
            Vector<uint32_t, IN_FLIGHT> slot_positions = load<IN_FLIGHT>(positions + first);
#pragma unroll
            for (uint32_t s = 0; s < IN_FLIGHT; s++) slot_positions.at[s] = exists ? slot_positions.at[s] : NONE;
#pragma unroll
            for (uint32_t s = 0; s < IN_FLIGHT; s++) factors[s].read_slice(a.activation, slot_positions.at[s], input);
#pragma unroll
            for (uint32_t s = 0; s < IN_FLIGHT; s++) {
                const float d_output = d_outputs[first + s];
                const Vector<int32_t, 8> inputs = factors[s].activate(a.activation);
                Vector<float, 8> d_inputs;
#pragma unroll
                for (int i = 0; i < 8; i++) {
                    d_weights.at[i] += d_output * to_float(inputs.at[i]);
                    d_inputs.at[i] = d_output * row.at[i];
                }
                if (HAS_PENALTIES) penalty += add_penalty_gradient(penalties, a.activation.penalty_gain, inputs, d_inputs);
                factors[s].store_gradients(a.activation, slot_positions.at[s], input, d_inputs);
            }
        }
#pragma unroll
        for (int i = 0; i < 8; i++) d_weights.at[i] *= a.weight_scale;
        to_gradient_order(d_weights);
        if (exists) add_to_slice(a.d_weights + size_t(stack) * input_count + input + get_target_column(), d_weights);
    }
    if (HAS_PENALTIES) add_penalty_to_loss(a.activation.totals, penalty);
}

// Grid: slots / DIRECT_SLOTS.
KERNEL(direct_output, DirectOutput, THREADS, 3) {
    constexpr uint32_t IN_FLIGHT = 4;
    __shared__ long long sums[DIRECT_SLOTS];
    __shared__ float d_outputs[DIRECT_SLOTS];
    const uint32_t stack = a.batch.group_stacks[blockIdx.x * DIRECT_SLOTS / GROUP];
    if (stack == NONE) return;
    const uint32_t* positions = a.batch.slot_positions + blockIdx.x * DIRECT_SLOTS;
    const uint32_t warp = threadIdx.x / WARP, input_count = 2 * a.activation.outputs;
    const int8_t* weights = a.weights + size_t(stack) * input_count;

#pragma unroll 1
    for (uint32_t slot = warp; slot < DIRECT_SLOTS; slot += WARPS) {
        long long sum = 0;
#pragma unroll 1
        for (uint32_t first = get_lane() * 16; first < input_count; first += IN_FLIGHT * WARP * 16) {
            Factors<Integer, 16> factors[IN_FLIGHT];
#pragma unroll
            for (uint32_t k = 0; k < IN_FLIGHT; k++) {
                const uint32_t input = first + k * WARP * 16;
                factors[k].read_consecutive(a.activation, input < input_count ? positions[slot] : NONE, input);
            }
#pragma unroll
            for (uint32_t k = 0; k < IN_FLIGHT; k++) {
                const uint32_t input = first + k * WARP * 16;
                if (input >= input_count) break;
                const Vector<int32_t, 16> inputs = factors[k].activate(a.activation);
                const Vector<int8_t, 16> row = load<16>(weights + input);
                int32_t partial = 0;
#pragma unroll
                for (int i = 0; i < 16; i++) partial += inputs.at[i] * row.at[i];
                sum += partial;
            }
        }
        sum = sum_lanes<WARP>(sum);
        if (get_lane() == 0) sums[slot] = sum;
    }
    __syncthreads();

    if (warp == 0) {
        const float bias = a.bias[stack * a.bias_stride];
        const long long sum = a.readout.products.apply(sums[threadIdx.x], true) + static_cast<long long>(bias);
        const float gradient = a.readout.finish(a.batch, positions[threadIdx.x], a.readout.get_positional(sum, 0ll));
        d_outputs[threadIdx.x] = gradient * a.readout.sum_derivative;
        const float d_bias = sum_lanes<WARP>(d_outputs[threadIdx.x]) + get_nan_if_diverged(bias);
        if (a.readout.trains && threadIdx.x == 0) atomicAdd(a.d_bias + stack * a.bias_stride, d_bias * a.bias_scale);
    }
    if (!a.readout.trains) return;
    __syncthreads();

    if (is_enabled(a.activation.parameters->loss.penalties)) run_direct_backward<true>(a, stack, positions, d_outputs);
    else run_direct_backward<false>(a, stack, positions, d_outputs);
}
