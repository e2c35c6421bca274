//! Choosing moves with a net, using few evaluations.
//!
//! A quiet move's gain changes little between turns. So the player keeps a history table, and searches only
//! captures and a few candidates: moves with a high history value, and untried ones.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use nnue_data::{MATE, Outcome};
use nnue_eval::Evaluator;
use nnue_features::Position;
use nnue_features::cozy_chess::{Board, Move};
use nnue_games::Game;
use rand::RngExt;

use crate::game::{GameRng, MoveChoice, Player};
use crate::search::{Search, SearchWindow};
use crate::{Error, exchange};

/// The assumed gain of an untried move, in centipawns.
const UNTRIED_GAIN: i32 = -30;
/// The maximum random noise added to a move's priority, in centipawns.
const MAX_NOISE: i32 = 30;
/// Ranks a capture above all quiet moves, or a move that loses material below them.
const PRIORITY_STEP: i32 = 1 << 24;

/// The search settings of a [`NetPlayer`].
#[derive(Clone, Copy)]
pub struct NetPlayerConfig {
    /// The full-width search depth, in plies.
    pub depth: u32,
    /// The number of quiet moves to search in each position, besides captures; at least 1.
    pub candidates: u8,
    /// The percentage of moves that have one candidate, chosen at random; at most 100.
    pub random_moves: u8,
    /// The net's internal units per 100 centipawns; at least 1.
    pub pawn_value: u32,
}

impl NetPlayerConfig {
    #[inline]
    fn to_units(self, centipawns: i32) -> i32 {
        let units = i64::from(centipawns) * i64::from(self.pawn_value) / 100;
        units.clamp((-MATE).into(), MATE.into()) as i32
    }

    #[inline]
    fn to_centipawns(self, units: i32) -> i32 {
        (i64::from(units) * 100 / i64::from(self.pawn_value)) as i32
    }
}

/// A player that searches with a net, and scores each position with the net's static evaluation.
pub struct NetPlayer<'net> {
    search: Search<'net>,
    config: NetPlayerConfig,
    /// What each quiet move gained when it was last tried in this game, by [`get_history_index`].
    history: Vec<i32>,
    /// The root's untried moves, with their priorities.
    moves: Vec<(i32, Move)>,
}

impl<'net> NetPlayer<'net> {
    /// Creates a player whose searches end early, with an arbitrary move, once `interrupt` is set.
    pub fn new(evaluator: &'net Evaluator, config: NetPlayerConfig, interrupt: Arc<AtomicBool>) -> Self {
        Self { search: Search::new(evaluator, interrupt), config, history: vec![0; 2 * 64 * 64], moves: Vec::new() }
    }

    fn prioritize_moves(&mut self, board: &Board, is_random: bool, rng: &mut GameRng) {
        let noise = self.config.to_units(MAX_NOISE).max(MAX_NOISE);
        self.moves.clear();
        board.generate_moves(|piece_moves| {
            for mv in piece_moves {
                let priority = match exchange::compute_immediate_gain(board, mv) {
                    0 if is_random => 0,
                    0 => self.history[get_history_index(board, mv)],
                    gain => gain * PRIORITY_STEP,
                };
                self.moves.push((priority + rng.random_range(0..noise), mv));
            }
            false
        });
    }

    /// The untried move with the highest priority. Moves that lose material come last.
    fn take_next_move(&mut self, board: &Board) -> Option<(i32, Move)> {
        loop {
            let index = (0..self.moves.len()).max_by_key(|&index| self.moves[index].0)?;
            let (priority, mv) = self.moves[index];
            if priority <= -PRIORITY_STEP {
                return Some(self.moves.swap_remove(index));
            }
            match exchange::evaluate_exchange(board, mv) {
                0.. => return Some(self.moves.swap_remove(index)),
                loss => self.moves[index].0 = loss * PRIORITY_STEP,
            }
        }
    }
}

impl Player for NetPlayer<'_> {
    fn new_game(&mut self) -> Result<(), Error> {
        self.history.fill(self.config.to_units(UNTRIED_GAIN));
        Ok(())
    }

    fn choose_move(&mut self, game: &Game, rng: &mut GameRng) -> Result<MoveChoice, Error> {
        let board = game.board();
        let score = self.search.start_from(&Position::from(board));
        let is_random = rng.random_ratio(self.config.random_moves.into(), 100);
        let mut remaining_candidates = if is_random { 1 } else { self.config.candidates };
        self.prioritize_moves(board, is_random, rng);

        let mut window = SearchWindow { alpha: -MATE, beta: MATE, depth: self.config.depth };
        let tries_all = usize::from(remaining_candidates) >= self.moves.len();
        // `best_material` is what the best move wins or loses in the exchanges after it, in pawns.
        let (mut best, mut best_material) = (None, i32::MIN);
        while (remaining_candidates > 0 || best_material < 0)
            && let Some((priority, mv)) = self.take_next_move(board)
        {
            let is_quiet = priority < PRIORITY_STEP;
            let mut next = board.clone();
            next.play_unchecked(mv);
            let material = exchange::compute_immediate_gain(board, mv) - exchange::find_best_gain(&next);
            // Counting material is much cheaper than evaluating.
            let is_pruned = material < best_material || material == best_material && remaining_candidates == 0;
            if is_quiet && !tries_all {
                // A pruned move counts only once material is won, to end the search.
                remaining_candidates = remaining_candidates.saturating_sub((!is_pruned || best_material > 0).into());
                if is_pruned {
                    continue;
                }
            }
            let mut searched = 0;
            if !game.previous_boards().any(|other| other.hash() == next.hash()) {
                let scores = self.search.try_move(&next, window);
                if is_quiet {
                    let after = scores.static_score.unwrap_or(scores.searched);
                    self.history[get_history_index(board, mv)] = after - i32::from(score);
                }
                let is_drawn = || {
                    let ending = Game::new(next).ending();
                    ending.is_some_and(|ending| ending.outcome(board.side_to_move()) == Outcome::Draw)
                };
                if scores.searched <= window.alpha || !is_drawn() {
                    searched = scores.searched;
                }
            }
            if searched > window.alpha {
                (window.alpha, best, best_material) = (searched, Some(mv), material);
            }
        }
        Ok(MoveChoice {
            mv: best.expect("an unfinished game has a legal move, and every move scores above -MATE"),
            score,
            centipawns: self.config.to_centipawns(window.alpha),
        })
    }
}

#[inline]
fn get_history_index(board: &Board, mv: Move) -> usize {
    (board.side_to_move() as usize * 64 + mv.from as usize) * 64 + mv.to as usize
}
