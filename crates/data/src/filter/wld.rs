//! The model of how likely a win, a loss and a draw are, given the score and the ply.

use std::hint::select_unpredictable;

use super::probability::{PROBABILITY_ONE, to_threshold};
use crate::{Entry, Outcome};

const MAX_PLY: u16 = 240;
/// Twenty pawns.
const SCORE_LIMIT: i16 = 4160;

#[derive(Clone, Copy)]
pub(super) enum WldModel {
    /// Offset and scaling are polynomials of the ply.
    Stockfish,
    Constant {
        offset: f64,
        scaling: f64,
    },
}

impl WldModel {
    /// A win has the probability `sigmoid(coefficient * score - offset)`, a loss that of the negated score.
    fn compute_coefficient_and_offset(self, ply: u16) -> (f64, f64) {
        if let Self::Constant { offset, scaling } = self {
            return (1.0 / scaling, offset / scaling);
        }
        let m = f64::from(ply.min(MAX_PLY)) / 64.0;
        let a = ((-3.68389304 * m + 30.07065921) * m - 60.52878723) * m + 149.53378557;
        let b = 1.5 * (((-2.0181857 * m + 15.85685038) * m - 29.83452023) * m + 47.59078827);
        (100.0 / 208.0 / b, a / b)
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The probability that Stockfish's model gives to an entry's result, with which the WLD filter keeps it.
pub fn wld_keep_probability(entry: &Entry) -> f64 {
    let (coefficient, offset) = WldModel::Stockfish.compute_coefficient_and_offset(entry.ply);
    let x = coefficient * f64::from(entry.score.clamp(-SCORE_LIMIT, SCORE_LIMIT));
    let (win, loss) = (sigmoid(x - offset), sigmoid(-x - offset));
    match entry.result {
        Outcome::Win => win,
        Outcome::Loss => loss,
        Outcome::Draw => 1.0 - win - loss,
        Outcome::Unknown => 1.0,
    }
}

/// The sigmoid is tabulated from -16 to 16 in steps of 1/128.
const STEPS: usize = 4096;
const STEPS_PER_UNIT: f64 = 128.0;
const FRACTION_BITS: u32 = 16;

/// A [`WldModel`]'s probabilities to within 0.002, in integers.
pub(super) struct WldTable {
    /// By ply: the sigmoid's index, in fixed point, per unit of score and at a score of 0.
    lines: [(i32, i32); MAX_PLY as usize + 1],
    sigmoid: [u32; STEPS],
}

impl WldTable {
    pub(super) fn new(model: WldModel) -> Self {
        let middle = STEPS as f64 / 2.0;
        let to_fixed_point = |steps: f64| (steps * f64::from(1 << FRACTION_BITS)).round() as i32;
        Self {
            lines: std::array::from_fn(|ply| {
                let (coefficient, offset) = model.compute_coefficient_and_offset(ply as u16);
                (to_fixed_point(coefficient * STEPS_PER_UNIT), to_fixed_point(middle - offset * STEPS_PER_UNIT))
            }),
            sigmoid: std::array::from_fn(|step| to_threshold(sigmoid((step as f64 + 0.5 - middle) / STEPS_PER_UNIT))),
        }
    }

    #[inline(always)]
    pub(super) fn get_keep_threshold(&self, entry: &Entry) -> u32 {
        let (coefficient, center) = self.lines[usize::from(entry.ply.min(MAX_PLY))];
        // Beyond the score limit both ends of the table have been reached.
        let x = i64::from(coefficient) * i64::from(entry.score);
        let sigmoid =
            |x: i64| self.sigmoid[((i64::from(center) + x) >> FRACTION_BITS).clamp(0, STEPS as i64 - 1) as usize];
        let (win, loss) = (sigmoid(x), sigmoid(-x));
        let decisive = select_unpredictable(entry.result == Outcome::Win, win, loss);
        select_unpredictable(entry.result == Outcome::Draw, PROBABILITY_ONE.saturating_sub(win + loss), decisive)
    }
}

#[cfg(test)]
mod tests {
    use nnue_features::{Move, Position};

    use super::*;

    #[test]
    fn table_matches_the_model() {
        let table = WldTable::new(WldModel::Stockfish);
        for ply in (0..300).step_by(7) {
            for score in (-5000..5000).step_by(3).chain([i16::MIN, i16::MAX]) {
                for result in [Outcome::Loss, Outcome::Draw, Outcome::Win] {
                    let entry = Entry { position: Position::START, mv: Move::NONE, score, ply, result };
                    let tabulated = f64::from(table.get_keep_threshold(&entry)) / f64::from(PROBABILITY_ONE);
                    assert!((tabulated - wld_keep_probability(&entry)).abs() <= 0.002, "{entry:?}");
                }
            }
        }
    }
}
