//! Models and positions on which packed batches are compared with the feature blocks. The CUDA tests include this too.

use nnue_features::cozy_chess::Board;
use nnue_features::{Block, Factors, Position};
use nnue_format::headerless::{self, ClockBuckets, Inputs, KingBuckets, LayoutPreset, ThreatVictims};
use nnue_format::spec::{LayerStackSelector, PieceCountBuckets, StackKey};
use nnue_model::Model;
use nnue_quant::WeightRange;
use nnue_sparse_kernels::{Batch, Label};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Between them they have every built-in block and every stack key.
pub(crate) fn list_models() -> Vec<Model> {
    let [unmirrored, mirrored] = [64, 32].map(|len| KingBuckets((0..len).map(|square| square / 6).collect()));
    let rotatable_inputs = [
        Inputs::Pieces(unmirrored),
        Inputs::Pieces(mirrored.clone()),
        Inputs::MergedKings(mirrored),
        Inputs::Threats(ThreatVictims::from_letters(["PNR", "PNBRQ", "PNBR", "PNBR", "PNBRQ", "PNBR"]).unwrap()),
        Inputs::Threats(ThreatVictims([[true; 6]; 6])),
        Inputs::Block(Block::FullThreatsV16),
        Inputs::Block(Block::Pp3Wide),
    ];
    let mut all_inputs = Block::ALL.map(Inputs::Block).to_vec();
    all_inputs.push(Inputs::Clock(ClockBuckets(vec![1, 3, 14])));
    for inputs in rotatable_inputs {
        all_inputs.extend([Inputs::Rotated(Box::new(inputs.clone())), inputs]);
    }
    let keys = StackKey::list_all(PieceCountBuckets::equal_width(32));
    let build_headerless = |(inputs, key): (&Inputs, &StackKey)| {
        let architecture = headerless::Architecture {
            // The first block offsets the rows of the second.
            inputs: vec![Inputs::Pieces(KingBuckets::none()), inputs.clone()],
            ..headerless::Architecture::simple(8)
        };
        let selector = LayerStackSelector::new(vec![key.clone()]).unwrap();
        let architecture = architecture.with_stack_selector(selector).with_layout(LayoutPreset::SingleLayer);
        Model::headerless(architecture, Factors::Off, Default::default(), WeightRange::Usual).unwrap()
    };
    let mut models: Vec<_> = all_inputs.iter().zip(keys.iter().cycle()).map(build_headerless).collect();
    let [with_psqt, with_many_stacks]: [nnue_format::Architecture; 2] =
        ["sfnnv16,l1=8", "sfnnv20,l1=8"].map(|name| name.parse().unwrap());
    let selector = with_many_stacks.to_spec().stack_selector;
    let counts: Vec<_> = (0..selector.raw_count() as u64).map(|raw_index| raw_index % 5).collect();
    let with_table = with_many_stacks.clone().with_stack_selector(selector.with_table_from_counts(&counts, 3).unwrap());
    models.extend([with_psqt, with_many_stacks, with_table].map(|net| Model::factorised(net).unwrap()));
    models
}

/// The positions of the feature fixtures, some extremes, and every fifth position of random Chess960 games.
pub(crate) fn list_positions() -> Vec<Position> {
    let extreme_fens = [
        "3Q4/4B3/1qnK1Q2/b1RnQNR1/1kNqNq2/1Nqnqnr1/1QbQBq2/2rNrN2 b - - 0 1",
        "k7/2pP4/2Pp4/2pPp3/2PpP3/2pPp3/2PpP3/K7 w - - 65535 1",
        "8/8/8/3kK3/8/8/8/8 b - - 14 9",
    ];
    let fens = include_str!("../../../features/tests/fixtures/positions.fen").lines().chain(extreme_fens);
    let mut positions: Vec<Position> = fens.map(|fen| fen.parse().unwrap()).collect();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..20 {
        let mut board = Board::double_chess960_startpos(rng.random_range(0..960), rng.random_range(0..960));
        for ply in 0..300 {
            positions.extend((ply % 5 == 0).then(|| Position::from(&board)));
            let mut moves = Vec::new();
            board.generate_moves(|piece_moves| {
                moves.extend(piece_moves);
                false
            });
            let Some(&choice) = moves.choose(&mut rng) else { break };
            board.play(choice);
        }
    }
    positions
}

/// Asserts that `unpack` turns a packed batch of `positions` into the batch that the feature blocks give.
pub(crate) fn assert_unpacks_like_the_blocks(
    model: &Model,
    positions: &[Position],
    unpack: impl FnOnce(&Batch) -> Batch,
) {
    let [mut packed, mut expected] = [(); 2].map(|()| Batch::default());
    packed.reset(Some(model.build_feature_tables().expect("built-in blocks have tables")));
    let mut batcher = model.batcher();
    for (index, position) in positions.iter().enumerate() {
        let label = Label { score: index as f32, result: 0.5, loss_variant: index as u8, ..Label::default() };
        batcher.push_labeled(&mut packed, position, label);
        batcher.push_labeled(&mut expected, position, label);
    }
    assert!(packed.indices().is_empty() && packed.packed_positions().len() == positions.len());
    let actual = unpack(&packed);
    assert_eq!(actual.len(), positions.len());
    for (list, position) in positions.iter().flat_map(|position| [position; 2]).enumerate() {
        let [actual_rows, expected_rows] = [&actual, &expected].map(|batch| {
            let mut rows = batch.active(list).to_vec();
            rows.sort_unstable();
            rows
        });
        assert_eq!(actual_rows, expected_rows, "{model}, perspective {}: {position}", list % 2);
        assert_eq!(actual.labels()[list / 2], expected.labels()[list / 2], "{model}: {position}");
        let capacity = packed.starts()[list + 1] - packed.starts()[list];
        assert!(expected_rows.len() <= capacity as usize, "{model}: the capacity is {capacity} for {position}");
    }
}
