//! The kernels, their arguments and their constants, field for field as in `kernels/`, which
//! documents them. The build fails if a name, an offset, a size or a value differs.
//!
//! A pointer to bytes stands for one whose element type depends on the precision.

use super::mirror::{Field, FieldLayout, Kernel, Pointer, constants, enums, kernels, structs};

constants! {
    THREADS: usize = 256;
    MAX_THREADS: usize = 1024;
    WARP: usize = 32;
    SLICE_COLUMNS: usize = 64;
    SLICE_LANES: usize = 8;
    GROUP: usize = 64;
    NONE: u32 = u32::MAX;
    MAX_STACKS: usize = 256;
    SIDE_SHIFT: u32 = 8;
    CLOCK_SHIFT: u32 = 16;
    QUAD: usize = 4;
    ROW_ALIGNMENT: usize = 128;
    I8_ROW: u32 = 1 << 31;
    I8_COLUMNS: usize = 128;
    SORT_KEYS: usize = 8192;
    LENGTH_KEYS: usize = 32;
    DIRECT_SLOTS: usize = 32;
    MMA_SIZE: usize = 16;
    NEURONS: usize = 32;
    HEAD_PITCH: usize = 68;
    EXACT_TERMS: usize = 16;
    MAX_BRANCHES: usize = 4;
    MAX_INPUT_RANGES: usize = 2;
    MAX_REGIONS: usize = 16;
    NORM_VECTORS: usize = 8;
    VECTORS_PER_SUM: usize = 32;
    MAX_PENDING_STEPS: usize = 64;
    APPLY_GRADIENT: u32 = 1;
    AVERAGE_AND_CLIP: u32 = 2;
    QUANTIZE: u32 = 4;
    CLEAR_GRADIENT: u32 = 8;
}

enums! {
    BlockKind {
        Pieces = BLOCK_PIECES,
        Pairs = BLOCK_PAIRS,
        Clock = BLOCK_CLOCK,
    }
    ActivationKind {
        Clamp = ACTIVATION_CLAMP,
        Square = ACTIVATION_SQUARE,
        Product = ACTIVATION_PRODUCT,
    }
    ActivationFunction {
        Relu = FUNCTION_RELU,
        Square = FUNCTION_SQUARE,
        SquaredRelu = FUNCTION_SQUARED_RELU,
        HardSwish = FUNCTION_HARD_SWISH,
        GatedHardSwish = FUNCTION_GATED_HARD_SWISH,
    }
    Skip {
        None = SKIP_NONE,
        Neuron = SKIP_NEURON,
        Difference = SKIP_DIFFERENCE,
    }
    Element {
        I8 = ELEMENT_I8,
        TableI8 = ELEMENT_TABLE_I8,
        I16 = ELEMENT_I16,
        F32 = ELEMENT_F32,
    }
}

