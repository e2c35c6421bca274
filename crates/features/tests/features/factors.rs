//! Virtual rows and their tables.

use nnue_features::{Block, CustomFeatureSets, Factors, FeatureSet, Features, Owner, Piece};
use nnue_format::headerless::{Inputs, KingBuckets};

fn list_tables(features: &Features) -> Vec<(&'static str, usize)> {
    features.virtual_tables().iter().map(|table| (table.name, table.rows.len())).collect()
}

#[test]
fn half_kp_has_king_piece_and_relative_factors() {
    let features = Features::new(&[Block::HalfKp], Factors::On);
    assert_eq!(features.virtual_rows(), 64 + 640 + 2250);
    // An enemy knight (plane 3) on c3, with the king on e1: two ranks up, two files left.
    let row = 641 * 4 + 1 + 64 * 3 + 18;
    assert_eq!(features.factors(row), [4, 64 + 64 * 3 + 18, 704 + 225 * 3 + 15 * 9 + 5]);
    assert_eq!(features.material(row), Some((Owner::Enemy, Piece::Knight)));
    assert!(features.factors(641 * 4).is_empty());
    assert_eq!(features.material(641 * 4), None);
}

#[test]
fn factors_stay_within_the_virtual_rows() {
    for block in Block::ALL {
        for factors in [Factors::Off, Factors::On, Factors::Hierarchical] {
            let features = Features::new(&[Block::Pp3Wide, block], factors);
            let rows = 0..features.dimensions() as u32;
            let highest = rows.flat_map(|row| features.factors(row)).max();
            assert_eq!(highest.map_or(0, |row| row as usize + 1), features.virtual_rows());
            assert_eq!(features.virtual_tables().last().map_or(0, |table| table.rows.end), features.virtual_rows());
        }
    }
}

/// The sums are those of nnue-pytorch's row maps, in which a row without factors counts as -1.
#[test]
fn hierarchical_row_maps_match_nnue_pytorch() {
    for (block, unfactored_count, expected) in [
        (
            Block::FullThreatsV19,
            6496,
            &[("from", 4920, 152_280_688), ("to", 4920, 152_183_700), ("rel", 1952, 51_174_144)][..],
        ),
        (Block::Pp3WideV19, 3024, &[("fileinv", 210, 157_312)]),
    ] {
        let features = Features::new(&[block], Factors::Hierarchical);
        let factors: Vec<_> = (0..block.rows() as u32).map(|row| features.factors(row)).collect();
        assert_eq!(factors.iter().filter(|factors| factors.is_empty()).count(), unfactored_count);
        let mut actual = Vec::new();
        for (index, table) in features.virtual_tables().into_iter().enumerate() {
            let map = factors
                .iter()
                .map(|factors| factors.get(index).map_or(-1, |&row| i64::from(row) - table.rows.start as i64));
            actual.push((table.name, table.rows.len(), map.sum::<i64>()));
        }
        assert_eq!(actual, expected);
    }
}

#[test]
fn material_blocks_have_piece_square_king_and_state_factors() {
    // King bucket 31 is e1 (square 4). Plane 10 holds the own king there and the enemy king elsewhere.
    for (offset, piece_square) in [(64 * 3 + 18, 64 * 3 + 18), (640 + 4, 640 + 4), (640 + 60, 704 + 60)] {
        for (block, state_count, state, bucket) in [(Block::K32Q2, 2, 1, 2 * 31 + 1), (Block::K32H3, 3, 2, 2 * 32 + 31)]
        {
            let row = 704 * bucket + offset;
            assert_eq!(Features::new(&[block], Factors::On).factors(row), [piece_square]);
            let features = Features::new(&[block], Factors::Hierarchical);
            assert_eq!(list_tables(&features), [("piece_square", 768), ("king", 24576), ("block", 768 * state_count)]);
            assert_eq!(
                features.factors(row),
                [0, 768 + 768 * 31, 768 + 24576 + 768 * state].map(|start| start + piece_square)
            );
        }
    }
}

#[test]
fn king_buckets_have_hierarchical_factors_unless_there_is_one_bucket() {
    let build = |bucket_count: u8| {
        let inputs = Inputs::Pieces(KingBuckets((0..32).map(|square| square % bucket_count).collect()));
        Features::from_inputs(&[inputs], Factors::Hierarchical, &CustomFeatureSets::default()).unwrap()
    };
    assert_eq!(list_tables(&build(1)), []);
    assert_eq!(list_tables(&build(4)), [("piece_square", 768), ("bucket_piece", 4 * 12)]);
    assert_eq!(build(4).factors(768 * 3 + 64 * 7 + 20), [64 * 7 + 20, 768 + 12 * 3 + 7]);
}
