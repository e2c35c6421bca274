//! The fixtures hold the indices that Stockfish's own feature code printed.

use std::collections::HashMap;

use nnue_features::{
    Block, Color, CustomFeatureSets, Factors, FeatureDescription, FeatureSet, Features, File, Owner, PlacedPiece,
    Position,
};
use nnue_format::headerless::{ClockBuckets, Inputs, KingBuckets, ThreatVictims};

fn load_positions() -> Vec<Position> {
    let lines = include_str!("../fixtures/positions.fen").lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

#[test]
fn indices_match_stockfish() {
    let positions = load_positions();
    for (block, table) in [
        (Block::HalfKp, include_str!("../fixtures/halfkp.tsv")),
        (Block::HalfKaV2, include_str!("../fixtures/halfkav2.tsv")),
        (Block::HalfKaV2Hm, include_str!("../fixtures/halfkav2_hm.tsv")),
        (Block::FullThreatsV10, include_str!("../fixtures/full_threats_v10.tsv")),
        (Block::FullThreatsV16, include_str!("../fixtures/full_threats_v16.tsv")),
        (Block::Pp3Wide, include_str!("../fixtures/pp_3wide.tsv")),
        (Block::K32Q2, include_str!("../fixtures/k32q2.tsv")),
        (Block::K32H3, include_str!("../fixtures/k32h3.tsv")),
        (Block::FullThreatsV19, include_str!("../fixtures/full_threats_v19.tsv")),
        (Block::Pp3WideV19, include_str!("../fixtures/pp_3wide_v19.tsv")),
    ] {
        let features = Features::new(&[block], Factors::On);
        assert_eq!(table.lines().count(), 201);
        for line in table.lines().skip(1) {
            let mut fields = line.split_whitespace();
            let position = &positions[fields.next().unwrap().parse::<usize>().unwrap()];
            let perspective = fields.next().unwrap().parse().unwrap();
            let expected: Vec<u32> = fields.map(|row| row.parse().unwrap()).collect();
            assert_eq!(features.active(position, perspective), expected, "{block}, {perspective}: {position}");
        }
    }
}

#[test]
fn joined_blocks_are_offset_and_write_both_matches_write_active() {
    let joined = Features::new(&Block::ALL, Factors::Off);
    let mut out = [(); 2].map(|()| vec![0; joined.max_active()]);
    for position in load_positions() {
        let counts = joined.write_both(&position, out.each_mut().map(Vec::as_mut_slice));
        let us = position.side_to_move();
        for (side, perspective) in [us, !us].into_iter().enumerate() {
            let (mut expected, mut offset) = (Vec::new(), 0);
            for set in joined.feature_sets() {
                expected.extend(set.active(&position, perspective).iter().map(|row| row + offset));
                offset += set.dimensions() as u32;
            }
            out[side][..counts[side]].sort_unstable();
            assert_eq!(out[side][..counts[side]], expected);
            assert_eq!(joined.active(&position, perspective), expected);
        }
    }
}

#[test]
fn more_than_128_threats_fit() {
    let position = "3Q4/4B3/1qnK1Q2/b1RnQNR1/1kNqNq2/1Nqnqnr1/1QbQBq2/2rNrN2 b - - 0 1";
    let threats = Features::new(&[Block::FullThreatsV10], Factors::Off);
    assert_eq!(threats.active(&position.parse().unwrap(), Color::White).len(), 146);
}

#[test]
fn a_perspective_uses_one_king_bucket() {
    for (block, length) in
        [(Block::HalfKp, 641), (Block::HalfKa, 769), (Block::HalfKaV2Hm, 704), (Block::K32Q2, 704), (Block::K32H3, 704)]
    {
        let features = Features::new(&[block], Factors::Off);
        assert_eq!(features.rows_per_king_bucket(), Some(length as usize));
        for position in load_positions() {
            let rows = features.active(&position, Color::Black);
            assert!(rows.iter().all(|row| row / length == rows[0] / length));
        }
    }
}

#[test]
fn descriptions_of_active_rows_match_the_position() {
    let mut positions = load_positions();
    positions.retain(|position| position.king(Color::White).file() >= File::E);
    assert!(positions.len() > 20);
    let mut inputs = Block::ALL.map(Inputs::Block).to_vec();
    inputs.extend([32, 64].map(|len| Inputs::Pieces(KingBuckets((0..len).map(|square| square / 6).collect()))));
    let features = Features::from_inputs(&inputs, Factors::Off, &CustomFeatureSets::default()).unwrap();
    let mut descriptions: HashMap<u32, Vec<FeatureDescription>> = HashMap::new();
    for (row, description) in features.meanings() {
        descriptions.entry(row).or_default().push(description);
    }
    for position in positions {
        let is_on_board = |placed: PlacedPiece| {
            let actual = position.piece_on(placed.square);
            actual.map(|(color, piece)| (Owner::of(color, Color::White), piece)) == Some((placed.owner, placed.piece))
        };
        for row in features.active(&position, Color::White) {
            let is_satisfied = |&description: &FeatureDescription| match description {
                FeatureDescription::Piece { placed, king } => {
                    is_on_board(placed) && king == Some(position.king(Color::White))
                }
                FeatureDescription::Attack { attacker, victim } => is_on_board(attacker) && is_on_board(victim),
                FeatureDescription::Pair(pair) => pair.into_iter().all(is_on_board),
            };
            assert!(descriptions[&row].iter().any(is_satisfied), "{position}: {:?}", descriptions[&row]);
        }
    }
}

#[test]
fn differences_update_the_active_rows_while_the_refresh_key_is_equal() {
    let positions = load_positions();
    for block in Block::ALL.map(Inputs::Block).into_iter().chain(list_engine_inputs()) {
        let features = build_features(&block);
        let set = features.feature_sets().next().unwrap();
        assert_eq!(set.dimensions(), block.rows());
        let list_difference = |position: &Position, other: &Position, perspective| {
            let mut rows = vec![0; set.max_active()];
            let count = set.write_difference(position, other, perspective, &mut rows);
            rows[..count].to_vec()
        };
        let mut update_count = 0;
        for (index, old) in positions.iter().enumerate() {
            for (new, perspective) in positions[..index].iter().zip(Color::ALL.into_iter().cycle()) {
                let [old_key, new_key] = [old, new].map(|position| set.refresh_key(position, perspective));
                assert!(old_key < set.refresh_key_count() && set.refresh_key_count() <= 256);
                if old_key != new_key {
                    assert!(!set.is_refresh_key_king_only() || old.king(perspective) != new.king(perspective));
                    continue;
                }
                let [mut actual, mut expected] = [(old, new), (new, old)].map(|(first, second)| {
                    [set.active(first, perspective), list_difference(second, first, perspective)].concat()
                });
                actual.sort_unstable();
                expected.sort_unstable();
                assert_eq!(actual, expected, "{block}, {perspective}: {old} to {new}");
                update_count += 1;
            }
        }
        assert!(update_count > 20, "{block}: {update_count}");
    }
}

#[test]
fn rows_that_contradict_their_material_state_have_no_description() {
    let count = |block| Features::new(&[block], Factors::Off).meanings().len();
    // A rook or a queen has 63 squares in each of 32 king buckets.
    let plane = 32 * 63;
    assert_eq!(count(Block::K32Q2), 2 * count(Block::HalfKaV2Hm) - plane);
    assert_eq!(count(Block::K32H3), 3 * count(Block::HalfKaV2Hm) - 5 * plane);
}

fn build_features(inputs: &Inputs) -> Features {
    Features::from_inputs(std::slice::from_ref(inputs), Factors::Off, &Default::default()).unwrap()
}

fn list_engine_inputs() -> Vec<Inputs> {
    let buckets = KingBuckets((0..32).map(|square| square / 6).collect());
    let victims = ThreatVictims::from_letters(["PNR", "PNBRQ", "PNBR", "PNBR", "PNBRQ", "PNBR"]).unwrap();
    let mut inputs = vec![Inputs::MergedKings(buckets), Inputs::Threats(victims), Inputs::Block(Block::Pp3Wide)];
    inputs.extend(inputs.clone().into_iter().map(|inputs| Inputs::Rotated(Box::new(inputs))));
    inputs.push(Inputs::Clock(ClockBuckets(vec![1, 3, 14])));
    inputs
}

#[test]
fn merged_kings_rotation_and_clock_have_the_documented_rows() {
    let list_rows = |inputs: &Inputs, clock: u16| {
        let position = format!("6k1/8/8/8/8/8/1P6/K7 w - - {clock} 60").parse().unwrap();
        build_features(inputs).active(&position, Color::Black)
    };
    // For Black, the own king is on b1, the enemy pawn on g7 and the enemy king on h8.
    let merged = Inputs::MergedKings(KingBuckets((0..32).collect()));
    assert_eq!(list_rows(&merged, 0), [704 + 320 + 1, 704 + 320 + 63, 704 + 384 + 54]);
    assert_eq!(list_rows(&Inputs::Rotated(Box::new(merged)), 0), [704 + 320, 704 + 320 + 62, 704 + 384 + 9]);
    let clock = Inputs::Clock(ClockBuckets(vec![14, 22]));
    assert_eq!([13, 14, 21, 22, 99].map(|halfmoves| list_rows(&clock, halfmoves)), [&[][..], &[0], &[0], &[1], &[1]]);
}

#[test]
fn threats_with_stockfishs_victims_equal_its_block() {
    let victims = ThreatVictims::from_letters(["NR", "PNBRQ", "PNBR", "PNBR", "PNBRQ", "-"]).unwrap();
    let [actual, expected] =
        [Inputs::Threats(victims), Inputs::Block(Block::FullThreatsV16)].each_ref().map(build_features);
    for position in load_positions() {
        assert_eq!(actual.active(&position, Color::Black), expected.active(&position, Color::Black), "{position}");
    }
}
