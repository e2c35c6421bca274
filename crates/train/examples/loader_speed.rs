//! Times the loader with SFNNv20's features on one worker thread, and prints millions of positions a second.
//!
//! ```sh
//! cargo build --release -p nnue-train --example loader_speed
//! taskset -c 0 target/release/examples/loader_speed games.binpack filtered
//! ```
//!
//! The mode is `filtered` for Stockfish's filters, `unfiltered`, `packed` for the unfiltered batches of a GPU that
//! computes the features, or `decode` for the binpack reader alone. With all threads on one core,
//! the result is per CPU second.

use std::error::Error;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use nnue_data::binpack::Reader;
use nnue_data::{Dataset, Entry, Filters, Loader, LoaderOptions, StreamOptions};
use nnue_features::{Factors, FeatureSpec};
use nnue_format::Preset;
use nnue_model::Model;
use nnue_ranks::Ranks;
use nnue_sparse_kernels::Batch;

/// The time before timing starts, in which the loader allocates its buffers, and the time that is measured.
const MIN_DURATIONS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let positions_per_second = match &arguments[..] {
        [path, mode] if mode == "decode" => measure_reader(path)?,
        [path, mode] if mode == "unfiltered" => measure_loader(path, Filters::NONE, false)?,
        [path, mode] if mode == "packed" => measure_loader(path, Filters::NONE, true)?,
        [path, mode] if mode == "filtered" => measure_loader(path, Filters::SFNNV17, false)?,
        _ => return Err("usage: loader_speed FILE filtered|unfiltered|packed|decode".into()),
    };
    println!("{:.3}", positions_per_second / 1e6);
    Ok(())
}

fn measure_reader(path: &str) -> Result<f64, Box<dyn Error>> {
    let (start, mut count) = (Instant::now(), 0u64);
    for entry in Reader::open(path)? {
        black_box(entry?);
        count += 1;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn measure_loader(path: &str, filters: Filters, is_packed: bool) -> Result<f64, Box<dyn Error>> {
    let architecture = "sfnnv20".parse::<Preset>()?.architecture();
    let features = FeatureSpec::new(&architecture.blocks, Factors::Off);
    let model = Model::new(architecture, features, Default::default())?;
    let tables = model.build_feature_tables().filter(|_| is_packed);
    let build = move |entries: &[Entry], _: &[u32], batch: &mut Batch| {
        let mut batcher = model.batcher();
        batch.reset(tables.clone());
        for entry in entries {
            batcher.push(batch, &entry.position, entry.score.into(), entry.result.points());
        }
    };
    let options = LoaderOptions { filters, threads: NonZeroUsize::MIN, ..LoaderOptions::default() };
    // nnue-pytorch's loader always counts distinct positions.
    let stream = StreamOptions { position_counts: Some(Default::default()), ..StreamOptions::default() };
    let mut loader = Loader::start_stream(&Ranks::single_process(), &Dataset::open([path])?, &options, stream, build)?;

    let mut positions_per_second = 0.0;
    for min_duration in MIN_DURATIONS {
        let (start, mut count) = (Instant::now(), 0);
        // Stopping where a round begins, as the new counts show, leaves equal work prefetched at both ends.
        loop {
            let earlier_counts = loader.filter_counts();
            count += loader.next_batch()?.len();
            if start.elapsed() >= min_duration && loader.filter_counts() != earlier_counts {
                break;
            }
        }
        positions_per_second = count as f64 / start.elapsed().as_secs_f64();
    }
    Ok(positions_per_second)
}
