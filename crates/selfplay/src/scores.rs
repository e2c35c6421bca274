//! Conversion of evaluations to the scores of entries.

use nnue_data::{clamp_evaluation, mate_score};
use nnue_eval::AccumulatorStack;
use nnue_uci::Score;

/// The net's value of the stack's position, as an entry's score.
#[inline]
pub fn compute_score(stack: &mut AccumulatorStack<'_>) -> i16 {
    clamp_evaluation(stack.evaluate().value)
}

/// Converts a UCI score to the engine's internal units, of which `pawn_value` make 100 centipawns.
pub(crate) fn to_internal_units(score: Score, pawn_value: f64) -> i16 {
    let plies = |moves: i32| moves.unsigned_abs().saturating_mul(2);
    match score {
        Score::Centipawns(centipawns) => {
            let units = (f64::from(centipawns) * pawn_value / 100.0).round();
            clamp_evaluation(units as i32)
        }
        Score::Mate(moves @ 1..) => mate_score(plies(moves) - 1),
        Score::Mate(moves) => -mate_score(plies(moves)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_scaled_and_never_wrap() {
        use Score::{Centipawns, Mate};
        let scores = [Centipawns(-50), Centipawns(20000), Mate(1), Mate(-2), Mate(i32::MAX), Mate(i32::MIN)];
        assert_eq!(scores.map(|score| to_internal_units(score, 328.0)), [-164, 31000, 31999, -31996, 31755, -31755]);
    }
}
