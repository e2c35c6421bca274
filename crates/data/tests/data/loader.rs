use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use nnue_data::{DataPosition, Dataset, Entry, Error, Filters, Loader, LoaderOptions, NO_SCORE, Split};
use tempfile::TempDir;

use crate::support::{
    copy_entries, create_dataset, encode_binpack, generate_numbered_games, load_first_batch, unfiltered_options,
};

fn write_files(contents: &[&[u8]]) -> (TempDir, Vec<PathBuf>) {
    let directory = tempfile::tempdir().unwrap();
    let write = |(index, bytes)| {
        let path = directory.path().join(format!("{index}.binpack"));
        fs::write(&path, bytes).unwrap();
        path
    };
    let paths = contents.iter().enumerate().map(write).collect();
    (directory, paths)
}

fn collect_game_ids(batch: &[Entry]) -> HashSet<i16> {
    batch.iter().map(|entry| entry.score).collect()
}

#[test]
fn batches_depend_on_neither_threads_nor_interruptions() {
    // More than a round, so that rounds end inside chunks and files wrap at different times.
    let [first, second] = [0..500, 500..600].map(|games| encode_binpack(&generate_numbered_games(games, 120)));
    let (_directory, paths) = write_files(&[&first.repeat(22), &second.repeat(9)]);
    let dataset = Dataset::open(&paths).unwrap();
    let start = |threads: usize, seed, position: Option<&DataPosition>| {
        let options =
            LoaderOptions { batch_size: 30_000, seed, threads: threads.try_into().unwrap(), ..Default::default() };
        Loader::start(&dataset, &options, position, copy_entries).unwrap()
    };
    let (mut uninterrupted, mut saved) = (start(1, 1, None), None);
    for threads in [3, 1, 2, 5, 2, 4, 1, 3] {
        let mut resumed = start(threads, 1, saved.as_ref());
        assert!(resumed.next_batch().unwrap() == uninterrupted.next_batch().unwrap());
        let text = serde_json::to_string(&resumed.position()).unwrap();
        assert!(text.len() < 1000);
        saved = serde_json::from_str(&text).unwrap();
    }
    assert!(uninterrupted.filter_counts().seen() > 3_000_000);
    assert!(start(1, 1, None).next_batch().unwrap() != start(1, 2, None).next_batch().unwrap());

    let other =
        Loader::start(&Dataset::open(&paths[..1]).unwrap(), &unfiltered_options(1), saved.as_ref(), copy_entries);
    assert!(matches!(other, Err(Error::DatasetMismatch { .. })));
}

#[test]
fn a_small_file_is_fully_reshuffled_in_each_pass() {
    let entries = generate_numbered_games(0..1000, 40);
    let mut loader =
        Loader::start(&create_dataset(&entries), &unfiltered_options(entries.len()), None, copy_entries).unwrap();
    let mut passes = [(); 2].map(|()| loader.next_batch().unwrap().clone());
    assert!(passes[0] != passes[1]);
    for pass in &mut passes {
        assert!(collect_game_ids(&pass[..1000]).len() > 550);
        pass.sort_by_key(|entry| (entry.score, entry.ply));
        assert!(*pass == entries);
    }
}

#[test]
fn rounds_that_end_inside_chunks_lose_and_repeat_nothing() {
    let entries = generate_numbered_games(0..2000, 40);
    let copies = 24;
    let dataset = Dataset::from_bytes("test", encode_binpack(&entries).repeat(copies)).unwrap();
    let mut loader = Loader::start(&dataset, &unfiltered_options(1 << 16), None, copy_entries).unwrap();
    loader.next_batch().unwrap();
    let mut seen = vec![0; 2000 * 40];
    // Two whole shuffle buffers are a run of consecutive games, whose counts differ by at most one.
    let first_buffer = loader.filter_counts().kept();
    while loader.filter_counts().kept() == first_buffer {
        loader.next_batch().unwrap();
    }
    let both = load_first_batch(&dataset, &unfiltered_options(loader.filter_counts().kept() as usize)).unwrap();
    both.iter().for_each(|entry| seen[40 * entry.score as usize + usize::from(entry.ply)] += 1);
    seen.retain(|&count| count > 0);
    assert_eq!(seen.len(), entries.len());
    assert!(seen.is_sorted_by(|earlier, later| earlier >= later) && seen[0] - seen[seen.len() - 1] <= 1);
}

#[test]
fn files_are_mixed_proportionally_from_the_first_batch() {
    let [large, small] = [0..500, -500..0].map(|games| encode_binpack(&generate_numbered_games(games, 60)));
    let (_directory, paths) = write_files(&[&large.repeat(100), &small.repeat(10)]);
    let mut loader =
        Loader::start(&Dataset::open(paths).unwrap(), &unfiltered_options(16384), None, copy_entries).unwrap();
    for _ in 0..5 {
        let from_small = loader.next_batch().unwrap().iter().filter(|entry| entry.score < 0).count();
        assert!((from_small as f64 / 16384.0 - 1.0 / 11.0).abs() <= 0.015, "{from_small}");
    }
}

