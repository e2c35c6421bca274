// Everything between the first dense layer's sums and their gradient: the small layers, the
// outputs, the loss, and the backward pass through them.
//
// A block takes one group of slots, and keeps a row of GROUP values for each neuron and each
// activation. The rows are in shared memory, unless the layers are too large for it.
#include "hidden_activation.cuh"
#include "readout.cuh"

constexpr uint32_t HEAD_PITCH = GROUP + 4;  // Of those rows; puts a column's values in different banks.
constexpr uint32_t EXACT_TERMS = 16;        // Products that are summed in a float, unless `needs_wide_products` is set.
constexpr uint32_t MAX_BRANCHES = 4;
constexpr uint32_t MAX_INPUT_RANGES = 2;

// Activations that are added to consecutive inputs of a layer.
struct InputRange {
    uint32_t first_activation;
    uint32_t first_input;
    uint32_t count;
};

struct Layer {
    const float* weights;  // [stacks * outputs][stride]
    const float* bias;     // [stacks][bias_stride]
    float* d_weights;
    float* d_bias;
    uint32_t stride;
    uint32_t bias_stride;
    InputRange input_ranges[MAX_INPUT_RANGES];  // One empty range for the first layer, which has its own kernels.
    uint32_t input_range_count;
    uint32_t first_neuron;
    uint32_t outputs;
    uint32_t first_activation;
    uint32_t activated;            // The neurons that each branch activates.
    uint32_t is_gated;             // Whether output `activated + n` multiplies the activation of neuron `n`.
    Branch branches[MAX_BRANCHES];
    uint32_t branch_count;
    uint32_t needs_wide_products;  // Whether inputs are shifted, or a float could round EXACT_TERMS products.
    uint32_t input_shift;
    uint32_t product_shift;
    uint32_t output_shift;
    float input_factor;            // The same three as factors.
    float product_factor;
    float output_factor;
    float argument_factor;         // From a float output to the argument of its activation.
    float argument_derivative;     // Of that argument by the sum of products.
    float weight_scale;
    float bias_scale;              // Includes the inverse of `product_factor`.

    // The outputs that are not multipliers of a gated activation.
    DEVICE uint32_t get_neuron_count() const { return is_gated ? activated : outputs; }
};

struct Head {
    Batch batch;
    Readout readout;
    const Layer* layers;
    const void* first_sums;  // [outputs][slots]
    float* d_first_outputs;  // [outputs][slots]
    void* scratch;           // [groups][rows][HEAD_PITCH], or null for shared memory.
    uint32_t layer_count;
    uint32_t neurons;
    uint32_t activations;
    uint32_t rounds_stack;   // Whether values before the outputs are rounded as in the engine.
};

// One block's pass. A neuron's row holds its output as a `Sum` until the backward pass replaces that by
// the `Real` gradient of its sum of products. A thread has 4 slots of every 16th neuron.
template <class Sum, class Real>
struct HeadPass {
    static constexpr bool INTEGER = std::is_integral_v<Sum>;
    static constexpr uint32_t NEURON_STRIDE = THREADS / (GROUP / 4);
    using Wide = std::conditional_t<INTEGER, long long, Real>;
    using Sums = Vector<Sum, 4>;
    using Reals = Vector<Real, 4>;

    const Head& a;
    uint32_t stack;
    Real* rows;

    static DEVICE uint32_t get_first_slot() { return threadIdx.x % (GROUP / 4) * 4; }
    static DEVICE uint32_t get_first_neuron() { return threadIdx.x / (GROUP / 4); }
    DEVICE Real* get_neuron_row(uint32_t neuron) const { return rows + neuron * HEAD_PITCH; }
    DEVICE Real* get_activation_row(uint32_t activation) const { return get_neuron_row(a.neurons + activation); }

    DEVICE size_t get_weight_index(const Layer& layer, uint32_t neuron) const {
        return size_t(stack * layer.outputs + neuron) * layer.stride;
    }

    DEVICE size_t get_first_layer_index(uint32_t neuron) const {
        return size_t(neuron) * a.batch.slots + blockIdx.x * GROUP + get_first_slot();
    }

