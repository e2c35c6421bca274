//! Incremental evaluation matches evaluation from scratch, for any move history.

use std::cell::RefCell;
use std::collections::HashSet;

use nnue_eval::{AccumulatorStack, Evaluator, Position, Reference, SimdLevel};
use nnue_features::MoveKind;
use nnue_features::cozy_chess::Board;
use nnue_format::{Network, WeightsMut};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::games::{generate_legal_moves, play_move};
use crate::synthetic::synthetic_net;

/// Every block, head and activation, at widths that leave each kernel a remainder.
const ARCHITECTURES: [&str; 11] = [
    "sfnnv1,l1=72",
    "sfnnv2,l1=64,features=HalfKA+HalfKAv2,l2=40,l3=70",
    "sfnnv4,l1=8,stacks=3,psqt=32",
    "sfnnv9,l1=712",
    "small,l2=16,l3=5,fc0=512,fc1=16,hidden-max=100",
    "sfnnv10,l1=136",
    "sfnnv16,l1=200",
    "sfnnv16,l1=24,features=HalfKP+PP_3Wide,l2=6,l3=17,fc2=32,psqt=0",
    "sfnnv16,l1=16,features=Full_Threats,accumulation=doubled",
    "sfnnv18,l1=8,features=K32Q2",
    "sfnnv20,l1=16",
];

/// Castling, en passant and promotion are reachable in a few moves from these; the last two are Chess960.
const START_FENS: [&str; 5] = [
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w HAha - 0 1",
    "4k3/p1p1p1p1/8/1P1P1P1P/p1p1p1p1/8/1P1P1P1P/R3K2R b HA - 0 1",
    "n1n5/PPPk4/8/8/8/8/4Kppp/5N1N b - - 0 1",
    "1r4kr/pq1nbppp/8/2pP4/8/2B5/PP1Q1PPP/1R4KR w HBhb c6 0 1",
    "rk2r3/pP4pp/4b3/8/8/2N5/Pp4PP/2RKR3 w ECea - 0 1",
];

#[derive(Clone, Debug)]
enum Step {
    Move(usize),
    /// Castling, en passant or promotion, if there is one.
    SpecialMove(usize),
    NullMove,
    Undo,
    Evaluate,
}

fn steps_strategy() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => any::<usize>().prop_map(Step::Move),
        2 => any::<usize>().prop_map(Step::SpecialMove),
        1 => Just(Step::NullMove),
        4 => Just(Step::Undo),
        7 => Just(Step::Evaluate),
    ];
    prop::collection::vec(step, 0..200)
}

fn start_strategy() -> impl Strategy<Value = Board> {
    prop_oneof![
        4 => prop::sample::select(&START_FENS[..]).prop_map(|fen| Board::from_fen(fen, true).unwrap()),
        1 => (0..960u32).prop_map(Board::chess960_startpos),
    ]
}

fn build_evaluators(network: &Network) -> Vec<Evaluator> {
    let prepare = |level| Evaluator::new(network.clone()).with_simd_level(level);
    SimdLevel::available().into_iter().map(prepare).collect()
}

