//! The search for a neuron order, on 10,000 positions at L1 1024.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use nnue_quant::ZeroSamples;
use rand::{RngExt, SeedableRng};

const OUTPUTS: usize = 512;

fn bench_search(criterion: &mut Criterion) {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut samples = ZeroSamples::new(OUTPUTS);
    for _ in 0..20_000 {
        // The probability of a nonzero output ranges from 1/38 to 1/2.
        let sample_output = |output: usize| rng.random_ratio(1, 2 + output as u32 % 37).into();
        samples.push(&std::array::from_fn::<u8, OUTPUTS, _>(sample_output));
    }
    criterion.bench_function("best order", |bencher| bencher.iter(|| samples.best_order(|| {})));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = bench_search
}
criterion_main!(benches);
