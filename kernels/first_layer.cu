// The first dense layer, with the transformer's activation fused in.
//
// A block works on one group of slots, so on one stack's weights, and on a slice of inputs and
// NEURONS outputs at a time. The three kernels are bound by reading the accumulators.
#include "transformer_activation.cuh"
#include "warp_matmul.cuh"

constexpr uint32_t NEURONS = 32;

struct FirstLayer {
    Batch batch;
    TransformerActivation activation;
    const void* weights;     // [stacks * outputs][2 * activation.outputs]
    void* sums;              // [outputs][slots], without the bias.
    const float* d_outputs;  // [outputs][slots]
    float* d_weights;        // As `weights`.
    uint32_t outputs;
    uint32_t block_groups;   // In the weight gradient, between rounds of atomics.
    uint32_t byte;           // Of the inputs, for the integer forward pass; above 0 it adds to `sums`.
    uint32_t float_sums;     // Whether the integer forward pass stores its sums as floats.
    uint32_t needs_doubles;  // Whether the float forward pass would otherwise round integers.
    float weight_scale;

    DEVICE uint32_t get_input_count() const { return 2 * activation.outputs; }

    DEVICE size_t get_weight_index(uint32_t stack, uint32_t neuron, uint32_t input) const {
        return size_t(stack * outputs + neuron) * get_input_count() + input;
    }
};

// Integer tensor cores need both operands signed. The weights' sums compensate for this offset.
constexpr int32_t INPUT_OFFSET = 128;

// A thread's 16 elements of the GROUP x SLICE_COLUMNS matrix of inputs. They are read a step before
// they are staged, which hides the latency.
template <class Types>
struct InputRow {
    Factors<Types, MMA_SIZE> factors;

    static DEVICE uint32_t get_position(const FirstLayer& a, uint32_t group) {
        return a.batch.slot_positions[group * GROUP + threadIdx.x / 4];
    }

    DEVICE void read(const FirstLayer& a, uint32_t position, uint32_t first_input) {
        factors.read_consecutive(a.activation, position, first_input + threadIdx.x % 4 * MMA_SIZE);
    }

    // As `int8_t`, one byte of each input, less INPUT_OFFSET.
    template <class To>
    DEVICE void stage(const FirstLayer& a, MmaTile<To> (&tiles)[4][4]) const {
        auto inputs = factors.activate(a.activation);
        if constexpr (std::is_same_v<To, int8_t>) {
#pragma unroll
            for (uint32_t i = 0; i < MMA_SIZE; i++) inputs.at[i] = (inputs.at[i] >> 8 * a.byte & 255) - INPUT_OFFSET;
        }
        const uint32_t slot = threadIdx.x / 4;
        store(tiles[slot / MMA_SIZE][threadIdx.x % 4].at[slot % MMA_SIZE], convert<To>(inputs));
    }
};

// A thread's 8 elements of a NEURONS x 64 matrix, whose rows beyond `outputs` are zeros.
template <class T>
struct NeuronRow {
    Vector<uint32_t, 2 * sizeof(T)> words;

    DEVICE Vector<T, 8> get_values() const { return bit_cast<Vector<T, 8>>(words); }

    // `source` points at the first element of neuron `first`.
    DEVICE void read(const FirstLayer& a, uint32_t first, const T* source, size_t stride) {
        const uint32_t row = threadIdx.x / 8;
        words = {};
        if (first + row < a.outputs)
            words = load<2 * sizeof(T)>(reinterpret_cast<const uint32_t*>(source + row * stride + threadIdx.x % 8 * 8));
    }

    DEVICE void read_weights(const FirstLayer& a, uint32_t stack, uint32_t first, uint32_t input) {
        read(a, first, static_cast<const T*>(a.weights) + a.get_weight_index(stack, first, input), a.get_input_count());
    }

    DEVICE void read_d_outputs(const FirstLayer& a, uint32_t group, uint32_t first) {
        read(a, first, a.d_outputs + size_t(first) * a.batch.slots + group * GROUP, a.batch.slots);
    }

    template <class To>
    DEVICE void stage(MmaTile<To> (&tiles)[2][4]) const {
        const uint32_t row = threadIdx.x / 8, column = threadIdx.x % 8 * 8;
        store(&tiles[row / MMA_SIZE][column / MMA_SIZE].at[row % MMA_SIZE][column % MMA_SIZE], convert<To>(get_values()));
    }
};

