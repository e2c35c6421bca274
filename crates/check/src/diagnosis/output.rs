//! Mistakes after the last layer: the sign and the scale of the printed value.

use nnue_eval::Evaluation;

use super::experiment::{Experiment, MIN_POSITIONS, select_best};
use crate::{Scaling, ValuePair};

pub(super) fn diagnose_sign(experiment: &Experiment<'_>) -> Option<String> {
    let mut evaluations = experiment.net.evaluate_all(experiment.comparison.positions());
    let mut other_pov = experiment.comparison.clone();
    other_pov.conventions.is_white_pov ^= true;
    let description = match other_pov.conventions.is_white_pov {
        true => {
            "wrong sign: the engine's value is for White, not for the side to move; pass --white-pov if that is intended"
        }
        false => "wrong sign: the engine's value is for the side to move; leave out --white-pov",
    };
    let pov_finding = experiment.accept_result(description, &other_pov.compare(&evaluations));
    evaluations.iter_mut().for_each(|Evaluation { value, .. }| *value = value.wrapping_neg());
    let negated = experiment.comparison.compare(&evaluations);
    select_best([
        pov_finding,
        experiment.accept_result("wrong sign: the engine's value is the negative of the net's", &negated),
    ])
}

pub(super) fn diagnose_scale(experiment: &Experiment<'_>) -> Option<String> {
    let Experiment { net, comparison, result } = *experiment;
    if comparison.conventions.fits_scaling || 2 * result.mismatch_count() <= result.pairs.len().max(MIN_POSITIONS) {
        return None;
    }
    let mut fitted = comparison.clone();
    fitted.conventions.fits_scaling = result.pairs.len() >= Scaling::MIN_POSITIONS;
    let fitted = fitted.compare(&net.evaluate_all(comparison.positions()));
    let scaling = fitted.scaling.as_ref().filter(|_| fitted.mismatch_count() == 0);
    let factor = find_constant_factor(&result.pairs, comparison.units().step());
    match (scaling, factor) {
        (_, Some(factor)) if scaling.is_none_or(Scaling::is_constant) => Some(format!(
            "wrong scale: the engine's numbers are about {factor:.3} times ours. It plays this net, with another output \
             scale or pawn value; --pawn-value sets the latter, and --fit-scaling accepts any"
        )),
        (Some(scaling), _) => Some(format!(
            "wrong scale: the engine's numbers follow from ours by {scaling}. If it scales its evaluation by \
             material or adds a tempo on purpose, pass --fit-scaling"
        )),
        (None, _) => None,
    }
}

/// `step` is the difference between two numbers that the engine can print.
fn find_constant_factor(pairs: &[ValuePair], step: f64) -> Option<f64> {
    let sum = |term: fn(&ValuePair) -> f64| pairs.iter().map(term).sum::<f64>();
    let factor = sum(|pair| pair.expected * pair.actual) / sum(|pair| pair.expected * pair.expected);
    // A pawn value that depends on the material makes the factor vary by a few percent.
    let fits = |pair: &ValuePair| {
        (factor * pair.expected - pair.actual).abs() <= step * (1.0 + factor) + 0.1 * pair.actual.abs()
    };
    // Near 1, that allowance would also cover a difference in rounding.
    (factor > 0.0 && (factor - 1.0).abs() > 0.002 && pairs.iter().all(fits)).then_some(factor)
}