structs! {
    Sample {
        result: f32,
        weight: f32,
        psqt_bucket: u32,
    }
    Batch {
        indices: Pointer<u32>,
        starts: Pointer<u32>,
        ends: Pointer<u32>,
        samples: Pointer<Sample>,
        slot_positions: Pointer<u32>,
        group_stacks: Pointer<u32>,
        positions: u32,
        slots: u32,
    }

    PenaltyFactors {
        per_input: f32,
        per_block: f32,
    }
    Loss {
        offset: f32,
        scaling: f32,
        exponent: f32,
        asymmetry: f32,
        score_per_output: f32,
        mean: f32,
        penalties: PenaltyFactors,
    }
    Blend {
        decay: f32,
        gain: f32,
    }
    Rule {
        schedule_free: u32,
        averages: u32,
        variance: Blend,
        momentum: Blend,
        correction: f32,
        epsilon: f32,
        learning_rate: f32,
        gain: f32,
        other_gain: f32,
        average_fraction: f32,
    }
    StepParameters {
        loss: Loss,
        rule: Rule,
        norm_loss: f32,
        max_norm: f32,
        mean_variance: f32,
        normalizes_decay: u32,
    }
    Totals {
        loss_sum: f64,
        squared_norm: f64,
        frozen_squared_norm: f64,
        variance_sum: f64,
        gradient_scale: f32,
        decay_divisor: f32,
    }
    PastStep {
        rule: Rule,
        decay_divisor: f32,
        uses_other_momentum: u32,
    }
    StepHistory {
        steps: Pointer<PastStep>,
        step_count: Pointer<u32>,
    }

    LossVariant {
        offset: f32,
        scaling: f32,
        weight: f32,
    }
    TargetParameters {
        remap_threshold: f32,
        mate_score: f32,
        remap_base: f32,
        remap_scale: f32,
        remap_decay: f32,
        weight_factor: f32,
        weight_exponent: f32,
    }
    PackedLabel {
        score: f32,
        result: f32,
        lambda: f32,
        state: u32,
    }
    PieceCounter {
        squares: u64,
        codes: u32,
        max_count: u32,
    }
    Classifier {
        counters: Pointer<PieceCounter>,
        values: Pointer<u32>,
        counter_count: u32,
    }
    FeatureBlock {
        orientations: Pointer<u32>,
        first_rows: Pointer<u32>,
        rows: Pointer<u32>,
        partners: Pointer<u64>,
        paths: Pointer<u64>,
        state_offsets: Classifier,
        kind: BlockKind,
        max_clock: u32,
    }
    Unpack {
        positions: Pointer<u64>,
        labels: Pointer<PackedLabel>,
        starts: Pointer<u32>,
        blocks: Pointer<FeatureBlock>,
        target_parameters: Pointer<TargetParameters>,
        loss_variants: Pointer<LossVariant>,
        parameters: Pointer<StepParameters>,
        total_weight: Pointer<f64>,
        stack_counts: Pointer<u32>,
        stack_ranks: Pointer<u32>,
        indices: Pointer<u32>,
        ends: Pointer<u32>,
        samples: Pointer<Sample>,
        slot_positions: Pointer<u32>,
        group_stacks: Pointer<u32>,
        stacks: Classifier,
        psqt_buckets: Classifier,
        block_count: u32,
        king_code: u32,
        position_count: u32,
        slot_count: u32,
        stack_count: u32,
        sets_mean: u32,
    }

    PackedList {
        list: u32,
        first_quad: u32,
        end_quad: u32,
        i8_count: u32,
    }
    TileQuads {
        first: u32,
        count: u32,
    }
    Entry {
        row: u32,
        list: u32,
    }
    Cursors {
        tile_quads: u32,
        unsorted_entries: u32,
        sorted_entries: u32,
    }
    ClearWords {
        words: Pointer<u32>,
        count: u32,
    }
    SortLists {
        batch: Batch,
        row_addresses: Pointer<u32>,
        quads: Pointer<[u32; QUAD]>,
        unsorted: Pointer<PackedList>,
        keys: Pointer<u32>,
        key_counts: Pointer<u32>,
        sorted: Pointer<PackedList>,
        used_rows: Pointer<u8>,
        bias_row: u32,
        zero_address: u32,
        first_bucket_row: u32,
        bucketed_rows: u32,
        rows_per_bucket: u32,
        partitions: u32,
    }
    SortEntries {
        batch: Batch,
        lists: Pointer<PackedList>,
        cursors: Pointer<Cursors>,
        tiles: Pointer<TileQuads>,
        quad_lists: Pointer<[u16; QUAD]>,
        quad_rows: Pointer<u32>,
        row_counts: Pointer<u32>,
        unsorted: Pointer<Entry>,
        sorted: Pointer<Entry>,
        rows: u32,
        tile_lists: u32,
        chunk_tiles: u32,
        chunks: u32,
        hash_slots: u32,
        min_run: u32,
    }

    TransformerForward {
        lists: Pointer<PackedList>,
        quads: Pointer<[u32; QUAD]>,
        weights: Pointer<u8>,
        clamped: Pointer<u8>,
        list_count: u32,
        block_lists: u32,
        width: u32,
        max: u32,
        wraps: u32,
    }
    TransformerBackward {
        lists: Pointer<PackedList>,
        tiles: Pointer<TileQuads>,
        quad_lists: Pointer<[u16; QUAD]>,
        quad_rows: Pointer<u32>,
        cursors: Pointer<Cursors>,
        rare_entries: Pointer<Entry>,
        d_sums: Pointer<u8>,
        gradient: Pointer<f32>,
        list_count: u32,
        tile_lists: u32,
        width: u32,
    }
    Psqt {
        batch: Batch,
        weights: Pointer<f32>,
        d_weights: Pointer<f32>,
        outputs: Pointer<f64>,
        output_gradients: Pointer<f32>,
        stride: u32,
        rounds: u32,
        scale: f32,
    }

    TransformerActivation {
        clamped: Pointer<u8>,
        d_sums: Pointer<u8>,
        parameters: Pointer<StepParameters>,
        totals: Pointer<Totals>,
        width: u32,
        outputs: u32,
        kind: ActivationKind,
        shift: u32,
        factor: f32,
        floors: u32,
        max: u32,
        table_scale: f32,
        penalty_gain: f32,
    }
    Scale {
        multiplier: f32,
        divisor: f32,
        numerator: i32,
        denominator: i32,
    }
    Readout {
        parameters: Pointer<StepParameters>,
        totals: Pointer<Totals>,
        psqt: Pointer<f64>,
        outputs: Pointer<[f64; 2]>,
        output_gradients: Pointer<f32>,
        products: Scale,
        output: Scale,
        skip_gain: Scale,
        skip_output: Scale,
        skip: Skip,
        rounds: u32,
        sum_derivative: f32,
        skip_derivatives: [f32; 2],
        trains: u32,
    }
    DirectOutput {
        batch: Batch,
        activation: TransformerActivation,
        readout: Readout,
        weights: Pointer<u8>,
        bias: Pointer<f32>,
        d_weights: Pointer<f32>,
        d_bias: Pointer<f32>,
        bias_stride: u32,
        weight_scale: f32,
        bias_scale: f32,
    }
    FirstLayer {
        batch: Batch,
        activation: TransformerActivation,
        weights: Pointer<u8>,
        sums: Pointer<u8>,
        d_outputs: Pointer<f32>,
        d_weights: Pointer<f32>,
        outputs: u32,
        block_groups: u32,
        byte: u32,
        float_sums: u32,
        needs_doubles: u32,
        weight_scale: f32,
    }
    Branch {
        function: ActivationFunction,
        right_shift: u32,
        left_shift: u32,
        factor: f32,
        max: f32,
        integer_max: i32,
    }
    InputRange {
        first_activation: u32,
        first_input: u32,
        count: u32,
    }
    Layer {
        weights: Pointer<f32>,
        bias: Pointer<f32>,
        d_weights: Pointer<f32>,
        d_bias: Pointer<f32>,
        stride: u32,
        bias_stride: u32,
        input_ranges: [InputRange; MAX_INPUT_RANGES],
        input_range_count: u32,
        first_neuron: u32,
        outputs: u32,
        first_activation: u32,
        activated: u32,
        is_gated: u32,
        branches: [Branch; MAX_BRANCHES],
        branch_count: u32,
        needs_wide_products: u32,
        input_shift: u32,
        product_shift: u32,
        output_shift: u32,
        input_factor: f32,
        product_factor: f32,
        output_factor: f32,
        argument_factor: f32,
        argument_derivative: f32,
        weight_scale: f32,
        bias_scale: f32,
    }
    Head {
        batch: Batch,
        readout: Readout,
        layers: Pointer<Layer>,
        first_sums: Pointer<u8>,
        d_first_outputs: Pointer<f32>,
        scratch: Pointer<u8>,
        layer_count: u32,
        neurons: u32,
        activations: u32,
        rounds_stack: u32,
    }

    RowLists {
        starts: Pointer<u32>,
        rows: Pointer<u32>,
    }
    BlockRange {
        first_block: u32,
        vectors: u32,
        row_vectors: u32,
    }
    FoldRegion {
        blocks: BlockRange,
        sources: RowLists,
        from: Pointer<f32>,
        to: Pointer<f32>,
    }
    Fold {
        regions: [FoldRegion; MAX_REGIONS],
        region_count: u32,
    }
    GradientNorm {
        gradient: Pointer<f32>,
        used_rows: Pointer<u8>,
        squared_norm: Pointer<f64>,
        vectors: u64,
        flagged_vectors: u32,
        row_vectors: u32,
    }
    FinishTotals {
        totals: Pointer<Totals>,
        parameters: Pointer<StepParameters>,
        history: StepHistory,
        report: Pointer<f64>,
        variance_fraction: f64,
        epsilon: f64,
        uses_other_momentum: u32,
    }
    NormLoss {
        weights: Pointer<f32>,
        parameters: Pointer<StepParameters>,
        row_vectors: u32,
        epsilon: f32,
        learning_rate_multiplier: f32,
    }
    Quantizer {
        target: Pointer<u8>,
        element: Element,
        rounds: u32,
        scale: f32,
        min: f32,
        max: f32,
    }
    Addends {
        offset: u64,
        lists: RowLists,
    }
    UpdateRegion {
        blocks: BlockRange,
        stages: u32,
        offset: u64,
        factors: Addends,
        groups: Addends,
        used_rows: Pointer<u8>,
        pending_steps: Pointer<u8>,
        quantizer: Quantizer,
        learning_rate_multiplier: f32,
        weight_decay: f32,
        anchor_strength: f32,
        min: f32,
        max: f32,
        clips_sum: u32,
    }
    Update {
        weights: Pointer<f32>,
        variance: Pointer<f32>,
        momentum: Pointer<f32>,
        other_momentum: Pointer<f32>,
        averaged: Pointer<f32>,
        anchor: Pointer<f32>,
        gradient: Pointer<f32>,
        totals: Pointer<Totals>,
        parameters: Pointer<StepParameters>,
        history: StepHistory,
        regions: [UpdateRegion; MAX_REGIONS],
        region_count: u32,
    }
    PendingSteps {
        pending_steps: Pointer<u8>,
        used_rows: Pointer<u8>,
        row_count: u32,
    }

    Linear {
        indices: Pointer<i32>,
        values: Pointer<f32>,
        weight: Pointer<f32>,
        bias: Pointer<f32>,
        output: Pointer<f32>,
        vectors: u32,
        width: u32,
        outputs: u32,
    }
}

