//! `data dedup`, `data split`, `data interleave`, `--limit`, and the duplicates and kings of `data stats`.

use std::collections::HashSet;
use std::path::Path;

use nnue_data::{Dataset, Entry, NO_SCORE};
use nnue_features::Color;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::training::{SAMPLE, create_command};
use crate::support::{get_stderr, get_stdout};

fn run_json(directory: &TempDir, line: &str) -> Value {
    serde_json::from_str(&get_stdout(&mut create_command(directory.path(), &format!("data {line} --json")))).unwrap()
}

fn read_entries(path: impl AsRef<Path>) -> Vec<Entry> {
    Dataset::open([path]).unwrap().entries().map(Result::unwrap).collect()
}

/// A directory with `a.binpack`, the start of the sample, and its entries.
fn create_input(entry_count: usize) -> (TempDir, Vec<Entry>) {
    let directory = tempfile::tempdir().unwrap();
    let line = format!("data convert --limit {entry_count}");
    get_stdout(create_command(directory.path(), &line).args([SAMPLE, "a.binpack"]));
    let entries = read_entries(directory.path().join("a.binpack"));
    assert!(entries == read_entries(SAMPLE)[..entry_count]);
    (directory, entries)
}

fn split_games(entries: &[Entry]) -> Vec<&[Entry]> {
    entries.chunk_by(|a, b| a.ply + 1 == b.ply).collect()
}

#[test]
fn dedup_keeps_the_first_of_each_position_in_data_of_ten_times_its_memory() {
    let (directory, entries) = create_input(330_000);
    let mut seen = HashSet::new();
    let expected: Vec<_> =
        entries.iter().copied().filter(|entry| seen.insert(entry.position.with_clocks(0, 1))).collect();
    let duplicate_count = 2 * entries.len() - expected.len();

    let report = run_json(&directory, "dedup a.binpack a.binpack b.binpack --memory 1");
    assert_eq!([&report["duplicates"], &report["outputs"][0]["positions"]], [duplicate_count, expected.len()]);
    assert!(read_entries(directory.path().join("b.binpack")) == expected);

    run_json(&directory, "dedup a.binpack c.binpack --mark");
    let marked = read_entries(directory.path().join("c.binpack"));
    assert!(marked.len() == entries.len() && marked.iter().filter(|entry| entry.score != NO_SCORE).eq(&expected));
    assert_eq!(directory.path().read_dir().unwrap().count(), 3);

    let estimate = run_json(&directory, "stats a.binpack a.binpack --duplicates")["duplicates"].as_u64().unwrap();
    assert!(estimate.abs_diff(duplicate_count as u64) < 1000, "{estimate} for {duplicate_count}");
}

#[test]
fn a_small_memory_limit_changes_neither_filters_nor_sampling() {
    let (directory, _) = create_input(100_000);
    run_json(&directory, "convert a.binpack a.bf");
    let [small, large] = ["1", "4096"].map(|memory| {
        let line = format!("dedup a.binpack:0.7 a.bf:0.5 {memory}.bin --default-filters --random-fen-skipping 1");
        let report = run_json(&directory, &format!("{line} --memory {memory}"));
        (report["filters"].clone(), read_entries(directory.path().join(format!("{memory}.bin"))))
    });
    assert!(small == large && small.1.len() > 1000);
}

#[test]
fn split_puts_all_copies_of_a_game_in_one_file() {
    let (directory, entries) = create_input(50_000);
    let report = run_json(&directory, "split a.binpack a.binpack b.binpack --held-out c.binpack --fraction 0.25");
    let [training, held_out] = ["b.binpack", "c.binpack"].map(|name| read_entries(directory.path().join(name)));
    let held_out_games: HashSet<_> = split_games(&held_out).into_iter().collect();
    let games = split_games(&entries).repeat(2);
    let (expected_held_out, expected_training): (Vec<&[Entry]>, Vec<_>) =
        games.iter().partition(|&game| held_out_games.contains(game));
    assert!(held_out == expected_held_out.concat() && training == expected_training.concat());
    assert_eq!([&report["games"], &report["held_out_games"]], [games.len(), expected_held_out.len()]);
    assert!((expected_held_out.len() as f64 / games.len() as f64 - 0.25).abs() < 0.06);

    for (flags, code, expected) in [
        ("--held-out d.bin --fraction 1", 2, "--fraction is 1"),
        ("--held-out e.bin", 2, "two different files"),
        ("--held-out a.binpack --overwrite", 1, "also an input"),
        ("--held-out d.bin --fraction 1e-9", 1, "d.bin was not written"),
    ] {
        let line = format!("data split a.binpack e.bin {flags}");
        let message = get_stderr(&mut create_command(directory.path(), &line), code);
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 3);
}

#[test]
fn interleave_follows_shares_up_to_the_limit() {
    let (directory, entries) = create_input(60_000);
    let report = run_json(&directory, "interleave a.binpack:share=0.2 a.binpack:results=no c.binpack --limit 40000");
    assert_eq!(
        report,
        json!({"outputs": [{"path": "c.binpack", "format": "binpack", "positions": 40_000, "losses": {}}]})
    );
    let output = read_entries(directory.path().join("c.binpack"));
    let first_input: Vec<_> = output[..39_000].iter().copied().filter(Entry::has_result).collect();
    assert!((first_input.len() as f64 / 39_000.0 - 0.2).abs() < 0.05, "{}", first_input.len());
    let games = split_games(&entries);
    assert!(split_games(&first_input).iter().rev().skip(1).all(|game| games.contains(game)));
}

#[test]
fn the_limit_counts_only_written_positions() {
    let (directory, _) = create_input(1000);
    run_json(&directory, "dedup a.binpack a.binpack b.binpack --mark");
    for command in ["convert", "shuffle"] {
        let report = run_json(&directory, &format!("{command} b.binpack b.binpack c.bf --limit 1200 --overwrite"));
        assert_eq!(report["outputs"][0]["positions"], 1200);
        assert_eq!(read_entries(directory.path().join("c.bf")).len(), 1200);
    }
}

#[test]
fn stats_counts_both_kings_by_square_and_by_bucket() {
    let (directory, entries) = create_input(5000);
    let map: Vec<_> = (0..32).map(|index| if index < 4 { index } else { 4 }).collect();
    let (mut squares, mut buckets) = ([0; 64], [0; 5]);
    for (entry, color) in entries.iter().flat_map(|entry| Color::ALL.map(|color| (entry, color))) {
        let king = entry.position.king(color).relative_to(color);
        let file = (king.file() as usize).min(king.file().flip() as usize);
        squares[king as usize] += 1;
        buckets[map[4 * king.rank() as usize + file]] += 1;
    }
    let stats = run_json(&directory, &format!("stats a.binpack --king-buckets {}", json!(map)));
    assert_eq!([&stats["king_squares"], &stats["king_buckets"]], [&json!(squares[..]), &json!(buckets)]);
    let message = get_stderr(&mut create_command(directory.path(), "data stats a.binpack --king-buckets 0,1"), 2);
    assert!(message.contains("expected 32 or 64 buckets, found 2"), "{message}");
}
