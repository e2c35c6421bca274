//! Feature indices against nnue-pytorch's loader, and FEN lists as people publish them.

use std::collections::BTreeMap;
use std::fs;

use nnue_features::cozy_chess::Board;
use nnue_features::{FeatureSet, FeatureSpec, Features, Position};

use crate::paths::conformance_file;

/// nnue-pytorch has no HalfRelativeKP, which starts at this index.
const HALF_KP_COMMON_ROWS: u32 = 41_728;

fn read_positions(file: &str) -> Vec<Position> {
    let text = fs::read_to_string(conformance_file(file)).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn real_and_virtual_indices() {
    let positions = read_positions("vectors/training/features/fens.txt");
    for name in ["HalfKP", "HalfKA", "HalfKAv2", "HalfKAv2_hm", "Full_Threats"] {
        for (mark, suffix) in [("", ""), ("^", "-factorized")] {
            let features = Features::from(&format!("{name}{mark}").parse::<FeatureSpec>().unwrap());
            let file = format!("vectors/training/features/{name}{suffix}.tsv");
            let table = fs::read_to_string(conformance_file(&file)).unwrap();
            assert_eq!(table.lines().count(), 101);
            for line in table.lines().skip(1) {
                let fields: Vec<_> = line.split('\t').collect();
                let position = &positions[fields[0].parse::<usize>().unwrap() - 1];
                let numbers =
                    |field: usize| fields[field].split_whitespace().map(|number| number.parse::<u32>().unwrap());
                let expected: BTreeMap<_, _> = numbers(3).zip(numbers(4)).filter(|&(_, value)| value > 0).collect();

                // Each active real row brings its virtual rows.
                let mut actual = BTreeMap::new();
                for row in features.active(position, fields[1].parse().unwrap()) {
                    let factors = features.factors(row).into_iter().map(|factor| factor + features.dimensions() as u32);
                    factors.chain([row]).for_each(|index| *actual.entry(index).or_default() += 1);
                }
                actual.retain(|&index, _| name != "HalfKP" || index < HALF_KP_COMMON_ROWS);
                assert_eq!(actual, expected, "{file}: {position}");
            }
        }
    }
}

#[test]
#[ignore = "needs NNUE_CONFORMANCE_DIR"]
fn published_fen_lists_are_read() {
    for (file, count) in [("data/uho-5000.epd", 5046), ("data/frc-1000.epd", 1001), ("data/valid.sfens", 10_000)] {
        let positions = read_positions(file);
        assert_eq!(positions.len(), count);
        for position in positions {
            assert_eq!(position.to_string().parse(), Ok(position));
            assert_eq!(
                Position::from(&Board::try_from(&position).unwrap()).castling_rooks(),
                position.castling_rooks()
            );
        }
    }
}
