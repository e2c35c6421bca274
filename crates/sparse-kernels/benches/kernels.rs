//! The training step and the sparse linear layer on seeded inputs, with one thread per core.
#![allow(missing_docs, reason = "criterion's macros make public items")]

#[path = "../tests/support/mod.rs"]
mod support;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use nnue_sparse_kernels::*;
use support::linear::Case;
use support::{create_banded_table, create_i8_table};

const BATCH: usize = 16384;

fn step(criterion: &mut Criterion) {
    let pieces = || create_banded_table(32, 704);
    let sfnnv5 = support::create_squared_topology(vec![pieces()], 1024);
    let shapes = [
        ("small", support::create_squared_topology(vec![pieces()], 128)),
        ("sfnnv5", sfnnv5.clone()),
        ("sfnnv5-float", Topology { precision: Precision::FLOAT, ..sfnnv5 }),
        (
            "768x512",
            support::create_engine_topology(vec![create_i8_table(768)], 512, Pooling::Square { shift: 0 }, &[]),
        ),
        ("sfnnv9", support::create_squared_topology(vec![pieces()], 3072)),
        (
            "sfnnv16",
            support::create_concat_topology(vec![create_i8_table(59808), create_i8_table(4560), pieces()], 1024),
        ),
    ];
    let mut group = criterion.benchmark_group("step");
    group.throughput(Throughput::Elements(BATCH as u64)).sample_size(10);
    for (name, topology) in shapes {
        // Created on first use, so that a filtered run skips the others.
        let mut prepared = None;
        let (optimizer, mut progress) = (Optimizer::default(), Progress::default());
        group.bench_function(name, |bencher| {
            let (backend, batch) = prepared.get_or_insert_with(|| {
                let mut backend = Cpu::new(topology.clone(), 0).unwrap();
                support::load_weights(&mut backend, &optimizer, &support::create_weights(&topology, 1));
                (backend, support::create_batch(&topology, BATCH, 38, 2))
            });
            bencher.iter(|| {
                let update = optimizer.advance(&mut progress, 1e-4);
                backend.train(batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update }).unwrap();
            });
        });
    }
}

fn sparse_linear(criterion: &mut Criterion) {
    let (inputs, outputs, batch) = (40960, 264, 8192);
    let Case { weight, bias, perspectives: [white, black] } = Case::new(inputs, outputs, batch, 48, 16);
    let layer = SparseLinear::new(inputs, outputs);
    let [mut stm_output, mut nstm_output] = [(); 2].map(|()| vec![0.0; batch * outputs]);
    let (mut d_weight, mut d_bias) = (weight.clone(), bias.clone());
    let mut group = criterion.benchmark_group("sparse-linear");
    group.throughput(Throughput::Elements(batch as u64)).sample_size(10);
    group.bench_function("forward-and-backward", |bencher| {
        bencher.iter(|| {
            layer
                .forward(&weight, &bias, [(white.input(), &mut stm_output), (black.input(), &mut nstm_output)])
                .unwrap();
            layer
                .backward([(white.input(), &stm_output), (black.input(), &nstm_output)], &mut d_weight, &mut d_bias)
                .unwrap();
        });
    });
}

criterion_group!(benches, step, sparse_linear);
criterion_main!(benches);
