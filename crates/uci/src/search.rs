//! Search limits and results.

use std::fmt::Write;
use std::time::Duration;

use nnue_features::Color;

/// When a search stops: at whichever limit it reaches first. Give at least one, or a [`Time`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The maximum depth in plies.
    pub depth: Option<u32>,
    /// The maximum number of nodes.
    pub nodes: Option<u64>,
}

impl Limits {
    pub(crate) fn format_command(self, time: Option<Time>) -> String {
        let mut command = "go".to_owned();
        let mut add = |name, limit: Option<u128>| {
            if let Some(limit) = limit {
                write!(command, " {name} {limit}").expect("writing to a String cannot fail");
            }
        };
        // Many engines treat a time of 0 as unlimited.
        let millis = |time: Duration| Some(time.as_millis().max(1));
        match time {
            None => {}
            Some(Time::PerMove(time)) => add("movetime", millis(time)),
            Some(Time::Clocks { left, increments, moves_to_go, .. }) => {
                add("wtime", millis(left[0]));
                add("btime", millis(left[1]));
                add("winc", Some(increments[0].as_millis()));
                add("binc", Some(increments[1].as_millis()));
                add("movestogo", moves_to_go.map(u128::from));
            }
        }
        add("depth", self.depth.map(u128::from));
        add("nodes", self.nodes.map(u128::from));
        command
    }
}

/// The time that a search has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// A fixed time for the move.
    PerMove(Duration),
    /// The engine allocates time from its clock.
    Clocks {
        /// Whose clock is running.
        mover: Color,
        /// The remaining time of White and Black.
        left: [Duration; 2],
        /// What White and Black gain with each move.
        increments: [Duration; 2],
        /// The mover's moves until the next time control.
        moves_to_go: Option<u32>,
    },
}

impl Time {
    pub(crate) fn available(self) -> Duration {
        match self {
            Self::PerMove(time) => time,
            Self::Clocks { mover, left, .. } => left[mover as usize],
        }
    }
}

/// An evaluation, for the side to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Score {
    /// Hundredths of a pawn.
    Centipawns(i32),
    /// Mate in this many moves; zero or negative if the side to move is mated.
    Mate(i32),
}

impl Score {
    /// A mate counts as more than any evaluation. The result can always be negated.
    pub fn centipawns(self) -> i32 {
        match self {
            Self::Centipawns(centipawns) => centipawns.max(-i32::MAX),
            Self::Mate(1..) => i32::MAX,
            Self::Mate(_) => -i32::MAX,
        }
    }
}

/// The result of a search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    /// The move as the engine wrote it, unchecked.
    pub best_move: String,
    /// The best line's last exact score or, failing that, its last bound.
    pub score: Option<Score>,
    /// The depth of that score, or 0 if none was given.
    pub depth: u32,
}

/// Parses the output of one search.
#[derive(Default)]
pub(crate) struct SearchParser {
    exact: Option<(Score, u32)>,
    bound: Option<(Score, u32)>,
}

impl SearchParser {
    /// Returns the result when `line` ends the search.
    pub(crate) fn parse_line(&mut self, line: &str) -> Option<Search> {
        let mut words = line.split_ascii_whitespace();
        match words.next()? {
            "bestmove" => {
                let (score, depth) = self.exact.or(self.bound).unzip();
                Some(Search {
                    best_move: words.next().unwrap_or_default().to_owned(),
                    score,
                    depth: depth.unwrap_or(0),
                })
            }
            "info" => {
                self.parse_info(words.take_while(|&word| word != "string"));
                None
            }
            _ => None,
        }
    }

    fn parse_info<'a>(&mut self, mut words: impl Iterator<Item = &'a str>) {
        let (mut score, mut depth, mut exact) = (None, 0, true);
        while let Some(word) = words.next() {
            let mut number = || words.next()?.parse::<i32>().ok();
            match word {
                "multipv" if number() != Some(1) => return,
                "depth" => depth = number().unwrap_or(0).unsigned_abs(),
                "cp" => score = number().map(Score::Centipawns),
                "mate" => score = number().map(Score::Mate),
                "lowerbound" | "upperbound" => exact = false,
                _ => {}
            }
        }
        let slot = if exact { &mut self.exact } else { &mut self.bound };
        *slot = score.map(|score| (score, depth)).or(*slot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_score(lines: &[&str]) -> Option<Score> {
        let mut parser = SearchParser::default();
        assert!(lines.iter().all(|line| parser.parse_line(line).is_none()));
        parser.parse_line("bestmove e2e4 ponder e7e5").unwrap().score
    }

    #[test]
    fn the_last_exact_score_of_the_best_line_counts() {
        let bound = "info depth 3 score cp 99 lowerbound";
        assert_eq!(parse_score(&["info string score cp 5"]), None);
        assert_eq!(parse_score(&[bound]), Some(Score::Centipawns(99)));
        let lines = [
            "info depth 1 score cp 10 pv e2e4",
            "info depth 2 multipv 1 score mate -3 pv e2e4",
            "info depth 2 score cp -50 multipv 2 pv d2d4",
            "info depth 3 currmove e2e4",
            bound,
        ];
        assert_eq!(parse_score(&lines), Some(Score::Mate(-3)));
    }
}
