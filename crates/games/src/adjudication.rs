//! Adjudication of a game by its scores.

use nnue_features::Color;

use crate::Ending;

/// The adjudication thresholds. Scores are in centipawns, and those of both players count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjudication {
    /// A side wins when it leads by at least this much for `win_plies`.
    pub win_score: u32,
    /// Consecutive plies; 0 disables win adjudication.
    pub win_plies: u32,
    /// A game is drawn when neither side leads by more than this for `draw_plies`.
    pub draw_score: u32,
    /// Consecutive plies; 0 disables draw adjudication.
    pub draw_plies: u32,
    /// Plies before scores can decide a draw.
    pub draw_after: u32,
    /// A game of this many plies is drawn.
    pub max_plies: u32,
}

impl Adjudication {
    /// The thresholds that the commands use unless told otherwise.
    pub const DEFAULT: Self =
        Self { win_score: 1000, win_plies: 6, draw_score: 5, draw_plies: 12, draw_after: 70, max_plies: 400 };
}

/// Tracks the scores of one game and adjudicates it.
#[derive(Clone, Debug)]
pub struct Adjudicator {
    rules: Adjudication,
    ply_count: u32,
    /// For each color, the consecutive plies with a winning score.
    win_streaks: [u32; 2],
    /// The consecutive plies with a drawn score.
    draw_streak: u32,
}

impl Adjudicator {
    /// Creates an adjudicator for a new game.
    pub fn new(rules: Adjudication) -> Self {
        Self { rules, ply_count: 0, win_streaks: [0; 2], draw_streak: 0 }
    }

    /// Records a ply, with the mover's `score` in centipawns if it reported one.
    #[inline]
    pub fn record_score(&mut self, mover: Color, score: Option<i32>) {
        let extend = |streak: &mut u32, condition: &dyn Fn(i64) -> bool| {
            let condition = score.is_some_and(|score| condition(score.into()));
            *streak = if condition { *streak + 1 } else { 0 };
        };
        let [win, draw] = [self.rules.win_score, self.rules.draw_score].map(i64::from);
        extend(&mut self.win_streaks[mover as usize], &|score| score >= win);
        extend(&mut self.win_streaks[!mover as usize], &|score| score <= -win);
        extend(&mut self.draw_streak, &|score| score.abs() <= draw);
        self.ply_count += 1;
    }

    /// The adjudicated ending, if the plies so far decide the game.
    #[inline]
    pub fn ending(&self) -> Option<Ending> {
        let rules = &self.rules;
        let is_long_enough = |streak: u32, plies: u32| plies > 0 && streak >= plies;
        let has_won = |&color: &Color| is_long_enough(self.win_streaks[color as usize], rules.win_plies);
        if let Some(winner) = Color::ALL.into_iter().find(has_won) {
            Some(Ending::AdjudicatedWin(winner))
        } else if self.ply_count >= rules.draw_after && is_long_enough(self.draw_streak, rules.draw_plies) {
            Some(Ending::AdjudicatedDraw)
        } else {
            (self.ply_count >= rules.max_plies).then_some(Ending::TooLong)
        }
    }
}
