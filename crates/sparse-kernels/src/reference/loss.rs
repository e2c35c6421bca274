//! The loss of one position, straight from the formulas that [`Loss`] documents.
//!
//! It is computed in `f32`, as in nnue-pytorch, whose losses it is compared with to the last bits.

use crate::{Label, Loss, WinModel};

/// A position's terms in the batch's weighted mean.
pub(super) struct PositionLoss {
    /// The error times the position's weight.
    pub(super) error: f32,
    /// The derivative of `error` with respect to the evaluation.
    pub(super) derivative: f32,
}

/// The expected result, and its derivative with respect to `value`.
fn compute_expected_result(model: WinModel, value: f32) -> (f32, f32) {
    let WinModel { offset, scaling } = model;
    let [win, loss] = [value - offset, -value - offset].map(|x| 1.0 / (1.0 + (-x / scaling).exp()));
    ((1.0 + win - loss) / 2.0, (win * (1.0 - win) + loss * (1.0 - loss)) / scaling / 2.0)
}

fn predict_result(loss: &Loss, label: &Label) -> f32 {
    let mut score = label.score;
    if let Some(remap) = loss.remap.filter(|_| score.abs() >= 31755.0) {
        let plies_to_mate = (32000.0 - score.abs()).max(0.0);
        score = score.signum() * (remap.base + remap.scale * remap.decay.powf(plies_to_mate));
    }
    let variant = loss.variants.get(usize::from(label.loss_variant));
    compute_expected_result(variant.map_or(loss.score, |variant| variant.score), score).0
}

pub(super) fn compute_weight(loss: &Loss, label: &Label) -> f32 {
    let p = predict_result(loss, label);
    let gain = loss.weight_gain.exp2() - 1.0;
    let factor = loss.variants.get(usize::from(label.loss_variant)).map_or(1.0, |variant| variant.weight);
    match gain {
        0.0 => factor,
        _ => factor * (1.0 + gain * ((p - 0.5).powi(2) * p * (1.0 - p)).powf(loss.weight_exponent)),
    }
}

pub(super) fn compute_position_loss(loss: &Loss, label: &Label, lambda: f32, evaluation: f32) -> PositionLoss {
    let target = lambda * predict_result(loss, label) + (1.0 - lambda) * label.result;
    let (expected, expected_derivative) = compute_expected_result(loss.evaluation, evaluation);
    let (difference, exponent, weight) = (expected - target, loss.exponent, compute_weight(loss, label));
    let factor = if difference > 0.0 { weight * (1.0 + loss.asymmetry) } else { weight };
    let sign = if difference == 0.0 { 0.0 } else { difference.signum() };
    PositionLoss {
        error: factor * difference.abs().powf(exponent),
        derivative: factor * exponent * difference.abs().powf(exponent - 1.0) * sign * expected_derivative,
    }
}
