// Turns packed positions into a `Batch`: the lists, the samples and the slots. The tables are those
// of `src/packed/`, whose interpreter is the reference.
#include "common.cuh"
#include "step_parameters.cuh"
#include "target.cuh"

constexpr uint32_t CODES = 16;
constexpr uint32_t MAX_STACKS = 256;
constexpr uint32_t CLOCK_SHIFT = 16, SIDE_SHIFT = 8;

struct PackedLabel {
    float score;
    float result;
    float lambda;
    uint32_t state;  // The loss variant, then the side to move from SIDE_SHIFT and the clock from CLOCK_SHIFT.
};

// A position from one perspective. Plane `i` has bit `i` of each square's code.
struct Board {
    Vector<uint64_t, 4> planes;
    uint64_t occupied;

    DEVICE Board(const uint64_t* position, uint32_t color) : planes(load<4>(position)) {
        occupied = planes.at[0] | planes.at[1] | planes.at[2];
        if (color) planes.at[3] = ~planes.at[3];
    }

    DEVICE uint32_t get_code(uint32_t square) const {
        uint32_t code = 0;
#pragma unroll
        for (int bit = 0; bit < 4; bit++) code |= (uint32_t(planes.at[bit] >> square) & 1) << bit;
        return code;
    }

    // The pieces whose code's bit is set in `codes`.
    DEVICE uint64_t select(uint32_t codes) const {
        uint64_t selected = 0;
        for (; codes != 0; codes &= codes - 1) {
            const uint32_t code = __ffs(codes) - 1;
            uint64_t matching = occupied;
#pragma unroll
            for (int bit = 0; bit < 4; bit++) matching &= code >> bit & 1 ? planes.at[bit] : ~planes.at[bit];
            selected |= matching;
        }
        return selected;
    }
};

// `squares` must not be empty.
DEVICE uint32_t get_first_square(uint64_t squares) { return __ffsll(squares) - 1; }

// Moves the bit of each square to `square ^ orientation`.
DEVICE uint64_t orient_squares(uint64_t squares, uint32_t orientation) {
#pragma unroll
    for (uint32_t bit = 0; bit < 6; bit++) {
        // The squares whose index lacks `bit`.
        const uint64_t distance = 1u << bit, lower = ~uint64_t(0) / ((uint64_t(1) << distance) + 1);
        if (orientation >> bit & 1) squares = (squares & lower) << distance | (squares >> distance & lower);
    }
    return squares;
}

struct PieceCounter {
    uint64_t squares;
    uint32_t codes;
    uint32_t max_count;
};

struct Classifier {
    const PieceCounter* counters;
    const uint32_t* values;
    uint32_t counter_count;

    DEVICE uint32_t classify(const Board& board) const {
        uint32_t index = 0;
        for (uint32_t i = 0; i < counter_count; i++) {
            const PieceCounter counter = counters[i];
            const uint32_t count = __popcll(board.select(counter.codes) & counter.squares);
            index = index * (counter.max_count + 1) + min(count, counter.max_count);
        }
        return values[index];
    }
};

enum BlockKind : uint32_t { BLOCK_PIECES, BLOCK_PAIRS, BLOCK_CLOCK };

// A pointer that the block's kind does not use is null.
struct FeatureBlock {
    const uint32_t* orientations;  // [colors][king squares]
    const uint32_t* first_rows;    // Likewise, for pieces.
    const uint32_t* rows;          // By code, by two placements or by the clock; NONE for no row.
    const uint64_t* partners;      // [placements], each of which is 64 * code + square.
    const uint64_t* paths;         // [squares][squares]
    Classifier state_offsets;
    BlockKind kind;
    uint32_t max_clock;
};

struct Unpack {
    const uint64_t* positions;  // [positions][4]: the type's planes, then the color's.
    const PackedLabel* labels;
    const uint32_t* starts;     // [lists]. The host has reserved an upper bound of each list's length.
    const FeatureBlock* blocks;
    const TargetParameters* target_parameters;
    const LossVariant* loss_variants;  // [256]
    StepParameters* parameters;
    double* total_weight;       // Zero at first.
    uint32_t* stack_counts;     // [MAX_STACKS]; zeros at first.
    uint32_t* stack_ranks;      // [positions]: MAX_STACKS * the index among those of its stack + the stack.
    uint32_t* indices;
    uint32_t* ends;
    Sample* samples;
    uint32_t* slot_positions;
    uint32_t* group_stacks;
    Classifier stacks;
    Classifier psqt_buckets;
    uint32_t block_count;
    uint32_t king_code;
    uint32_t position_count;
    uint32_t slot_count;
    uint32_t stack_count;
    uint32_t sets_mean;  // Whether `total_weight` is that of the whole step, so that the loss's `mean` follows from it.
};

DEVICE uint32_t* write_piece_rows(const FeatureBlock& block, const Board& board, uint32_t king, uint32_t* output) {
    const uint32_t first_row = block.first_rows[king] + block.state_offsets.classify(board);
    const uint32_t orientation = block.orientations[king];
    for (uint64_t squares = board.occupied; squares != 0; squares &= squares - 1) {
        const uint32_t square = get_first_square(squares), offset = __ldg(block.rows + board.get_code(square));
        if (offset != NONE) *output++ = first_row + offset + (square ^ orientation);
    }
    return output;
}

