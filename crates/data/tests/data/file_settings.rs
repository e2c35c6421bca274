//! What the loader does for each file: filters, file indices, and counts of positions.

use std::collections::HashSet;
use std::path::Path;

use nnue_data::{DataPosition, Dataset, Entry, Filters, Loader, PositionCounts, StreamOptions};
use nnue_ranks::Ranks;

use crate::support::{encode, generate_numbered_games, load_first_batch, unfiltered_options};

type IndexedBatch = Vec<(Entry, u32)>;

/// Opens `arguments`, which name three files whose scores start at 0, 1000 and 2000.
fn open_files(directory: &Path, arguments: &[&str]) -> Dataset {
    for (first, name) in [(0, "a.binpack"), (1000, "b.bin"), (2000, "c.vf")] {
        std::fs::write(directory.join(name), encode(name, &generate_numbered_games(first..first + 100, 60)).0).unwrap();
    }
    Dataset::open(arguments.iter().map(|argument| directory.join(argument))).unwrap()
}

fn start_loader(
    ranks: &Ranks,
    dataset: &Dataset,
    start_at: Option<&DataPosition>,
    counts: PositionCounts,
) -> Loader<IndexedBatch> {
    let mut options = unfiltered_options(5000);
    // This drops half of the entries.
    options.filters.random_fen_skipping = 7;
    let stream = StreamOptions { start_at, is_single_pass: false, position_counts: Some(counts) };
    let build = |entries: &[Entry], file_indices: &[u32], batch: &mut IndexedBatch| {
        assert_eq!(entries.len(), file_indices.len());
        *batch = entries.iter().copied().zip(file_indices.iter().copied()).collect();
    };
    Loader::start_stream(ranks, dataset, &options, stream, build).unwrap()
}

#[test]
fn each_file_has_its_own_filters_and_path_settings_apply_last() {
    let directory = tempfile::tempdir().unwrap();
    let dataset = open_files(directory.path(), &["a.binpack", "b.bin", "c.vf:min-ply=30:filtered=no"]);
    let own_filters = Some(Filters { min_ply: 20, ..Filters::NONE });
    let dataset = dataset.with_file_filters(vec![None, own_filters.clone(), own_filters]);
    let get_min_plies = |entries: &[Entry]| {
        [0, 1, 2]
            .map(|file| entries.iter().filter(|entry| entry.score / 1000 == file).map(|entry| entry.ply).min().unwrap())
    };
    let mut options = unfiltered_options(20_000);
    options.filters.min_ply = 10;
    assert_eq!(get_min_plies(&load_first_batch(&dataset, &options).unwrap()), [10, 20, 30]);
    assert_eq!(get_min_plies(&load_first_batch(&dataset.without_file_filters(), &options).unwrap()), [10; 3]);
    let mut entries = Vec::new();
    let collect = |kept: &[Entry], _| {
        entries.extend_from_slice(kept);
        Ok::<_, nnue_data::Error>(())
    };
    dataset.read_all(None, 0, collect).unwrap();
    assert_eq!(get_min_plies(&entries), [0, 20, 30]);

    let invalid = open_files(directory.path(), &["a.binpack:decided-accept=2"]);
    let message = load_first_batch(&invalid, &options).unwrap_err().to_string();
    assert!(message.starts_with("the decided-accept of ") && message.contains("a.binpack is 2"), "{message}");
}

#[test]
fn file_indices_and_position_counts_survive_resuming_and_sharding() {
    let directory = tempfile::tempdir().unwrap();
    let dataset = open_files(directory.path(), &["a.binpack", "b.bin", "c.vf", "b.bin"]);
    let mut loader = start_loader(&Ranks::single_process(), &dataset, None, PositionCounts::default());
    let steps: Vec<_> = (0..8)
        .map(|_| (loader.next_batch().unwrap().clone(), loader.position(), loader.get_position_counts().unwrap()))
        .collect();

    let (mut file_counts, mut positions) = ([0u64; 4], HashSet::new());
    for &(entry, file) in steps.iter().flat_map(|(batch, ..)| batch) {
        assert_eq!(entry.score / 1000, [0, 1, 2, 1][file as usize]);
        file_counts[file as usize] += 1;
        positions.insert(entry.position.with_clocks(0, 1));
    }
    assert!(file_counts.iter().all(|count| count.abs_diff(10_000) < 1000), "{file_counts:?}");
    let counts = &steps[7].2;
    assert_eq!(counts.kept, 40_000);
    assert!(counts.decoded.abs_diff(80_000) < 1000, "{counts:?}");
    assert!(counts.unique.estimate().abs_diff(positions.len() as u64) < 50, "{counts:?}, {}", positions.len());

    for world_size in [1, 3] {
        Ranks::on_threads(world_size, |ranks| {
            let mut resumed = start_loader(&ranks, &dataset, Some(&steps[2].1), steps[2].2.clone());
            for (batch, _, expected_counts) in &steps[3..] {
                assert!(resumed.next_batch().unwrap()[..] == batch[ranks.get_local_shard(batch.len())]);
                let mut counts = resumed.get_position_counts().unwrap();
                counts.unique.merge_across_ranks(&ranks).unwrap();
                assert_eq!(counts, *expected_counts);
            }
        });
    }
}

#[test]
fn count_by_key_counts_every_entry() {
    let directory = tempfile::tempdir().unwrap();
    let dataset = open_files(directory.path(), &["a.binpack", "b.bin", "c.vf:min-ply=30"]);
    let mut expected = vec![0; 33];
    dataset.entries().for_each(|entry| expected[entry.unwrap().position.piece_count() as usize] += 1);
    assert_eq!(dataset.count_by_key(33, |position| position.piece_count() as usize).unwrap(), expected);
}