    template <class T>
    DEVICE T shift_right(T value, uint32_t shift, float factor) const {
        if constexpr (std::is_integral_v<T>) return value >> shift;
        else return a.rounds_stack && shift > 0 ? floor(value * factor) : value * factor;
    }

    DEVICE Activated<Real> activate(const Branch& branch, float argument_factor, Sum output, Sum multiplier) const {
        if constexpr (INTEGER) return branch.apply(output, multiplier, true);
        else return branch.apply(output * argument_factor, multiplier * argument_factor, a.rounds_stack);
    }

    // Adds `count` rows from `source` on, each times its weight.
    DEVICE void add_products(Reals& sums, const float* weights, size_t stride, const Real* source, uint32_t count) const {
#pragma unroll 8
        for (uint32_t k = 0; k < count; k++) {
            const Real weight = __ldg(weights + k * stride);
            const Reals values = load<4>(source + k * HEAD_PITCH + get_first_slot());
#pragma unroll
            for (int i = 0; i < 4; i++) sums.at[i] += weight * values.at[i];
        }
    }

    // Adds the products of one range of a neuron's inputs.
    DEVICE void add_input_products(Sums& sums, const Layer& layer, InputRange range, uint32_t neuron) const {
        const float* weights = layer.weights + get_weight_index(layer, neuron) + range.first_input;
        const Real* source = get_activation_row(range.first_activation);
        if (layer.needs_wide_products) {
            const uint32_t shift = layer.input_shift;
            const float factor = layer.input_factor;
#pragma unroll 4
            for (uint32_t k = 0; k < range.count; k++) {
                const Sum weight = Sum(__ldg(weights + k));
                const Reals values = load<4>(source + k * HEAD_PITCH + get_first_slot());
#pragma unroll
                for (int i = 0; i < 4; i++) sums.at[i] += weight * shift_right(Sum(values.at[i]), shift, factor);
            }
            return;
        }
        for (uint32_t first = 0; first < range.count; first += EXACT_TERMS) {
            Reals partial = {};
            add_products(partial, weights + first, 1, source + first * HEAD_PITCH, min(EXACT_TERMS, range.count - first));
#pragma unroll
            for (int i = 0; i < 4; i++) sums.at[i] += Sum(partial.at[i]);
        }
    }

