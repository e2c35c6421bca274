//! Decoding, filtering and features on one thread, with the quick start's sample as data.

use std::hint::black_box;
use std::num::NonZeroUsize;

use criterion::{Criterion, Throughput};
use nnue_data::binpack::Reader;
use nnue_data::{Dataset, Entry, Filters, Format, Loader, LoaderOptions, Writer};
use nnue_features::{FeatureSet, FeatureSpec, Features};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/assets/sample.binpack");
const FEATURES: [(&str, &str); 2] = [("HalfKAv2_hm", "HalfKAv2_hm"), ("sfnnv16", "Full_Threats+PP_3Wide+HalfKAv2_hm")];

fn bench_codecs(criterion: &mut Criterion) {
    let bytes = std::fs::read(SAMPLE).unwrap();
    let read = || Reader::new("sample", &bytes[..]).map(Result::unwrap);
    let entries: Vec<Entry> = read().collect();
    let mut group = criterion.benchmark_group("binpack");
    group.throughput(Throughput::Elements(entries.len() as u64));
    group.bench_function("decode", |bencher| bencher.iter(|| read().map(black_box).count()));
    group.finish();

    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for format in Format::ALL.into_iter().filter(|&format| format != Format::Pgn) {
        let mut group = criterion.benchmark_group(format.name());
        group.throughput(Throughput::Elements(entries.len() as u64));
        let write = |bytes: &mut Vec<u8>| {
            bytes.clear();
            let mut writer = Writer::new(bytes, format, None).unwrap();
            entries.chunks(1 << 14).for_each(|chunk| writer.write(chunk).unwrap());
            writer.finish().unwrap()
        };
        let mut bytes = Vec::new();
        write(&mut bytes);
        group.bench_function("write", |bencher| bencher.iter(|| one_thread.install(|| write(&mut bytes))));
        let dataset = Dataset::from_bytes(&format!("a.{}", format.extensions()[0]), bytes).unwrap();
        let ignore = |_: &[Entry], _| Ok::<_, nnue_data::Error>(());
        group.bench_function("read", |bencher| {
            bencher.iter(|| one_thread.install(|| dataset.read_all(None, 0, ignore).unwrap()))
        });
        if format.has_labels() {
            // Several shuffle buffers, since the loader prefetches one.
            const BATCHES: usize = 256;
            let options = LoaderOptions { filters: Filters::NONE, threads: NonZeroUsize::MIN, ..Default::default() };
            group.throughput(Throughput::Elements((BATCHES * options.batch_size) as u64));
            group.bench_function("load", |bencher| {
                bencher.iter(|| {
                    let mut loader = Loader::start(&dataset, &options, None, |_, (): &mut ()| {}).unwrap();
                    (0..BATCHES).for_each(|_| *loader.next_batch().unwrap());
                })
            });
        }
    }
}

/// Writes both perspectives' rows back to back, as a trainer's batch holds them.
fn create_batch_builder(features: &str) -> impl Fn(&[Entry], &mut Vec<u32>) + use<> {
    let features = Features::from(&features.parse::<FeatureSpec>().unwrap());
    move |entries, batch| {
        let [mut stm, mut nstm] = [(); 2].map(|()| vec![0; features.max_active()]);
        batch.clear();
        for entry in entries {
            let counts = features.write_both(&entry.position, [&mut stm, &mut nstm]);
            batch.extend_from_slice(&stm[..counts[0]]);
            batch.extend_from_slice(&nstm[..counts[1]]);
        }
    }
}

fn bench_batches(criterion: &mut Criterion) {
    // Enough that the batches prepared ahead, between two samples, hardly count.
    const BATCHES: usize = 64;
    let dataset = Dataset::open([SAMPLE]).unwrap();
    let mut group = criterion.benchmark_group("batches");
    for (name, features) in FEATURES {
        for (suffix, filters) in [("", Filters::NONE), (", filtered", Filters::default())] {
            let options = LoaderOptions { filters, threads: NonZeroUsize::MIN, ..Default::default() };
            group.throughput(Throughput::Elements((BATCHES * options.batch_size) as u64));
            let mut loader = None;
            group.bench_function(format!("{name}{suffix}"), |bencher| {
                let loader = loader.get_or_insert_with(|| {
                    Loader::start(&dataset, &options, None, create_batch_builder(features)).unwrap()
                });
                bencher.iter(|| (0..BATCHES).map(|_| loader.next_batch().unwrap().len()).sum::<usize>());
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    bench_codecs(&mut criterion);
    bench_batches(&mut criterion);
    criterion.final_summary();
}
