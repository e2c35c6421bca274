//! A fixed-depth alpha-beta search with a net.
//!
//!     cargo run --release -p nnue-eval --example search -- NET [FEN] [DEPTH]

use std::error::Error;

use nnue_eval::{AccumulatorStack, Evaluator, Position};
use nnue_features::cozy_chess::{Board, Move, util::display_uci_move};
use nnue_format::Network;

const MATE: i32 = 1_000_000;

/// The score for the side to move, and the best move if one beats `alpha`. Beyond the depth, only
/// captures are tried.
fn search(
    stack: &mut AccumulatorStack<'_>,
    board: &Board,
    depth: i32,
    mut alpha: i32,
    beta: i32,
) -> (i32, Option<Move>) {
    let mut moves = Vec::new();
    board.generate_moves(|piece_moves| {
        moves.extend(piece_moves);
        false
    });
    if moves.is_empty() {
        return (if board.checkers().is_empty() { 0 } else { -MATE - depth }, None);
    }
    let enemies = board.colors(!board.side_to_move());
    if depth <= 0 {
        alpha = alpha.max(stack.evaluate().value);
        moves.retain(|candidate| enemies.has(candidate.to));
    }
    moves.sort_by_key(|candidate| std::cmp::Reverse(board.piece_on(candidate.to)));

    let mut best = None;
    for candidate in moves {
        if alpha >= beta {
            break;
        }
        let mut next = board.clone();
        next.play_unchecked(candidate);
        stack.push(&Position::from(&next));
        let score = -search(stack, &next, depth - 1, -beta, -alpha).0;
        stack.pop();
        if score > alpha {
            (alpha, best) = (score, Some(candidate));
        }
    }
    (alpha, best)
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let network = Network::load(arguments.next().ok_or("usage: search NET [FEN] [DEPTH]")?)?;
    let position = arguments.next().map_or(Ok(Position::START), |fen| fen.parse())?;
    let depth = arguments.next().map_or(Ok(4), |depth| depth.parse())?;

    let evaluator = Evaluator::new(network);
    let mut stack = AccumulatorStack::new(&evaluator, &position);
    let board = Board::try_from(&position)?;
    match search(&mut stack, &board, depth, -2 * MATE, 2 * MATE) {
        (score, Some(best)) => println!("{} scores {score}", display_uci_move(&board, best)),
        (score, None) => println!("no move; the position scores {score}"),
    }
    Ok(())
}

fn main() {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