/// Replays the steps on a stack for each SIMD level, and records the kinds of move played.
fn replay_steps(
    reference: &Reference<'_>,
    stacks: &mut [AccumulatorStack<'_>],
    (start, steps): (Board, Vec<Step>),
    played: &mut HashSet<MoveKind>,
) {
    stacks.iter_mut().for_each(|stack| stack.reset(&Position::from(&start)));
    let mut line = vec![start];
    for step in steps {
        let board = &line[line.len() - 1];
        let position = Position::from(board);
        let kind = |chosen| position.convert_move(chosen).kind();
        let next = match step {
            Step::Move(choice) | Step::SpecialMove(choice) => {
                let mut moves = generate_legal_moves(board);
                if matches!(step, Step::SpecialMove(_)) {
                    moves.retain(|&candidate| kind(candidate) != MoveKind::Ordinary);
                }
                let chosen = choice.checked_rem(moves.len()).map(|index| moves[index]);
                played.extend(chosen.map(kind));
                chosen.map(|chosen| play_move(board, chosen))
            }
            Step::NullMove => board.null_move(),
            Step::Undo => {
                let undone = (line.len() > 1).then(|| line.pop()).and(Some(position));
                stacks.iter_mut().for_each(|stack| assert_eq!(stack.pop(), undone));
                None
            }
            Step::Evaluate => {
                let expected = reference.evaluate(&position);
                stacks.iter_mut().for_each(|stack| assert_eq!(stack.evaluate(), expected, "{board}"));
                None
            }
        };
        if let Some(next) = next {
            stacks.iter_mut().for_each(|stack| stack.push(&Position::from(&next)));
            line.push(next);
        }
    }
}

#[test]
fn incremental_updates_match_the_reference() {
    let mut played = HashSet::new();
    for (seed, notation) in (1..).zip(ARCHITECTURES) {
        let network = synthetic_net(&notation.parse().unwrap(), seed);
        let (reference, evaluators) = (Reference::new(&network), build_evaluators(&network));
        let new_stack = |evaluator| AccumulatorStack::new(evaluator, &Position::START);
        let state = RefCell::new((evaluators.iter().map(new_stack).collect::<Vec<_>>(), &mut played));
        let config = ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(seed), ..Default::default() };
        let result = TestRunner::new(config).run(&(start_strategy(), steps_strategy()), |game| {
            let (stacks, played) = &mut *state.borrow_mut();
            replay_steps(&reference, stacks, game, played);
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("{notation}: {failure}"));
    }
    assert_eq!(played.len(), 7, "every kind of move and promotion: {played:?}");
}

/// The first position has 146 threats, more than Stockfish 18 has capacity for.
fn unrelated_positions() -> impl Iterator<Item = Position> {
    let many_threats = "3Q4/4B3/1qnK1Q2/b1RnQNR1/1kNqNq2/1Nqnqnr1/1QbQBq2/2rNrN2 b - - 0 1";
    let fens = [many_threats].into_iter().chain(include_str!("../fixtures/positions.fen").lines());
    fens.map(|fen| fen.parse().unwrap())
}

fn assert_unrelated_positions_match_reference(network: &Network) {
    let reference = Reference::new(network);
    for evaluator in build_evaluators(network) {
        let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
        for position in unrelated_positions().take(2 * AccumulatorStack::RESERVED_PLIES) {
            stack.push(&position);
            assert_eq!(stack.evaluate(), reference.evaluate(&position), "{position}");
        }
    }
}

#[test]
fn unrelated_positions_match_the_reference_at_any_depth() {
    for notation in ["sfnnv10,l1=16", "sfnnv16,l1=16", "sfnnv20,l1=16"] {
        assert_unrelated_positions_match_reference(&synthetic_net(&notation.parse().unwrap(), 1));
    }
}

#[test]
fn overflows_wrap_identically_at_every_simd_level() {
    for notation in ["small", "sfnnv16,l1=128,features=HalfKAv2_hm"] {
        let mut network = synthetic_net(&notation.parse().unwrap(), 1);
        let WeightsMut::I16(weights) = network.tables_mut()[0].weights_mut() else { unreachable!() };
        weights.iter_mut().for_each(|weight| *weight = weight.wrapping_mul(997));
        for layer in network.stacks_mut().iter_mut().flatten() {
            layer.bias_mut()[0] = i32::MIN;
            layer.padded_weights_mut().iter_mut().for_each(|w| *w = if *w < 0 { -128 } else { 127 });
        }
        assert_unrelated_positions_match_reference(&network);
    }
}

#[test]
fn threads_share_one_evaluator() {
    let evaluator = Evaluator::new(synthetic_net(&"sfnnv16,l1=16".parse().unwrap(), 1));
    let evaluate_all = || {
        let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
        let evaluate = |position| {
            stack.reset(&position);
            stack.evaluate()
        };
        unrelated_positions().map(evaluate).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(evaluate_all);
        assert_eq!(evaluate_all(), other.join().unwrap());
    });
}
