//! Time controls.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use nnue_features::Color;
use nnue_uci::Time;

const MAX_SECONDS: f64 = 1e6;

/// The time that a player gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeControl {
    /// A fixed time per move. Exceeding it does not lose the game.
    PerMove(Duration),
    /// A clock, which loses the game when it runs out.
    Clock {
        /// The moves after which `base` is added again; `None` if it is for the whole game.
        moves: Option<NonZeroU32>,
        /// The initial time.
        base: Duration,
        /// The time added per move.
        increment: Duration,
    },
}

/// A string is not a valid time control.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("expected seconds, from 0.001 to a million, as in 60, 10+0.1 or 40/60+0.5")]
pub struct ParseTimeControlError;

/// `[MOVES/]SECONDS[+INCREMENT]`.
impl FromStr for TimeControl {
    type Err = ParseTimeControlError;

    fn from_str(text: &str) -> Result<Self, ParseTimeControlError> {
        let parse_seconds = |text: &str, min_seconds: f64| match text.trim().parse() {
            Ok(seconds) if (min_seconds..=MAX_SECONDS).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(ParseTimeControlError),
        };
        let (moves, rest) = match text.split_once('/') {
            Some((moves, rest)) => (Some(moves.trim().parse().or(Err(ParseTimeControlError))?), rest),
            None => (None, text),
        };
        let (base, increment) = rest.split_once('+').unwrap_or((rest, "0"));
        Ok(Self::Clock { moves, base: parse_seconds(base, 0.001)?, increment: parse_seconds(increment, 0.0)? })
    }
}

/// Formats it as in PGN.
impl fmt::Display for TimeControl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PerMove(time) => write!(f, "{}/move", time.as_secs_f64()),
            Self::Clock { moves, base, increment } => {
                moves.iter().try_for_each(|moves| write!(f, "{moves}/"))?;
                write!(f, "{}+{}", base.as_secs_f64(), increment.as_secs_f64())
            }
        }
    }
}

/// Both players' time in one game, White's first.
pub(crate) struct Clocks {
    controls: [Option<TimeControl>; 2],
    remaining: [Duration; 2],
    move_counts: [u32; 2],
}

impl Clocks {
    pub(crate) fn new(controls: [Option<TimeControl>; 2]) -> Self {
        let remaining = controls.map(|control| match control {
            Some(TimeControl::Clock { base, .. }) => base,
            _ => Duration::ZERO,
        });
        Self { controls, remaining, move_counts: [0; 2] }
    }

    /// The time to send to `mover`. An opponent without a clock is reported to have the same time.
    pub(crate) fn get_time(&self, mover: Color) -> Option<Time> {
        let stm = mover as usize;
        let (moves, stm_increment) = match self.controls[stm]? {
            TimeControl::PerMove(time) => return Some(Time::PerMove(time)),
            TimeControl::Clock { moves, increment, .. } => (moves, increment),
        };
        let reported = [0, 1].map(|side| match self.controls[side] {
            Some(TimeControl::Clock { increment, .. }) => (self.remaining[side], increment),
            _ => (self.remaining[stm], stm_increment),
        });
        Some(Time::Clocks {
            mover,
            left: reported.map(|(left, _)| left),
            increments: reported.map(|(_, increment)| increment),
            moves_to_go: moves.map(|moves| moves.get() - self.move_counts[stm] % moves),
        })
    }

    /// Deducts `time` from the clock of `mover`. Returns false if that exceeds the clock by more than `margin`.
    pub(crate) fn deduct_time(&mut self, mover: Color, time: Duration, margin: Duration) -> bool {
        let stm = mover as usize;
        let Some(TimeControl::Clock { moves, base, increment }) = self.controls[stm] else {
            return true;
        };
        let is_in_time = time.saturating_sub(margin) <= self.remaining[stm];
        self.remaining[stm] = self.remaining[stm].saturating_sub(time) + increment;
        self.move_counts[stm] += 1;
        if moves.is_some_and(|moves| self.move_counts[stm] % moves == 0) {
            self.remaining[stm] += base;
        }
        is_in_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_gains_its_increment_and_its_next_period() {
        let ms = Duration::from_millis;
        let mut clocks = Clocks::new([None, Some("2/1+0.1".parse().unwrap())]);
        let reported = |left, moves_to_go| Time::Clocks {
            mover: Color::Black,
            left: [ms(left); 2],
            increments: [ms(100); 2],
            moves_to_go: Some(moves_to_go),
        };
        assert_eq!(clocks.get_time(Color::White), None);
        assert_eq!(clocks.get_time(Color::Black), Some(reported(1000, 2)));
        assert!(clocks.deduct_time(Color::Black, ms(400), ms(50)));
        assert_eq!(clocks.get_time(Color::Black), Some(reported(700, 1)));
        assert!(clocks.deduct_time(Color::Black, ms(750), ms(50)));
        assert_eq!(clocks.get_time(Color::Black), Some(reported(1100, 2)));
        assert!(!clocks.deduct_time(Color::Black, ms(1151), ms(50)));
    }

    #[test]
    fn parsing_validates_the_text() {
        for text in ["10+0.1", "40/60+0"] {
            assert_eq!(text.parse::<TimeControl>().unwrap().to_string(), text);
        }
        for text in ["", "0", "-1", "nan", "1e30", "0/10", "10+", "1:30"] {
            assert!(text.parse::<TimeControl>().is_err(), "{text}");
        }
    }
}