kernels! {
    COMPUTE_FEATURES = compute_features(Unpack);
    COMPUTE_SAMPLES = compute_samples(Unpack);
    ASSIGN_SLOTS = assign_slots(Unpack);
    CLEAR_WORDS = clear_words(ClearWords);
    PACK_LISTS = pack_lists(SortLists);
    ORDER_LISTS = order_lists(SortLists);
    SORT_TILES = sort_tiles(SortEntries);
    SCAN_ROW_OFFSETS = scan_row_offsets(SortEntries);
    SCATTER_ENTRIES = scatter_entries(SortEntries);
    TRANSFORMER_FORWARD_64 = transformer_forward_64(TransformerForward);
    TRANSFORMER_FORWARD_128 = transformer_forward_128(TransformerForward);
    TRANSFORMER_FORWARD_FLOAT = transformer_forward_float(TransformerForward);
    SUM_TILE_RUNS_INTEGER = sum_tile_runs_integer(TransformerBackward);
    SUM_TILE_RUNS_FLOAT = sum_tile_runs_float(TransformerBackward);
    SUM_RARE_RUNS_INTEGER = sum_rare_runs_integer(TransformerBackward);
    SUM_RARE_RUNS_FLOAT = sum_rare_runs_float(TransformerBackward);
    PSQT_FORWARD_INTEGER = psqt_forward_integer(Psqt);
    PSQT_FORWARD_FLOAT = psqt_forward_float(Psqt);
    PSQT_BACKWARD = psqt_backward(Psqt);
    DIRECT_OUTPUT = direct_output(DirectOutput);
    FIRST_FORWARD_INTEGER = first_forward_integer(FirstLayer);
    FIRST_FORWARD_FLOAT = first_forward_float(FirstLayer);
    FIRST_WEIGHT_GRADIENT_INTEGER = first_weight_gradient_integer(FirstLayer);
    FIRST_WEIGHT_GRADIENT_FLOAT = first_weight_gradient_float(FirstLayer);
    FIRST_INPUT_GRADIENT_INTEGER = first_input_gradient_integer(FirstLayer);
    FIRST_INPUT_GRADIENT_FLOAT = first_input_gradient_float(FirstLayer);
    HEAD_INTEGER = head_integer(Head);
    HEAD_FLOAT_TAIL = head_float_tail(Head);
    HEAD_FLOAT = head_float(Head);
    FOLD_GRADIENT = fold_gradient(Fold);
    COMPUTE_GRADIENT_NORM = compute_gradient_norm(GradientNorm);
    FINISH_TOTALS = finish_totals(FinishTotals);
    APPLY_NORM_LOSS = apply_norm_loss(NormLoss);
    UPDATE = update(Update);
    REPLAY_UPDATES = replay_updates(Update);
    COUNT_PENDING_STEPS = count_pending_steps(PendingSteps);
    LINEAR_FORWARD_1 = linear_forward_1(Linear);
    LINEAR_FORWARD_4 = linear_forward_4(Linear);
    LINEAR_BACKWARD_1 = linear_backward_1(Linear);
    LINEAR_BACKWARD_4 = linear_backward_4(Linear);
    LINEAR_BIAS_GRADIENT = linear_bias_gradient(Linear);
}

/// Floats in the 16 bytes that a thread moves at once.
pub(crate) const VECTOR: usize = 4;
