//! How `train` treats each file's unit, missing fields and tree samples, and what it reports.

use std::fs;
use std::path::Path;

use nnue_data::{Entry, Outcome, TREE_SAMPLE_PLY};
use tempfile::tempdir;

use crate::support::training::{
    assert_same_weights, create_command, read_metrics, read_sample, train_headerless, write_entries,
};
use crate::support::{get_stderr, get_stdout};

/// The fraction, the pass rate and the rest of the start-up table's row for `name`.
fn parse_row<'a>(log: &'a str, name: &str) -> (f64, f64, &'a str) {
    let row = log.lines().find(|line| line.starts_with("    ") && line.contains(name)).expect(log);
    let [fraction, pass_rate, rest] = Vec::from_iter(row.splitn(3, '%')).try_into().unwrap();
    (fraction.trim().parse().unwrap(), pass_rate.trim().parse().unwrap(), rest)
}

fn write_sample(path: &Path, change: impl Fn(Entry) -> Entry) {
    write_entries(path, &Vec::from_iter(read_sample(0..4000).into_iter().map(change)));
}

#[test]
fn the_report_has_each_files_fraction_unit_pass_rate_and_pass_count() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_sample(&directory.join("a.bin"), |entry| Entry { score: 10, ..entry });
    write_sample(&directory.join("b.bin"), |entry| Entry { score: 10 + 900 * (entry.ply % 2) as i16, ..entry });
    let flags = "a.bin b.bin:6:unit=cp --pawn-value 200 --no-filters --max-score 100 --epoch-size 32000";
    let log = get_stderr(&mut train_headerless(directory, flags), 0);
    let (first, second) = (parse_row(&log, "a.bin"), parse_row(&log, "b.bin"));
    assert!((first.0 - 25.0).abs() < 1.0 && first.1 == 100.0 && first.2.contains("internal units"), "{log}");
    assert!((second.0 - 75.0).abs() < 1.0 && (second.1 - 50.0).abs() < 1.0, "{log}");
    assert!(second.2.contains("centipawns x 2.00"), "{log}");
    let line = log.lines().find_map(|line| line.strip_suffix(" passes")).expect(&log);
    let passes: Vec<f64> = line.rsplit("  ").next().unwrap().split(" to ").map(|n| n.parse().unwrap()).collect();
    assert!((passes[0] - 2.0).abs() < 0.2 && (passes[1] - 12.0).abs() < 0.5, "{log}");
}

#[test]
fn centipawns_are_converted_to_the_units_of_the_net() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    // One search of Stockfish 15.1, as UCI reports it and in its internal units.
    write_sample(&directory.join("cp.bin"), |entry| Entry { score: 22, ..entry });
    write_sample(&directory.join("internal.bin"), |entry| Entry { score: 79, ..entry });
    fs::write(directory.join("r.toml"), "data = ['cp.bin:unit=cp']").unwrap();
    let tiny = "train --arch sfnnv5 --l1 8 --batch-size 64 --epoch-size 640 --max-epochs 1 --no-filters";
    for flags in ["--out a internal.bin", "--out b cp.bin:unit=cp", "--out c --config r.toml"] {
        get_stdout(&mut create_command(directory, &format!("{tiny} {flags}")));
    }
    assert_same_weights(directory, "a/last.nnue", "b/last.nnue");
    assert_same_weights(directory, "a/last.nnue", "c/last.nnue");

    fs::write(directory.join("a.pgn"), "[Result \"1-0\"]\n\n1. e4 {+0.22/9 1s} e5 {-0.22/9 1s} 1-0\n").unwrap();
    let log = get_stderr(&mut create_command(directory, &format!("{tiny} a.pgn")), 0);
    assert!(parse_row(&log, "a.pgn").2.contains("centipawns x 3.61"), "{log}");
    let log = get_stderr(&mut train_headerless(directory, "a.pgn --no-filters"), 0);
    assert!(parse_row(&log, "a.pgn").2.contains("centipawns x 1.00"), "{log}");
}

#[test]
fn entries_without_a_result_skip_the_result_filter_and_train_on_the_score() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_sample(&directory.join("unknown.binpack"), |entry| Entry { result: Outcome::Unknown, ..entry });
    write_sample(&directory.join("tree.binpack"), |entry| Entry {
        ply: TREE_SAMPLE_PLY,
        result: Outcome::Draw,
        ..entry
    });
    write_sample(&directory.join("games.binpack"), |entry| entry);
    for (index, data) in
        ["unknown.binpack", "tree.binpack", "games.binpack:results=no", "games.binpack"].into_iter().enumerate()
    {
        let [(on_scores, _), (on_results, pass_rate)] = [1, 0].map(|lambda| {
            let run = format!("run-{index}-{lambda}");
            let flags = format!("{data} --out {run} --no-filters --wld-filtered --lambda {lambda}");
            let log = get_stderr(&mut train_headerless(directory, &flags), 0);
            (read_metrics(&directory.join(run))[0].train_loss, parse_row(&log, ".binpack").1)
        });
        let has_results = data == "games.binpack";
        assert_eq!((on_scores != on_results, pass_rate < 100.0), (has_results, has_results), "{data}");
    }
}

#[test]
fn a_file_of_which_nothing_passes_is_an_error_that_names_the_filter() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    write_sample(&directory.join("games.bf"), |entry| entry);
    write_sample(&directory.join("games.binpack"), |entry| entry);
    get_stdout(&mut create_command(directory, "data convert games.bf converted.binpack"));
    let error = get_stderr(&mut train_headerless(directory, "games.binpack converted.binpack"), 1);
    assert!(error.contains("converted.binpack") && error.contains("min ply 100.0%"), "{error}");
    assert!(!directory.join("runs").exists());
    let log = get_stderr(&mut train_headerless(directory, "games.binpack converted.binpack:plies=no"), 0);
    assert!(parse_row(&log, "converted.binpack").1 > 80.0, "{log}");
}
