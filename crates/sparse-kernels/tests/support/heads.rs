//! Heads in the shapes of open engines, and the checks of a backend on them.

use nnue_sparse_kernels::ActivationFunction::{GatedHardSwish, HardSwish, Relu, Square, SquaredRelu};
use nnue_sparse_kernels::*;

use super::agreement::{BackendFactory, gradients_agree_for, gradients_agree_on, outputs_agree_on};
use super::{create_banded_table, create_batch, create_concat_topology, create_engine_topology, create_limits};

const fn create_branch(function: ActivationFunction, shift: i32, max: f32) -> Branch {
    Branch { function, shift, max }
}

fn create_dense(outputs: usize, weight_scale: f32, bias_scale: f32) -> Dense {
    Dense { outputs, weight_scale, bias_scale, limits: create_limits(0.98, weight_scale), bias_limits: None }
}

/// `shifts` are those of the inputs, the products and the outputs.
fn create_integer_layer(dense: Dense, shifts: [u32; 3], activation: &[Branch]) -> Hidden {
    let [inputs, products, outputs] = shifts;
    Hidden {
        dense,
        arithmetic: Arithmetic::Integer(Shifts { inputs, products, outputs }),
        activation: activation.into(),
    }
}

/// An integer head on pairwise products, whose outputs have the scale 2^24.
fn create_integer_topology(width: usize, hidden: [Hidden; 2], output_inputs: OutputInputs) -> Topology {
    let mut topology =
        create_engine_topology(vec![create_banded_table(3, 48)], width, Pooling::Product { shift: 9 }, &[]);
    topology.output_scale = 16777216.0;
    let output = create_dense(1, 64.0, topology.output_scale);
    topology.stack = Stack { hidden: hidden.into(), output, output_inputs, output_divisor: 1.0, ..topology.stack };
    topology
}

/// A float head with the given outputs and branches.
fn create_float_topology(width: usize, layers: [(usize, &[Branch]); 2], output_inputs: OutputInputs) -> Topology {
    let (tables, pooling) = (vec![create_banded_table(3, 48)], Pooling::Product { shift: 9 });
    let mut topology =
        create_engine_topology(tables, width, pooling, &layers.map(|(outputs, _)| (outputs, 1.0, false)));
    for (hidden, (_, activation)) in topology.stack.hidden.iter_mut().zip(layers) {
        hidden.activation = activation.into();
    }
    topology.stack.output_inputs = output_inputs;
    topology
}

/// Heads that between them have every activation function, shift and skip connection. `first` and `second` are the
/// neurons of the hidden layers, unless the output layer needs equally many activations of both.
pub fn create_head_topologies(width: usize, first: usize, second: usize) -> Vec<(&'static str, Topology)> {
    const ONE: f32 = 262144.0;
    let first_dense = |bias_scale| create_dense(first, 129.00589, bias_scale);
    let second_layer = |outputs, shifts| {
        create_integer_layer(create_dense(outputs, 64.0, ONE), shifts, &[create_branch(Relu, 0, ONE)])
    };
    let dual = |bias_scale, shifts, relu_shift, square_shift, max| {
        let activation = [create_branch(Relu, relu_shift, max), create_branch(Square, square_shift, max)];
        create_integer_layer(first_dense(bias_scale), shifts, &activation)
    };
    let output_shift = [dual(16384.0, [0, 0, 8], -6, 0, 4096.0), second_layer(second, [0; 3])];
    let product_shift = [dual(16384.0, [0; 3], -4, 10, ONE), second_layer(second, [0, 6, 0])];
    let input_shift = [dual(4096.0, [0, 2, 0], -6, 6, ONE), second_layer(2 * first, [6, 0, 0])];
    let unbounded = [
        create_integer_layer(first_dense(8192.0), [0, 1, 1], &[create_branch(Relu, 0, f32::INFINITY)]),
        create_integer_layer(create_dense(second, 64.0, 131072.0), [0, 1, 2], &[create_branch(SquaredRelu, 12, ONE)]),
    ];
    let float_dual = [create_branch(Relu, 0, 1.0), create_branch(Square, 0, 1.0)];
    let [screlu, swish, gated] = [(SquaredRelu, 1.0), (HardSwish, f32::INFINITY), (GatedHardSwish, f32::INFINITY)]
        .map(|(function, max)| [create_branch(function, 0, max)]);
    let mut gated = create_float_topology(width, [(first, &swish), (2 * first, &gated)], OutputInputs::Sum);
    // Puts outputs on both sides of both corners of the hard-swish.
    gated.stack.hidden[0].dense.bias_scale /= 8.0;
    vec![
        ("output shift", create_integer_topology(width, output_shift, OutputInputs::Last)),
        ("product shift", create_integer_topology(width, product_shift, OutputInputs::Last)),
        ("input shift and sum", create_integer_topology(width, input_shift, OutputInputs::Sum)),
        ("unbounded ReLU", create_integer_topology(width, unbounded, OutputInputs::Last)),
        (
            "reversed",
            create_float_topology(width, [(first, &float_dual), (second, &screlu)], OutputInputs::AllHiddenReversed),
        ),
        ("gated", gated),
    ]
}