// Grid: (groups, outputs / NEURONS). A warp has 16 neurons of 16 slots.
template <class Types>
DEVICE void first_forward(const FirstLayer& a) {
    using Weight = typename Types::Weight;
    using Sum = typename Types::Sum;
    __shared__ MmaTile<Weight> inputs[4][4], weights[2][4];
    __shared__ MmaTile<Sum> results[WARPS];
    __shared__ int32_t weight_sums[NEURONS];

    const uint32_t group = blockIdx.x, stack = a.batch.group_stacks[group], first = blockIdx.y * NEURONS;
    if (stack == NONE) return;
    const uint32_t warp = threadIdx.x / WARP, neuron_tile = warp / 4, slot_tile = warp % 4;
    const uint32_t position = InputRow<Types>::get_position(a, group);
    InputRow<Types> input_row;
    NeuronRow<Weight> weight_row;
    input_row.read(a, position, 0);
    weight_row.read_weights(a, stack, first, 0);
    WarpMatmul<Weight, Sum> product;
    product.clear();
    int32_t weight_sum = 0;
    for (uint32_t next = SLICE_COLUMNS; next <= a.get_input_count(); next += SLICE_COLUMNS) {
        input_row.stage(a, inputs);
        weight_row.stage(weights);
        if constexpr (Types::INTEGER) {
#pragma unroll
            for (int i = 0; i < 8; i++) weight_sum += weight_row.get_values().at[i];
        }
        if (next < a.get_input_count()) {
            input_row.read(a, position, next);
            weight_row.read_weights(a, stack, first, next);
        }
        __syncthreads();
        if (first + neuron_tile * MMA_SIZE < a.outputs) {
            for (int k = 0; k < 4; k++) {
                const MmaTile<Weight> &left = weights[neuron_tile][k], &right = inputs[slot_tile][k];
                if constexpr (Types::INTEGER) product.template add<RowMajor, ColumnMajor>(left, right);
                else if (a.needs_doubles) product.template add<RowMajor, ColumnMajor, double>(left, right);
                else product.template add<RowMajor, ColumnMajor>(left, right);
            }
        }
        __syncthreads();
    }

    weight_sum = sum_lanes<8>(weight_sum);
    if (threadIdx.x % 8 == 0) weight_sums[threadIdx.x / 8] = weight_sum;
    product.store(results[warp]);
    __syncthreads();
    const uint32_t slot = threadIdx.x % GROUP;
    for (uint32_t row = threadIdx.x / GROUP; row < NEURONS && first + row < a.outputs; row += THREADS / GROUP) {
        const Sum partial = results[row / MMA_SIZE * 4 + slot / MMA_SIZE].at[row % MMA_SIZE][slot % MMA_SIZE];
        const Sum sum = partial + INPUT_OFFSET * weight_sums[row];
        const size_t index = size_t(first + row) * a.batch.slots + group * GROUP + slot;
        const auto store_sum = [&](auto& target, auto value) { target = a.byte == 0 ? value : target + value * 256; };
        if (Types::INTEGER && a.float_sums) store_sum(static_cast<float*>(a.sums)[index], float(sum));
        else store_sum(static_cast<Sum*>(a.sums)[index], sum);
    }
}
KERNEL_PAIR(first_forward, FirstLayer, THREADS)

// Grid: (inputs / SLICE_COLUMNS, groups / block_groups, outputs / NEURONS). A warp has 16 x 16 weights.
template <class Types>
DEVICE void first_weight_gradient(const FirstLayer& a) {
    using Gradient = typename Types::Gradient;
    __shared__ MmaTile<Gradient> inputs[4][4], d_outputs[2][4];
    __shared__ MmaTile<float> results[WARPS];

    const uint32_t input = blockIdx.x * SLICE_COLUMNS, first = blockIdx.z * NEURONS;
    const uint32_t warp = threadIdx.x / WARP, neuron_tile = warp / 4, input_tile = warp % 4;
    const uint32_t first_neuron = first + neuron_tile * MMA_SIZE;
    const uint32_t end = min((blockIdx.y + 1) * a.block_groups, a.batch.slots / GROUP);
    InputRow<Types> input_row;
    NeuronRow<float> d_output_row;
    const auto read_group = [&](uint32_t group) {
        const uint32_t stack = group < end ? a.batch.group_stacks[group] : NONE;
        if (stack == NONE) return stack;
        input_row.read(a, InputRow<Types>::get_position(a, group), input);
        d_output_row.read_d_outputs(a, group, first);
        return stack;
    };
    WarpMatmul<Gradient, float> product;
    product.clear();
    for (uint32_t group = blockIdx.y * a.block_groups, stack = read_group(group); stack != NONE;) {
        input_row.stage(a, inputs);
        d_output_row.stage(d_outputs);
        const uint32_t next_stack = read_group(++group);
        __syncthreads();
        if (first_neuron < a.outputs) {
            for (int k = 0; k < 4; k++)
                product.template add<RowMajor, RowMajor>(d_outputs[neuron_tile][k], inputs[k][input_tile]);
        }
        if (next_stack != stack) {
            product.store(results[warp]);
            product.clear();
            __syncwarp();
            const uint32_t column = get_lane() % MMA_SIZE;
            for (uint32_t row = get_lane() / MMA_SIZE; row < MMA_SIZE && first_neuron + row < a.outputs; row += 2) {
                atomicAdd(a.d_weights + a.get_weight_index(stack, first_neuron + row, input + input_tile * MMA_SIZE + column),
                          results[warp].at[row][column] * a.weight_scale);
            }
        }
        stack = next_stack;
        __syncthreads();
    }
}
KERNEL_PAIR(first_weight_gradient, FirstLayer, THREADS)