#[test]
fn a_split_keeps_games_whole_across_chains_chunks_and_passes() {
    let mut entries = generate_numbered_games(0..1000, 40);
    entries.retain(|entry| entry.ply % 10 != 9);
    let chunks: Vec<u8> = entries.chunks(250).flat_map(encode_binpack).collect();
    let dataset = Dataset::from_bytes("test", chunks).unwrap();
    let batch = |split, seed| {
        load_first_batch(&dataset, &LoaderOptions { split, seed, ..unfiltered_options(200_000) }).unwrap()
    };
    let training = collect_game_ids(&batch(Split::Training(0.2), 1));
    let validation = batch(Split::Validation(0.2), 2);
    assert!(validation == batch(Split::Validation(0.2), 2));
    let validation = collect_game_ids(&validation);
    assert!(training.is_disjoint(&validation));
    assert!((120..240).contains(&validation.len()), "{}", validation.len());
    assert!(training.len() + validation.len() >= 995);
}

#[test]
fn invalid_files_are_rejected_on_open() {
    let valid = encode_binpack(&generate_numbered_games(0..500, 60));
    let long = valid.repeat(30);
    let last_chunk = 29 * valid.len();
    let with_garbage = [&long[..], b"\n"].concat();
    let (directory, paths) = write_files(&[b"", b"<html>", &valid[..1000], &long[..long.len() - 1], &with_garbage]);
    let message = |path: &PathBuf| Dataset::open([path]).err().unwrap().to_string();
    for (path, expected) in paths.iter().zip([
        "0.binpack, offset 0: the file is empty",
        "1.binpack, offset 0: expected a chunk starting with \"BINP\", found \"<html>\"",
        "2.binpack, offset 0: the chunk needs",
        &format!("3.binpack, offset {last_chunk}: the chunk needs"),
        &format!("4.binpack, offset {}: expected a chunk", long.len()),
    ]) {
        assert!(message(path).contains(expected), "{}", message(path));
    }
    assert!(message(&directory.path().join("missing.binpack")).contains("missing.binpack"));
    assert!(matches!(Dataset::open([tempfile::tempdir().unwrap().path()]), Err(Error::Io { .. })));
    assert!(matches!(Dataset::open(&paths[..0]), Err(Error::NoFiles)));
}

#[test]
fn a_tiny_read_only_file_fills_batches() {
    let (_directory, paths) = write_files(&[&encode_binpack(&generate_numbered_games(0..1, 3))]);
    let mut permissions = fs::metadata(&paths[0]).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&paths[0], permissions).unwrap();
    assert_eq!(load_first_batch(&Dataset::open(paths).unwrap(), &unfiltered_options(16384)).unwrap().len(), 16384);
}

#[test]
fn data_that_yields_nothing_is_an_error() {
    let game = generate_numbered_games(0..1, 40);
    let message = |dataset, options| load_first_batch(&dataset, &options).unwrap_err().to_string();
    let filters = Filters { early_fen_skipping: 100, ..Filters::NONE };
    assert!(
        message(create_dataset(&game), LoaderOptions { filters, ..unfiltered_options(1) }).contains("early 100.0%")
    );
    let unscored = [Entry { score: NO_SCORE, ..game[0] }];
    assert!(message(create_dataset(&unscored), unfiltered_options(1)).contains("no score 100.0%"));
    let split = Split::Validation(0.1);
    assert!(
        message(create_dataset(&game), LoaderOptions { split, ..unfiltered_options(1) })
            .contains("no games for validation")
    );
    let empty = Dataset::from_bytes("hollow", b"BINP\0\0\0\0").unwrap();
    assert!(message(empty, unfiltered_options(1)).contains("hollow has no games"));
}

#[test]
fn a_panicking_builder_stops_the_loader() {
    let build = |_: &[Entry], _: &mut ()| panic!("on purpose");
    let mut loader =
        Loader::start(&create_dataset(&generate_numbered_games(0..9, 9)), &unfiltered_options(1), None, build).unwrap();
    assert!(matches!(loader.next_batch(), Err(Error::Stopped)));
}

#[test]
fn an_ordered_pass_has_the_entries_of_a_single_pass_in_whole_games() {
    // More than a round, with a limit inside the second.
    let [first, second] = [0..500, 500..600].map(|games| encode_binpack(&generate_numbered_games(games, 120)));
    let (_directory, paths) = write_files(&[&first.repeat(22), &second.repeat(9)]);
    let dataset = Dataset::open(&paths).unwrap();
    let count_by_game = |counts: &mut [u32], entries: &[Entry]| {
        entries.iter().for_each(|entry| counts[entry.score as usize] += 1);
    };
    let options = unfiltered_options(100_000);
    let ranks = nnue_ranks::Ranks::single_process();
    let mut loader = Loader::start_single_pass(&ranks, &dataset, &options, None, copy_entries).unwrap();
    loader.next_batch().unwrap();
    let (start_at, mut expected, mut actual) = (loader.position(), [0; 600], [0; 600]);
    (0..11).for_each(|_| count_by_game(&mut expected, loader.next_batch().unwrap()));

    let mut round_count = 0;
    let result = dataset.read_single_pass(&options, Some(&start_at), 1_100_000, |slices| {
        round_count += 1;
        for slice in slices {
            assert!(slice.entries.iter().all(|entry| slice.file_index == usize::from(entry.score >= 500)));
            let games: Vec<_> = slice.split_between_games(1000).flat_map(|chunk| chunk.iter_games()).collect();
            assert!(games.iter().copied().eq(slice.iter_games()));
            games.iter().for_each(|game| count_by_game(&mut actual, game));
        }
        Ok::<_, Error>(())
    });
    assert!(result.unwrap().kept() >= 1_200_000 && round_count > 1);
    assert_eq!(actual, expected);
}
