//! Reading and writing a net of Stockfish 16's size, or the file that `NNUE_BENCH_NET` names.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::io;

use criterion::{Criterion, criterion_group, criterion_main};
use nnue_format::{Encoding, Network, Preset, WeightsMut};

/// One weight in seven takes two bytes, as in the official net, and in no learnable order.
fn generate_typical_net() -> Network {
    let mut net = Network::zeroed(Preset::Sfnnv6.architecture()).unwrap();
    let WeightsMut::I16(weights) = net.tables_mut()[0].weights_mut() else { unreachable!() };
    let mut state = 1u64;
    weights.fill_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 40) % 150) as i16 - 75
    });
    net
}

fn bench_files(criterion: &mut Criterion) {
    let path = std::env::var_os("NNUE_BENCH_NET");
    let net = path.as_ref().map_or_else(generate_typical_net, |path| Network::load(path).unwrap());
    let mut group = criterion.benchmark_group("files");
    group.sample_size(10);
    if let Some(path) = path {
        group.bench_function("load", |b| b.iter(|| Network::load(&path).unwrap()));
    }
    for encoding in [Encoding::Raw, Encoding::Leb128] {
        let bytes = net.to_bytes(encoding).unwrap();
        group.bench_function(format!("read {encoding}"), |b| {
            b.iter(|| Network::from_bytes(&bytes).unwrap());
        });
    }
    group.bench_function("write LEB128", |b| {
        b.iter(|| net.write(io::sink(), Encoding::Leb128).unwrap());
    });
}

criterion_group!(benches, bench_files);
criterion_main!(benches);
