//! The output of the `eval` command. It is not part of UCI, but Stockfish and many other engines have it.

use std::num::NonZeroU32;

use nnue_features::{Color, Position};

use crate::eval_pattern::PrintedNumber;
use crate::{EvalPattern, PawnValue};

/// The numbers in a response to `eval`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EvalOutput {
    /// The net's value for the side to move: from Stockfish 19, or a line with an integer alone.
    internal: Option<i32>,
    /// The net's value in pawns for White.
    nnue: Option<f64>,
    /// The evaluation that the search would use, in pawns for White.
    final_value: Option<f64>,
    /// The first number that matched an [`EvalPattern`].
    matched: Option<PrintedNumber>,
    /// The response's last line, for error messages.
    pub last_line: String,
    /// The line in which Stockfish reported that it could not load its net. It then exits.
    pub load_error: Option<String>,
}

impl EvalOutput {
    /// With a `pattern`, no other line gives a number.
    pub(crate) fn parse_line(&mut self, line: &str, pattern: Option<&EvalPattern>) {
        line.clone_into(&mut self.last_line);
        if let Some(pattern) = pattern {
            self.matched = self.matched.or_else(|| pattern.find_number(line));
            return;
        }
        let number_after = |label| {
            let mut words = line.strip_prefix(label)?.trim_start_matches(':').split_whitespace();
            words.next()?.parse().ok().filter(|number: &f64| number.is_finite())
        };
        if let Some(number) = number_after("NNUE evaluation") {
            match line.contains("internal units") {
                true => self.internal = Some(number as i32),
                false => self.nnue = Some(number),
            }
        } else if let Some(number) = number_after("Final evaluation") {
            self.final_value = Some(number);
        } else if let Ok(integer) = line.parse() {
            self.internal = Some(integer);
        } else if line.contains("was not loaded") {
            self.load_error = Some(line.trim_start_matches("info string ").to_owned());
        }
    }

    /// The most precise units in which this output gives the net's value. `None` if it has no number, or only pawns
    /// whose value is unknown.
    pub fn select_units(&self, pawn: Option<PawnValue>) -> Option<EvalUnits> {
        let mut candidates = vec![EvalUnits::Internal];
        candidates.extend(pawn.into_iter().flat_map(|pawn| [EvalUnits::Nnue(pawn), EvalUnits::Final(pawn)]));
        candidates.into_iter().find(|units| units.read(self).is_some())
    }
}

/// One of the numbers that an engine prints, and its units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvalUnits {
    /// Internal units for the side to move, which is exact.
    Internal,
    /// The line `NNUE evaluation`, in pawns for White.
    Nnue(PawnValue),
    /// The line `Final evaluation`, in pawns for White. Early builds of Stockfish 12 print no other.
    Final(PawnValue),
    /// The number that matches an [`EvalPattern`], for the side to move.
    Matched {
        /// The internal units that are printed as 1.
        pawn_value: u32,
        /// The number of digits after the decimal point.
        decimal_count: u8,
    },
}

impl EvalUnits {
    /// The units of `outputs` if any matched a pattern. Without `pawn_value` they are internal units.
    pub fn select_for_pattern(outputs: &[EvalOutput], pawn_value: Option<NonZeroU32>) -> Option<Self> {
        let decimal_count = outputs.iter().filter_map(|output| Some(output.matched?.decimal_count)).max()?;
        Some(Self::Matched { pawn_value: pawn_value.map_or(1, NonZeroU32::get), decimal_count })
    }

    /// Whether the number is for White, instead of the side to move.
    pub fn is_white_pov(self) -> bool {
        matches!(self, Self::Nnue(_) | Self::Final(_))
    }

    /// Whether the number is in internal units, so that nothing is rounded.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Internal | Self::Matched { pawn_value: 1, decimal_count: 0 })
    }

    /// The number of digits after the decimal point.
    pub fn decimal_count(self) -> u8 {
        match self {
            Self::Internal => 0,
            Self::Nnue(_) | Self::Final(_) => 2,
            Self::Matched { decimal_count, .. } => decimal_count,
        }
    }

    /// The difference between two consecutive numbers that the engine can print.
    pub fn step(self) -> f64 {
        0.1_f64.powi(self.decimal_count().into())
    }

    /// The number, if the engine printed it.
    pub fn read(self, output: &EvalOutput) -> Option<f64> {
        match self {
            Self::Internal => output.internal.map(f64::from),
            Self::Nnue(_) => output.nnue,
            Self::Final(_) => output.final_value,
            Self::Matched { .. } => output.matched.map(|number| number.value),
        }
    }

    /// The unrounded number that corresponds to `value`, which is in internal units for the side to move.
    pub fn compute_expected(self, value: i32, position: &Position) -> f64 {
        match (self, position.side_to_move()) {
            (Self::Internal, _) => value.into(),
            (Self::Matched { pawn_value, .. }, _) => f64::from(value) / f64::from(pawn_value),
            (Self::Nnue(pawn) | Self::Final(pawn), Color::White) => pawn.to_pawns(value, position),
            (Self::Nnue(pawn) | Self::Final(pawn), Color::Black) => -pawn.to_pawns(value, position),
        }
    }

    /// Whether `actual` equals `expected` up to the rounding of the printed number.
    pub fn is_within_rounding(self, expected: f64, actual: f64) -> bool {
        let tolerance = match self {
            _ if self.is_exact() => 0.0,
            // Another engine may truncate, where Stockfish rounds.
            Self::Matched { .. } => self.step() * (1.0 - 1e-6),
            _ => self.step() / 2.0 + 1e-9,
        };
        (expected - actual).abs() <= tolerance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_value(lines: &[&str]) -> Option<(EvalUnits, f64)> {
        let mut output = EvalOutput::default();
        lines.iter().for_each(|line| output.parse_line(line, None));
        let units = output.select_units(Some(PawnValue::Fixed(208)))?;
        Some((units, units.read(&output)?))
    }

    #[test]
    fn the_most_exact_line_is_read() {
        let pawn = PawnValue::Fixed(208);
        let lines = [
            "NNUE evaluation          -12 (side to move, internal units)",
            "NNUE evaluation:      +0.06 (white side)",
            "Final evaluation       -0.07 (white side) [with scaled NNUE, ...]",
            "info string NNUE evaluation using 5.nnue enabled",
            "Final evaluation: none (in check)",
        ];
        assert_eq!(parse_value(&lines), Some((EvalUnits::Internal, -12.0)));
        assert_eq!(parse_value(&lines[1..]), Some((EvalUnits::Nnue(pawn), 0.06)));
        assert_eq!(parse_value(&lines[2..]), Some((EvalUnits::Final(pawn), -0.07)));
        assert_eq!(parse_value(&lines[3..]), None);
    }
}
