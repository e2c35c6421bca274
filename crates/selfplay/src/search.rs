//! A plain alpha-beta search with a net, meant for a few plies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nnue_data::MATE;
use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::Position;
use nnue_features::cozy_chess::{Board, Move};

use crate::exchange;
use crate::scores::compute_score;

/// The maximum search ply, which bounds long sequences of captures and checks.
const MAX_PLY: i32 = 16;

/// The alpha-beta bounds, and the remaining full-width depth.
#[derive(Clone, Copy)]
pub(crate) struct SearchWindow {
    pub(crate) alpha: i32,
    pub(crate) beta: i32,
    pub(crate) depth: u32,
}

/// The scores after a move, for the side that plays it.
pub(crate) struct Scores {
    /// Exact within the window, and a bound beyond it.
    pub(crate) searched: i32,
    /// The net's value right after the move, if the search computed it.
    pub(crate) static_score: Option<i32>,
}

pub(crate) struct Search<'net> {
    stack: AccumulatorStack<'net>,
    /// The untried moves of all nodes on the current line, with their priorities.
    moves: Vec<(i32, Move)>,
    ply: i32,
    interrupt: Arc<AtomicBool>,
}

impl<'net> Search<'net> {
    pub(crate) fn new(evaluator: &'net Evaluator, interrupt: Arc<AtomicBool>) -> Self {
        Self { stack: AccumulatorStack::new(evaluator, &Position::START), moves: Vec::new(), ply: 0, interrupt }
    }

    /// Returns the net's score of the new root.
    pub(crate) fn start_from(&mut self, root: &Position) -> i16 {
        self.stack.reset(root);
        compute_score(&mut self.stack)
    }

    /// Searches `next`, which is one move from the current position. `window` is the mover's.
    pub(crate) fn try_move(&mut self, next: &Board, window: SearchWindow) -> Scores {
        let window = SearchWindow { alpha: -window.beta, beta: -window.alpha, depth: window.depth.saturating_sub(1) };
        self.stack.push(&Position::from(next));
        self.ply += 1;
        let can_stand_pat = window.depth == 0 && next.checkers().is_empty() || self.ply >= MAX_PLY;
        let stand_pat = can_stand_pat.then(|| i32::from(compute_score(&mut self.stack)));
        let searched = match stand_pat {
            Some(score) if score >= window.beta || self.ply >= MAX_PLY => score,
            _ => self.search_moves(next, stand_pat, window),
        };
        self.ply -= 1;
        self.stack.pop();
        Scores { searched: -searched, static_score: stand_pat.map(|score| -score) }
    }

    /// With a `stand_pat` score, this is a quiescence search over the moves that win material.
    fn search_moves(&mut self, board: &Board, stand_pat: Option<i32>, mut window: SearchWindow) -> i32 {
        let first = self.moves.len();
        self.add_moves(board, stand_pat.is_some());
        if self.moves.len() == first {
            let is_mated = !board.checkers().is_empty();
            return stand_pat.unwrap_or(if is_mated { self.ply - MATE } else { 0 });
        }
        self.moves[first..].sort_by_key(|&(priority, _)| priority);
        let mut best = stand_pat.unwrap_or(-MATE);
        for index in (first..self.moves.len()).rev() {
            window.alpha = window.alpha.max(best);
            // Once `interrupt` is set, the caller discards the result.
            if window.alpha >= window.beta || (window.depth > 0 && self.interrupt.load(Ordering::SeqCst)) {
                break;
            }
            let mut next = board.clone();
            next.play_unchecked(self.moves[index].1);
            best = best.max(self.try_move(&next, window).searched);
        }
        self.moves.truncate(first);
        best
    }

    fn add_moves(&mut self, board: &Board, winning_only: bool) {
        if winning_only {
            return exchange::for_each_winning_move(board, |gain, mv| self.moves.push((gain, mv)));
        }
        board.generate_moves(|piece_moves| {
            let with_priority = |mv| (exchange::compute_immediate_gain(board, mv), mv);
            self.moves.extend(piece_moves.into_iter().map(with_priority));
            false
        });
    }
}