    // Computes a neuron's outputs, and stores them in its row.
    DEVICE Sums compute_outputs(const Layer& layer, uint32_t layer_index, uint32_t neuron) const {
        const float bias = layer.bias[stack * layer.bias_stride + neuron];
        Sums sums = {};
        if (layer_index == 0) sums = load<4>(static_cast<const Sum*>(a.first_sums) + get_first_layer_index(neuron));
#pragma unroll 1
        for (uint32_t r = 0; r < layer.input_range_count; r++)
            add_input_products(sums, layer, a.layers[layer_index].input_ranges[r], neuron);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            // Only a net without hidden layers divides, and with integers it has a kernel of its own.
            if constexpr (std::is_same_v<Sum, double>) {
                if (layer.activated == 0) sums.at[i] = a.readout.products.apply(sums.at[i], a.rounds_stack);
            }
            const Sum biased = shift_right(sums.at[i], layer.product_shift, layer.product_factor) + Sum(bias);
            sums.at[i] = shift_right(biased, layer.output_shift, layer.output_factor);
        }
        store(get_neuron_row(layer.first_neuron + neuron) + get_first_slot(), bit_cast<Reals>(sums));
        return sums;
    }

    // `layer` is a copy in registers. Its arrays are read from `a.layers`, since indexing would spill it.
    DEVICE void run_forward(uint32_t layer_index) const {
        const Layer layer = a.layers[layer_index];
        for (uint32_t neuron = get_first_neuron(); neuron < layer.get_neuron_count(); neuron += NEURON_STRIDE) {
            const Sums outputs = compute_outputs(layer, layer_index, neuron);
            if (neuron >= layer.activated) continue;
            Sums multipliers = {};
            if (!INTEGER && layer.is_gated) multipliers = compute_outputs(layer, layer_index, layer.activated + neuron);
#pragma unroll 1
            for (uint32_t b = 0; b < layer.branch_count; b++) {
                const Branch branch = a.layers[layer_index].branches[b];
                Reals values;
#pragma unroll
                for (int i = 0; i < 4; i++)
                    values.at[i] = activate(branch, layer.argument_factor, outputs.at[i], multipliers.at[i]).value;
                store(get_activation_row(layer.first_activation + b * layer.activated + neuron) + get_first_slot(), values);
            }
        }
    }

    // For the first GROUP threads. Returns the loss's gradient by the raw output of a thread's slot.
    DEVICE float finish_outputs() const {
        const auto get_sum = [&](uint32_t neuron) { return Wide(bit_cast<Sum>(Real(get_neuron_row(neuron)[threadIdx.x]))); };
        const uint32_t first_outputs = a.layers[0].outputs;
        Wide skipped = 0;
        if (a.readout.skip != SKIP_NONE) skipped = get_sum(first_outputs - 1);
        if (a.readout.skip == SKIP_DIFFERENCE) skipped = get_sum(first_outputs - 2) - skipped;
        const double positional = a.readout.get_positional(get_sum(a.neurons - 1), skipped);
        return a.readout.finish(a.batch, a.batch.slot_positions[blockIdx.x * GROUP + threadIdx.x], positional);
    }

    // The gradient of one activation of layer `layer_index`, through every later layer that reads it.
    DEVICE Reals compute_activation_gradient(uint32_t layer_index, uint32_t activation) const {
        Reals d_activations = {};
        for (uint32_t l = layer_index + 1; l < a.layer_count; l++) {
            const Layer& later = a.layers[l];
#pragma unroll 1
            for (uint32_t r = 0; r < later.input_range_count; r++) {
                const InputRange range = later.input_ranges[r];
                const uint32_t offset = activation - range.first_activation;
                if (offset >= range.count) continue;
                const float* weights = later.weights + get_weight_index(later, 0) + range.first_input + offset;
                Reals d_inputs = {};
                add_products(d_inputs, weights, later.stride, get_neuron_row(later.first_neuron), later.outputs);
#pragma unroll
                for (int i = 0; i < 4; i++) d_activations.at[i] += d_inputs.at[i] * later.input_factor;
            }
        }
        return d_activations;
    }

    DEVICE void store_gradient(const Layer& layer, uint32_t neuron, const Reals& d_outputs) const {
        store(get_neuron_row(layer.first_neuron + neuron) + get_first_slot(), d_outputs);
        if (layer.first_neuron == 0) store(a.d_first_outputs + get_first_layer_index(neuron), convert<float>(d_outputs));
    }

    DEVICE void run_backward(uint32_t layer_index, const float* output_gradients) const {
        const Layer layer = a.layers[layer_index];
        const bool is_gated = !INTEGER && layer.is_gated;
        const auto load_outputs = [&](uint32_t neuron) {
            return bit_cast<Sums>(load<4>(get_neuron_row(layer.first_neuron + neuron) + get_first_slot()));
        };
        for (uint32_t neuron = get_first_neuron(); neuron < layer.get_neuron_count(); neuron += NEURON_STRIDE) {
            const Sums outputs = load_outputs(neuron), multipliers = is_gated ? load_outputs(layer.activated + neuron) : Sums{};
            Reals d_outputs = {}, d_multipliers = {};
#pragma unroll 1
            for (uint32_t b = 0; b < layer.branch_count && neuron < layer.activated; b++) {
                const Reals d_activations =
                    compute_activation_gradient(layer_index, layer.first_activation + b * layer.activated + neuron);
                const Branch branch = a.layers[layer_index].branches[b];
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const Activated<Real> activated = activate(branch, layer.argument_factor, outputs.at[i], multipliers.at[i]);
                    const Real d_activation = d_activations.at[i] * layer.argument_derivative;
                    d_outputs.at[i] += d_activation * activated.derivative;
                    d_multipliers.at[i] = d_activation * activated.multiplier_derivative;
                }
            }
            float derivative = layer_index + 1 == a.layer_count ? a.readout.sum_derivative : 0;
            if (layer_index == 0 && neuron + 2 == layer.outputs) derivative += a.readout.skip_derivatives[0];
            if (layer_index == 0 && neuron + 1 == layer.outputs) derivative += a.readout.skip_derivatives[1];
#pragma unroll
            for (int i = 0; i < 4; i++) d_outputs.at[i] += output_gradients[get_first_slot() + i] * derivative;
            store_gradient(layer, neuron, d_outputs);
            if (is_gated) store_gradient(layer, layer.activated + neuron, d_multipliers);
        }
    }

    // Here a thread has one input of 4 neurons, and sums over the slots. The bias is the weight of
    // one more input of the first range, which is always 1.
    DEVICE void add_weight_gradients(const Layer& layer, InputRange range, bool is_first_range) const {
        // The compiler cannot infer the address space of loaded pointers, and would wait for each atomic.
        __builtin_assume(__isGlobal(layer.d_weights));
        __builtin_assume(__isGlobal(layer.d_bias));
        const uint32_t columns = range.count + is_first_range;
        for (uint32_t task = threadIdx.x; task < divide_up(layer.outputs, 4) * columns; task += THREADS) {
            const uint32_t first = task / columns * 4, input = task % columns;
            Reals sums = {};
#pragma unroll 4
            for (uint32_t slot = 0; slot < GROUP; slot += 4) {
                Reals inputs = {{1, 1, 1, 1}};
                if (input < range.count) inputs = load<4>(get_activation_row(range.first_activation + input) + slot);
                if (layer.input_shift > 0 && input < range.count) {
#pragma unroll
                    for (int i = 0; i < 4; i++) inputs.at[i] = shift_right(inputs.at[i], layer.input_shift, layer.input_factor);
                }
#pragma unroll
                for (uint32_t n = 0; n < 4; n++) {
                    const Reals d_outputs = load<4>(get_neuron_row(layer.first_neuron + min(first + n, layer.outputs - 1)) + slot);
#pragma unroll
                    for (int i = 0; i < 4; i++) sums.at[n] += inputs.at[i] * d_outputs.at[i];
                }
            }
#pragma unroll
            for (uint32_t n = 0; n < 4; n++) {
                if (first + n >= layer.outputs) continue;
                const uint32_t bias = stack * layer.bias_stride + first + n;
                const float sum = float(sums.at[n]);
                const size_t weight = get_weight_index(layer, first + n) + range.first_input + input;
                if (input < range.count) atomicAdd(layer.d_weights + weight, sum * layer.weight_scale);
                else atomicAdd(layer.d_bias + bias, sum * layer.bias_scale + get_nan_if_diverged(layer.bias[bias]));
            }
        }
    }
};