/// Nets whose first layer's sums are not exact in floats.
fn create_wide_sum_topologies() -> Vec<(&'static str, Topology)> {
    let (_, mut unshifted) = create_head_topologies(64, 16, 32).swap_remove(0);
    unshifted.transformer.pooling = Pooling::Square { shift: 0 };
    let first = &mut unshifted.stack.hidden[0];
    first.dense = create_dense(16, 1024.0, 67108864.0);
    first.dense.limits = create_limits(127.0, 1.0);
    first.arithmetic = Arithmetic::Integer(Shifts { inputs: 0, products: 0, outputs: 20 });

    let (_, mut unbounded) = create_head_topologies(64, 16, 32).swap_remove(1);
    unbounded.transformer.pooling = Pooling::Square { shift: 10 };
    // At this scale, some accumulators wrap.
    (unbounded.transformer.scale, unbounded.transformer.max) = (12000.0, i16::MAX as u16);
    let first = &mut unbounded.stack.hidden[0];
    first.arithmetic = Arithmetic::Integer(Shifts { inputs: 0, products: 9, outputs: 0 });

    let mut direct = create_engine_topology(vec![create_banded_table(3, 48)], 70, Pooling::Square { shift: 0 }, &[]);
    direct.transformer.max = i16::MAX as u16;
    vec![("unshifted squares", unshifted), ("unbounded squares", unbounded), ("unbounded squares, direct", direct)]
}

pub fn heads_agree(create_backend: BackendFactory<'_>) {
    for (name, topology) in create_head_topologies(72, 19, 21).into_iter().chain(create_wide_sum_topologies()) {
        for precision in [Precision::QUANTISED, Precision::FLOAT] {
            let topology = Topology { precision, ..topology.clone() };
            outputs_agree_on(create_backend, name, &topology);
            gradients_agree_on(create_backend, name, &topology, 131);
        }
    }
}

/// Two of three stacks are empty, the first and the last among them, and one needs several tasks.
pub fn many_stacks_agree(create_backend: BackendFactory<'_>) {
    let mut topology = create_concat_topology(vec![create_banded_table(2, 40)], 32);
    topology.stack.buckets = 192;
    let (source, mut batch) = (create_batch(&topology, 400, 24, 3), Batch::default());
    for (position, &label) in source.labels().iter().enumerate() {
        let stack = if position < 200 { 1 + position % 64 * 3 } else { 100 } as u8;
        batch.push(source.active(2 * position), source.active(2 * position + 1), Label { stack, ..label });
    }
    outputs_agree_on(create_backend, "192 stacks", &topology);
    gradients_agree_for(create_backend, "192 stacks", &topology, batch);
}
