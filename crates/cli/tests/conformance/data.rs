//! Real training data, against what nnue-pytorch's reader and filters make of it.

use std::fs;
use std::str::FromStr;

use nnue_data::binpack::{Reader, Writer};
use nnue_data::{Dataset, Entry, Filter, Filters, Loader, LoaderOptions, NO_SCORE, Stats, wld_keep_probability};
use nnue_features::{Color, MoveKind};
use sha2::{Digest, Sha256};

use crate::paths::{conformance_file, debian_stockfish};
use crate::support::{get_stdout, nnue_cli};

const SMALL: &str = "data/small.binpack";

fn read_entries(file: &str) -> Vec<Entry> {
    Reader::open(conformance_file(file)).unwrap().map(Result::unwrap).collect()
}

fn read_table(file: &str) -> Vec<Vec<f64>> {
    let text = fs::read_to_string(conformance_file(file)).unwrap();
    let row = |line: &str| line.split('\t').map(|field| f64::from_str(field).unwrap()).collect();
    text.lines().skip(1).map(row).collect()
}

/// As nnue-pytorch writes it, with a move number that is one too low for White.
fn format_plain(entry: &Entry) -> String {
    let Entry { position, mv, score, ply, result } = *entry;
    let position = position.with_clocks(position.halfmove_clock(), ply.div_ceil(2));
    format!("fen {position}\nmove {mv}\nscore {score}\nply {ply}\nresult {}\ne\n", result as i8)
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn counts_and_sums() {
    let entries = read_entries(SMALL);
    let sum = |value: fn(&Entry) -> i64| entries.iter().map(value).sum::<i64>();
    let count = |test: fn(&Entry) -> bool| entries.iter().filter(|entry| test(entry)).count();
    assert_eq!(entries.len(), 434_921);
    assert_eq!(sum(|entry| entry.score.into()), 413_711_924);
    assert_eq!(sum(|entry| entry.score.unsigned_abs().into()), 1_098_300_432);
    assert_eq!(sum(|entry| entry.ply.into()), 30_516_164);
    assert_eq!(sum(|entry| entry.result as i64), -26);
    assert_eq!(sum(|entry| entry.position.piece_count().into()), 8_421_849);
    assert_eq!(count(|entry| entry.position.side_to_move() == Color::White), 218_429);
    assert_eq!(count(|entry| entry.position.en_passant().is_some()), 523);
    assert_eq!(count(|entry| entry.mv.kind() == MoveKind::Ordinary), 427_423);
    assert_eq!(count(|entry| entry.mv.kind() == MoveKind::Castling), 6230);
    assert_eq!(count(|entry| entry.mv.kind() == MoveKind::EnPassant), 238);
    assert_eq!(count(Entry::is_capture), 76_706);
    assert_eq!(count(|entry| entry.position.in_check()), 28_578);
    assert_eq!(count(|entry| entry.ply <= 28), 112_861);
    assert_eq!(count(|entry| entry.simple_eval().abs() < 1000), 388_205);

    let quiet =
        entries.iter().filter(|entry| entry.score != NO_SCORE && !entry.is_capture() && !entry.position.in_check());
    assert_eq!(quiet.clone().count(), 324_094);
    assert!((quiet.map(wld_keep_probability).sum::<f64>() - 196_572.362).abs() <= 0.001);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn every_entry_as_text() {
    let text: String = read_entries(SMALL).iter().map(format_plain).collect();
    assert!(text.starts_with(&fs::read_to_string(conformance_file("vectors/training/data/first2000.plain")).unwrap()));
    let digest: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(digest, "4953aa4de0f20148bb15ff9e229446c0daaa1e1f2c829bb45a21ff3645ae7358");
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn files_are_rewritten_byte_for_byte() {
    for (file, count) in
        [(SMALL, 434_921), ("data/ep1.binpack", 3), ("vectors/training/data/corner-cases.binpack", 860)]
    {
        let (entries, mut bytes) = (read_entries(file), Vec::new());
        let mut writer = Writer::new(&mut bytes);
        entries.iter().for_each(|entry| writer.write(entry).unwrap());
        writer.finish().unwrap();
        assert_eq!(entries.len(), count);
        assert!(bytes == fs::read(conformance_file(file)).unwrap(), "{file}");
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn filter_inputs() {
    let rows = read_table("vectors/training/data/first2000-filter-inputs.tsv");
    assert_eq!(rows.len(), 2000);
    for (entry, row) in read_entries(SMALL).iter().zip(rows) {
        let actual: [f64; 3] =
            [entry.is_capture().into(), entry.position.in_check().into(), entry.simple_eval().into()];
        assert_eq!(actual, row[..3], "{entry:?}");
        assert!((wld_keep_probability(entry) - row[3]).abs() <= 1e-9, "{entry:?}");
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn default_filters_match_the_pass_rate_and_piece_counts() {
    let dataset = Dataset::open([conformance_file(SMALL)]).unwrap();
    let rows = read_table("vectors/training/data/piece-count-histogram.tsv");
    let stats = Stats::compute_per_file(&dataset, &Filters::default(), |_| {}).unwrap().remove(0);
    assert_eq!(stats.filters.dropped(Filter::NoScore), 10_200);
    assert_eq!(stats.filters.dropped(Filter::PlaceholderZero), 47_091);

    let expected_total: f64 = rows.iter().map(|row| row[4]).sum();
    let options = LoaderOptions { batch_size: expected_total as usize, ..Default::default() };
    let mut loader = Loader::start(&dataset, &options, None, |entries, histogram: &mut Vec<f64>| {
        *histogram = vec![0.0; 33];
        entries.iter().for_each(|entry| histogram[entry.position.piece_count() as usize] += 1.0);
    })
    .unwrap();
    let histogram = loader.next_batch().unwrap();
    for row in rows {
        let pieces = row[0] as usize;
        assert_eq!(stats.piece_counts[pieces] as f64, row[1]);
        let difference = (histogram[pieces] - row[4]) / expected_total;
        assert!(difference.abs() <= 0.0012, "{pieces} pieces: {difference}");
    }
    let counts = loader.filter_counts();
    let pass_rate = counts.kept() as f64 / counts.seen() as f64;
    assert!((pass_rate - 0.07536).abs() <= 0.0005, "{pass_rate}");
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn filters_of_5441e7a_match_the_pass_rates() {
    let dataset = Dataset::open([conformance_file(SMALL)]).unwrap();
    for (decided_score, pass_rate, decided_fraction) in [(1000, 0.01435, 0.062), (0, 0.03540, 0.173)] {
        let filters = Filters { decided_score, ..Filters::SFNNV17 };
        let get_relative_error = |kept: u64, seen: u64| kept as f64 / seen as f64 / pass_rate - 1.0;
        // The fraction of decided positions, those of each piece count, and the error of the pass rate.
        let measure_loader = |filters: Filters| {
            let options = LoaderOptions { batch_size: 1 << 20, filters, ..Default::default() };
            let mut loader = Loader::start(&dataset, &options, None, |entries, fractions: &mut (f64, Vec<f64>)| {
                *fractions = (0.0, vec![0.0; 33]);
                for entry in entries {
                    fractions.0 += f64::from(entry.score.abs() >= 1000) / entries.len() as f64;
                    fractions.1[entry.position.piece_count() as usize] += 1.0 / entries.len() as f64;
                }
            })
            .unwrap();
            let (decided, by_piece_count) = loader.next_batch().unwrap().clone();
            let counts = loader.filter_counts();
            (decided, by_piece_count, get_relative_error(counts.kept(), counts.seen()))
        };
        // The reference rates are those of dropping entries. A scaled shuffle buffer must keep their distribution.
        let dropping = Filters { random_fen_skipping: 0, random_skip_probability: 0.75, ..filters.clone() };
        let (actual_fraction, expected_by_piece_count, loader_error) = measure_loader(dropping);
        let (scaled_fraction, actual_by_piece_count, _) = measure_loader(filters.clone());
        let differences = expected_by_piece_count.iter().zip(actual_by_piece_count).map(|(a, b)| (a - b).abs());
        let max_difference = differences.fold(0.0, f64::max);
        println!("decided-score {decided_score}: {scaled_fraction} decided, piece counts within {max_difference}");
        assert!((scaled_fraction - decided_fraction).abs() <= 0.002 && max_difference <= 0.004);

        // Each listing of the file has its own random numbers.
        let copies = Dataset::open(vec![conformance_file(SMALL); 40]).unwrap();
        let stats = Stats::compute_per_file(&copies, &filters, |_| {}).unwrap();
        let counts = stats.into_iter().fold(Stats::default(), |total, stats| total + stats).filters;
        let stats_error = get_relative_error(counts.kept(), counts.seen());
        println!("decided-score {decided_score}: errors {loader_error} and {stats_error}, {actual_fraction} decided");
        assert!((actual_fraction - decided_fraction).abs() <= 0.002);
        assert!(loader_error.abs() <= 0.01 && stats_error.abs() <= 0.015);
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR and Stockfish"]
fn stockfish_generates_the_same_file_at_any_concurrency() {
    let directory = tempfile::tempdir().unwrap();
    for book in [None, Some("data/uho-5000.epd"), Some("data/frc-1000.epd")] {
        let [one, three] = ["1", "3"].map(|concurrency| {
            let path = directory.path().join("games.binpack");
            let mut command = nnue_cli();
            command
                .args("data generate --overwrite --seed 42 --games 10 --depth 3 --concurrency".split(' '))
                .arg(concurrency);
            if let Some(book) = book {
                command.arg("--book").arg(conformance_file(book));
            }
            get_stdout(command.arg("--engine").arg(debian_stockfish()).arg(&path));
            fs::read(path).unwrap()
        });
        assert!(one == three);
        let stats = Stats::compute_per_file(&Dataset::from_bytes("games", one).unwrap(), &Filters::NONE, |_| {})
            .unwrap()
            .remove(0);
        assert_eq!(stats.games, 10);
        assert!(stats.predictions > 100 && !stats.signs_disagree());
    }
}
