//! The peak bandwidth and compute rates of all cores, which bound the time of a step from below.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use memmap2::MmapMut;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

type CacheLine = [f32; 16];

/// Well beyond the last-level cache.
const MEMORY_BYTES: usize = 1 << 30;
const TASK_BYTES: usize = 4 << 20;
/// Beyond the first-level cache, and within the second.
const CACHE_BYTES: usize = 256 << 10;
const ITERATIONS: usize = 1 << 16;

fn allocate_huge_pages(bytes: usize) -> MmapMut {
    let mut map = MmapMut::map_anon(bytes).unwrap();
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    map.fill(0);
    map
}

/// Reads four interleaved streams, which is faster than one.
fn read(bytes: &[u8]) {
    let lines: &[CacheLine] = bytemuck::cast_slice(bytes);
    let quarter = lines.len() / 4;
    dispatch!(Level::new(), simd => {
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for index in 0..quarter {
            for (stream, sum) in sums.iter_mut().enumerate() {
                *sum += f32x16::load_array_ref(simd, &lines[stream * quarter + index]);
            }
        }
        black_box(sums);
    });
}

fn rewrite(bytes: &mut [u8]) {
    let lines: &mut [CacheLine] = bytemuck::cast_slice_mut(bytes);
    let quarter = lines.len() / 4;
    dispatch!(Level::new(), simd => for index in 0..quarter {
        for stream in 0..4 {
            let line = &mut lines[stream * quarter + index];
            *line = (f32x16::load_array_ref(simd, line) + 1.0).to_array();
        }
    });
}

/// Rows of two lines, as the step's tiles have.
fn gather(rows: &[[CacheLine; 2]], indices: &[[u32; 2]]) {
    dispatch!(Level::new(), simd => {
        let mut sums = [[f32x16::splat(simd, 0.0); 2]; 2];
        for indices in indices {
            for (sums, &index) in sums.iter_mut().zip(indices) {
                for (sum, line) in sums.iter_mut().zip(&rows[index as usize]) {
                    *sum += f32x16::load_array_ref(simd, line);
                }
            }
        }
        black_box(sums);
    });
}

/// Twelve chains of the CPU's own vectors hide the latency, and fit its registers.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut chains = black_box([factor; 12]);
    for _ in 0..ITERATIONS {
        for chain in &mut chains {
            *chain = chain.mul_add(factor, factor);
        }
    }
    black_box(chains);
    ITERATIONS * chains.len() * S::f32s::LEN
}

fn machine(criterion: &mut Criterion) {
    let threads = rayon::current_num_threads();
    let mut group = criterion.benchmark_group("machine");
    group.sample_size(10);

    let mut memory = allocate_huge_pages(MEMORY_BYTES);
    group.throughput(Throughput::Elements(MEMORY_BYTES as u64));
    group.bench_function("bytes-read", |bencher| {
        bencher.iter(|| memory.par_chunks(TASK_BYTES).for_each(read));
    });
    group.bench_function("bytes-rewritten", |bencher| {
        bencher.iter(|| memory.par_chunks_mut(TASK_BYTES).for_each(rewrite));
    });

    let rows: &[[CacheLine; 2]] = bytemuck::cast_slice(&memory[..CACHE_BYTES]);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let indices: Vec<[u32; 2]> =
        (0..ITERATIONS / 4).map(|_| [(); 2].map(|()| random.random_range(0..rows.len() as u32))).collect();
    let passes = 256;
    let bytes = threads * passes * indices.len() * 2 * size_of::<[CacheLine; 2]>();
    group.throughput(Throughput::Elements(bytes as u64));
    group.bench_function("cached-bytes-gathered", |bencher| {
        bencher.iter(|| rayon::broadcast(|_| (0..passes).for_each(|_| gather(rows, &indices))));
    });

    let pass = || dispatch!(Level::new(), simd => multiply_add(simd));
    group.throughput(Throughput::Elements((threads * passes * pass()) as u64));
    group.bench_function("multiply-adds", |bencher| {
        bencher.iter(|| rayon::broadcast(|_| (0..passes).map(|_| pass()).sum::<usize>()));
    });
}

criterion_group!(benches, machine);
criterion_main!(benches);