// Grid: (groups, inputs / SLICE_COLUMNS). A warp has 32 inputs of 16 slots.
template <class Types>
DEVICE void first_input_gradient(const FirstLayer& a) {
    using Gradient = typename Types::Gradient;
    constexpr uint32_t TEAMS = THREADS / SLICE_LANES, THREAD_SLOTS = GROUP / TEAMS;
    __shared__ MmaTile<Gradient> d_outputs[2][4], weights[2][4];
    __shared__ MmaTile<float> results[4][4];

    // Consecutive blocks take the slices of one group, and so read and write whole lists together.
    const uint32_t block = blockIdx.y * gridDim.x + blockIdx.x, group = block / gridDim.y;
    const uint32_t input = block % gridDim.y * SLICE_COLUMNS, stack = a.batch.group_stacks[group];
    if (stack == NONE) return;
    uint32_t positions[THREAD_SLOTS];
    Factors<Types, 8> factors[THREAD_SLOTS];
#pragma unroll
    for (uint32_t s = 0; s < THREAD_SLOTS; s++) {
        positions[s] = a.batch.slot_positions[group * GROUP + s * TEAMS + threadIdx.x / SLICE_LANES];
        factors[s].read_slice(a.activation, positions[s], input);
    }

    const uint32_t warp = threadIdx.x / WARP, slot_tile = warp / 2, input_tile = warp % 2 * 2;
    WarpMatmul<Gradient, float> products[2];
    products[0].clear();
    products[1].clear();
    for (uint32_t first = 0; first < a.outputs; first += NEURONS) {
        NeuronRow<float> d_output_row;
        NeuronRow<typename Types::Weight> weight_row;
        d_output_row.read_d_outputs(a, group, first);
        weight_row.read_weights(a, stack, first, input);
        if (first > 0) __syncthreads();
        d_output_row.stage(d_outputs);
        weight_row.stage(weights);
        __syncthreads();
        for (uint32_t k = 0; k < 2 && first + k * MMA_SIZE < a.outputs; k++) {
            products[0].template add<ColumnMajor, RowMajor>(d_outputs[k][slot_tile], weights[k][input_tile]);
            products[1].template add<ColumnMajor, RowMajor>(d_outputs[k][slot_tile], weights[k][input_tile + 1]);
        }
    }
    products[0].store(results[slot_tile][input_tile]);
    products[1].store(results[slot_tile][input_tile + 1]);
    const PenaltyFactors penalties = a.activation.parameters->loss.penalties;
    __syncthreads();

    float penalty = 0;
#pragma unroll
    for (uint32_t s = 0; s < THREAD_SLOTS; s++) {
        const uint32_t slot = s * TEAMS + threadIdx.x / SLICE_LANES;
        Vector<Vector<float, 4>, 2> halves;
#pragma unroll
        for (uint32_t half = 0; half < 2; half++) {
            const uint32_t column = get_slice_column(half);
            halves.at[half] = load<4>(&results[slot / MMA_SIZE][column / MMA_SIZE].at[slot % MMA_SIZE][column % MMA_SIZE]);
        }
        auto d_inputs = bit_cast<Vector<float, 8>>(halves);
        if (is_enabled(penalties))
            penalty += add_penalty_gradient(penalties, a.activation.penalty_gain, factors[s].activate(a.activation), d_inputs);
        factors[s].store_gradients(a.activation, positions[s], input, d_inputs);
    }
    if (is_enabled(penalties)) add_penalty_to_loss(a.activation.totals, penalty);
}
KERNEL_PAIR(first_input_gradient, FirstLayer, THREADS)
