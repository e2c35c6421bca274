//! Evaluation along a search tree and of unrelated positions, at each SIMD level.
//!
//! The nets are random, or the one that `NNUE_BENCH_NET` names. Trained nets are sparser, and so
//! faster.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

#[path = "../tests/eval/games.rs"]
mod games;
#[path = "../tests/eval/synthetic.rs"]
mod synthetic;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use nnue_eval::{AccumulatorStack, Evaluator, Position, SimdLevel};
use nnue_features::cozy_chess::Board;
use nnue_format::{Network, Preset};

/// Records every fifth line as `Some` for a move and `None` for an undo.
fn record_tree_steps(board: &Board, depth: usize, steps: &mut Vec<Option<Position>>) {
    let moves = if depth == 0 { Vec::new() } else { games::generate_legal_moves(board) };
    for chosen in moves.into_iter().skip(depth).step_by(5) {
        let next = games::play_move(board, chosen);
        steps.push(Some(Position::from(&next)));
        record_tree_steps(&next, depth - 1, steps);
        steps.push(None);
    }
}

fn replay_steps(stack: &mut AccumulatorStack<'_>, steps: &[Option<Position>]) {
    for step in steps {
        if let Some(position) = step {
            stack.push(position);
            black_box(stack.evaluate());
        } else {
            stack.pop();
        }
    }
}

fn bench_evaluate(criterion: &mut Criterion) {
    let middlegame = "r1bq1rk1/pp2bppp/2n1pn2/2pp4/2PP4/1PN1PN2/PB2BPPP/R2QK2R w KQ - 0 9";
    let root: Board = middlegame.parse().unwrap();
    let mut steps = Vec::new();
    record_tree_steps(&root, 5, &mut steps);
    let fens = include_str!("../tests/fixtures/positions.fen").lines();
    let unrelated: Vec<Position> = fens.map(|fen| fen.parse().unwrap()).collect();

    let networks = match std::env::var_os("NNUE_BENCH_NET") {
        Some(path) => vec![Network::load(path).unwrap()],
        None => [Preset::Small, Preset::Sfnnv5, Preset::Sfnnv16, Preset::Sfnnv20]
            .map(|preset| synthetic::synthetic_net(&preset.architecture(), 1))
            .into(),
    };
    for mut network in networks {
        let mut group = criterion.benchmark_group(network.architecture().notation());
        group.sample_size(20);
        for level in SimdLevel::available() {
            let evaluator = Evaluator::new(network).with_simd_level(level);
            let mut stack = AccumulatorStack::new(&evaluator, &Position::from(&root));
            group.throughput(Throughput::Elements(steps.len() as u64 / 2));
            group.bench_function(format!("tree/{level}"), |b| b.iter(|| replay_steps(&mut stack, &steps)));
            group.throughput(Throughput::Elements(unrelated.len() as u64));
            group.bench_function(format!("unrelated/{level}"), |b| {
                b.iter(|| {
                    for position in &unrelated {
                        stack.reset(position);
                        black_box(stack.evaluate());
                    }
                });
            });
            drop(stack);
            network = evaluator.into_network().into_stockfish().unwrap();
        }
    }
}

criterion_group!(benches, bench_evaluate);
criterion_main!(benches);
