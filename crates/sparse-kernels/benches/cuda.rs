//! The sparse linear layer on GPU 0, on seeded inputs. The name ends in the batch size.
#![allow(missing_docs, reason = "criterion's macros make public items")]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use criterion::{Bencher, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use nnue_sparse_kernels::cuda::*;
use support::linear::Case;

/// Times work that is only queued, as a training loop would queue it.
fn time_queued(bencher: &mut Bencher<'_>, gpu: &Gpu, mut queue: impl FnMut()) {
    bencher.iter_custom(|iterations| {
        let start = Instant::now();
        (0..iterations).for_each(|_| queue());
        gpu.synchronize().unwrap();
        start.elapsed()
    });
}

fn sparse_linear(criterion: &mut Criterion, gpu: &Gpu) {
    let (inputs, outputs, batch) = (40960, 264, 8192);
    let case = Case::new(inputs, outputs, batch, 48, 16);
    let layer = CudaLinear::new(gpu, inputs, outputs);
    let [white, black] = case.perspectives.each_ref().map(|side| layer.upload(side.input()).unwrap());
    let [weight, bias] = [&case.weight, &case.bias].map(|values| DeviceFloats::new(gpu, values).unwrap());
    let [mut stm_output, mut nstm_output, mut d_weight, mut d_bias] =
        [batch, batch, inputs, 1].map(|rows| DeviceFloats::zeros(gpu, rows * outputs).unwrap());
    let mut group = criterion.benchmark_group("sparse-linear");
    group.throughput(Throughput::Elements(batch as u64));
    group.bench_function(BenchmarkId::new("forward-and-backward", batch), |bencher| {
        time_queued(bencher, gpu, || {
            layer.forward(&weight, &bias, [(&white, &mut stm_output), (&black, &mut nstm_output)]).unwrap();
            layer.backward([(&white, &stm_output), (&black, &nstm_output)], &mut d_weight, &mut d_bias).unwrap();
        });
    });
}

fn all(criterion: &mut Criterion) {
    let gpu = Gpu::open(0).unwrap_or_else(|error| panic!("{error}"));
    println!("{gpu}");
    sparse_linear(criterion, &gpu);
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(3));
    targets = all
}
criterion_main!(benches);