// Grid: groups. Shared memory, without `scratch`: the rows.
template <class Sum, class Real>
DEVICE void run_head(const Head& a) {
    __shared__ float output_gradients[GROUP];
    const uint32_t stack = a.batch.group_stacks[blockIdx.x];
    if (stack == NONE) return;
    const size_t block_values = size_t(a.neurons + a.activations) * HEAD_PITCH;
    Real* rows = a.scratch ? static_cast<Real*>(a.scratch) + blockIdx.x * block_values : get_dynamic_shared_memory<Real>();
    const HeadPass<Sum, Real> pass = {a, stack, rows};
    for (uint32_t l = 0; l < a.layer_count; l++) {
        pass.run_forward(l);
        __syncthreads();
    }
    if (threadIdx.x < GROUP) output_gradients[threadIdx.x] = pass.finish_outputs();
    if (!a.readout.trains) return;
    __syncthreads();
    for (uint32_t l = a.layer_count; l-- > 0;) {
        pass.run_backward(l, output_gradients);
        __syncthreads();
    }
    for (uint32_t l = 0; l < a.layer_count; l++) {
        const Layer layer = a.layers[l];
#pragma unroll 1
        for (uint32_t r = 0; r < layer.input_range_count; r++) pass.add_weight_gradients(layer, a.layers[l].input_ranges[r], r == 0);
    }
}
KERNEL(head_integer, Head, THREADS, 2) { run_head<int32_t, float>(a); }
KERNEL(head_float_tail, Head, THREADS, 2) { run_head<float, float>(a); }
KERNEL(head_float, Head, THREADS, 1) { run_head<double, double>(a); }
