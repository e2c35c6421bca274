//! Other people's files in every format, and conversions against those of nnue-pytorch's tools.

use std::fs;

use nnue_data::{Dataset, Entry, Filters, Format, NO_SCORE, Stats, Writer};
use nnue_features::Color;

use crate::paths::conformance_file;

fn open(file: &str) -> Dataset {
    Dataset::open([conformance_file(file)]).unwrap()
}

fn read_entries(dataset: &Dataset) -> Vec<Entry> {
    dataset.entries().collect::<Result<_, _>>().unwrap()
}

fn encode(format: Format, entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, format, None).unwrap();
    writer.write(entries).unwrap();
    writer.finish().unwrap();
    bytes
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn every_data_file_reads() {
    for (file, positions) in [
        ("small.binpack", 434_921),
        ("ep1.binpack", 3),
        ("batch.bf", 16_273),
        ("valid.sfens", 10_000),
        ("uho-5000.epd", 5046),
        ("frc-1000.epd", 1001),
    ] {
        let stats = Stats::compute_per_file(&open(&format!("data/{file}")), &Filters::NONE, |_| {}).unwrap();
        assert_eq!(stats[0].positions, positions, "{file}");
        assert!(!stats[0].signs_disagree(), "{file}");
    }
    let original = fs::read(conformance_file("data/batch.bf")).unwrap();
    let rewritten = encode(Format::Bullet, &read_entries(&open("data/batch.bf")));
    assert!(original.chunks(32).map(|r| &r[..29]).eq(rewritten.chunks(32).map(|r| &r[..29])));
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn double_chess960_games_go_from_pgn_to_viriformat() {
    let pgn = open("data/tcec-s29-dfrc-final.pgn.gz");
    let stats = &Stats::compute_per_file(&pgn, &Filters::NONE, |_| {}).unwrap()[0];
    assert_eq!((stats.games, stats.filters.kept()), (50, 8093));
    assert!(stats.wrong_predictions * 100 < stats.predictions);
    let mut games = read_entries(&pgn);
    let opening = |entry: &Entry| (entry.position.side_to_move(), entry.score);
    assert_eq!([opening(&games[0]), opening(&games[1])], [(Color::White, 107), (Color::Black, -92)]);
    games.retain(|entry| entry.score != NO_SCORE);
    assert!(read_entries(&Dataset::from_bytes("a.vf", encode(Format::Viri, &games)).unwrap()) == games);
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn conversions_match_but_for_the_move_number() {
    let sample = read_entries(&open("data/small.binpack"));
    let renumbered = |entry: &Entry| Entry {
        position: entry.position.with_clocks(entry.position.halfmove_clock(), entry.ply.div_ceil(2)),
        ..*entry
    };
    let first: Vec<_> = sample[..2000].iter().map(renumbered).collect();
    let original = fs::read(conformance_file("data/small.binpack")).unwrap();
    for format in [Format::Bin, Format::Plain] {
        let golden = format!("vectors/training/data/first2000.{format}");
        assert!(encode(format, &first) == fs::read(conformance_file(&golden)).unwrap());
        assert!(read_entries(&open(&golden)) == first);
        let whole = Dataset::from_bytes(&golden, encode(format, &sample)).unwrap();
        assert!(encode(Format::Binpack, &read_entries(&whole)) == original);
    }
}