DEVICE uint32_t* write_pair_rows(const FeatureBlock& block, const Board& board, uint32_t king, uint32_t* output) {
    const uint32_t orientation = block.orientations[king];
    const uint64_t occupied = orient_squares(board.occupied, orientation);
    for (uint64_t firsts = occupied; firsts != 0; firsts &= firsts - 1) {
        const uint32_t first = get_first_square(firsts), placement = 64 * board.get_code(first ^ orientation) + first;
        for (uint64_t seconds = __ldg(block.partners + placement) & occupied; seconds != 0; seconds &= seconds - 1) {
            const uint32_t second = get_first_square(seconds);
            // The paths stay in the L1 cache, and the rows do not.
            if (__ldg(block.paths + 64 * first + second) & occupied) continue;
            const uint32_t row = __ldg(block.rows + (placement * CODES + board.get_code(second ^ orientation)) * 64 + second);
            if (row != NONE) *output++ = row;
        }
    }
    return output;
}

// Grid: lists / THREADS.
KERNEL(compute_features, Unpack, THREADS) {
    const uint32_t list = get_grid_thread();
    if (list >= 2 * a.position_count) return;
    const uint32_t state = a.labels[list / 2].state, color = (state >> SIDE_SHIFT ^ list) & 1;
    const Board board(a.positions + 4 * size_t(list / 2), color);
    const uint64_t kings = board.select(1u << a.king_code);
    const uint32_t king = 64 * color + (kings != 0 ? get_first_square(kings) : 0);
    uint32_t* output = a.indices + a.starts[list];
    for (uint32_t i = 0; i < a.block_count; i++) {
        const FeatureBlock block = a.blocks[i];
        if (block.kind == BLOCK_PIECES) {
            output = write_piece_rows(block, board, king, output);
        } else if (block.kind == BLOCK_PAIRS) {
            output = write_pair_rows(block, board, king, output);
        } else {
            const uint32_t row = block.rows[min(state >> CLOCK_SHIFT, block.max_clock)];
            if (row != NONE) *output++ = row;
        }
    }
    a.ends[list] = output - a.indices;
}

// Grid: positions / THREADS. A warp adds to the total weight, and to the count of each of its stacks, once.
KERNEL(compute_samples, Unpack, THREADS) {
    const uint32_t position = get_grid_thread();
    const bool exists = position < a.position_count;
    uint32_t stack = NONE;
    Sample sample = {};
    if (exists) {
        const PackedLabel label = load<1>(a.labels + position).at[0];
        const Board board(a.positions + 4 * size_t(position), label.state >> SIDE_SHIFT & 1);
        stack = a.stacks.classify(board);
        sample = a.target_parameters->compute_target(a.loss_variants[label.state & 255], label.score, label.result, label.lambda);
        sample.psqt_bucket = a.psqt_buckets.classify(board);
        a.samples[position] = sample;
    }
    const float warp_weight = sum_lanes<WARP>(sample.weight);
    if (get_lane() == 0) atomicAdd(a.total_weight, double(warp_weight));

    const uint32_t peers = __match_any_sync(ALL_LANES, stack), leader = __ffs(peers) - 1;
    uint32_t rank = 0;
    if (exists && get_lane() == leader) rank = atomicAdd(a.stack_counts + stack, uint32_t(__popc(peers)));
    rank = __shfl_sync(ALL_LANES, rank, leader) + __popc(peers & ((1u << get_lane()) - 1));
    if (exists) a.stack_ranks[position] = MAX_STACKS * rank + stack;
}

// Grid: slots / THREADS. A thread stores the position with its index, and pads the slot with its index.
KERNEL(assign_slots, Unpack, THREADS) {
    const uint32_t index = get_grid_thread();
    if (index >= a.slot_count) return;
    if (index == 0 && a.sets_mean) a.parameters->loss.mean = 1 / float(*a.total_weight);
    const bool is_position = index < a.position_count;
    const uint32_t stack_rank = is_position ? a.stack_ranks[index] : 0;
    uint32_t first_slot = 0, position_slot = 0, slot_stack = NONE;
    bool is_padding = true;
    for (uint32_t stack = 0; stack < a.stack_count; stack++) {
        const uint32_t count = a.stack_counts[stack], end_slot = first_slot + divide_up(count, GROUP) * GROUP;
        if (stack == stack_rank % MAX_STACKS) position_slot = first_slot + stack_rank / MAX_STACKS;
        if (first_slot <= index && index < end_slot) {
            slot_stack = stack;
            is_padding = index >= first_slot + count;
        }
        first_slot = end_slot;
    }
    if (is_position) a.slot_positions[position_slot] = index;
    if (is_padding) a.slot_positions[index] = NONE;
    if (index % GROUP == 0) a.group_stacks[index / GROUP] = slot_stack;
}
