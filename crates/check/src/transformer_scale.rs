//! Whether a net was quantized at the scale that its engine takes it at.
//!
//! A `.nnue` file does not record the scale, and engine and evaluator agree either way. But a trained net predicts
//! search scores best at the scale that it was trained for.

use nnue_eval::{Evaluation, Position};
use nnue_format::spec::AccumulatorActivation;
use nnue_format::{AnyNetwork, Part, Scales, Values, ValuesMut};
use rayon::prelude::*;

use crate::CheckedNet;
use crate::net::evaluate_variant;

/// The scale that some trainers use for every net.
const ALTERNATIVE_SCALE: i32 = 255;
/// The scale, in internal units, of the sigmoid that maps a score to a win probability.
const SIGMOID_WIDTH: f64 = 600.0;
/// A net that explains less of the scores at either scale is too weak to judge.
const MIN_EXPLAINED_VARIANCE: f64 = 0.5;

/// How well a net predicts search scores as it is, and with its transformer rescaled.
#[derive(Clone, Copy, Debug)]
pub struct ScaleTest {
    /// The scale that the engine takes, and the other common one.
    pub scales: [i32; 2],
    /// The fraction of the scores' variance that the net explains if it is quantized at each of them.
    pub explained_variances: [f64; 2],
    /// Whether the other scale fits clearly better.
    pub is_wrong_scale: bool,
}

impl ScaleTest {
    /// Tests `net` on quiet `positions` and their search `scores`.
    pub fn run(net: &CheckedNet<'_>, positions: &[Position], scores: &[i32]) -> Self {
        let scores: Vec<f64> = scores.iter().copied().map(apply_sigmoid).collect();
        let fit = |evaluations: Vec<Evaluation>| {
            let values: Vec<f64> = evaluations.iter().map(|evaluation| apply_sigmoid(evaluation.value)).collect();
            compute_explained_variance(&values, &scores)
        };
        // An engine treats the saturation point as 1.0, regardless of the net's description.
        let (scale, classic_scale) = (net.spec.transformer.max, Scales::CLASSIC.transformer);
        let other_scale = if scale == classic_scale { ALTERNATIVE_SCALE } else { classic_scale };
        let original = fit(net.evaluate_all(positions));
        let rescaled = fit(evaluate_variant(&rescale(net, scale as f32 / other_scale as f32), positions));
        // A product squares a wrong factor, so its threshold is lower.
        let max_error_ratio =
            if net.spec.transformer.activation == AccumulatorActivation::Identity { 0.92 } else { 0.75 };
        Self {
            scales: [scale, other_scale],
            explained_variances: [original, rescaled],
            is_wrong_scale: rescaled > MIN_EXPLAINED_VARIANCE && 1.0 - rescaled < max_error_ratio * (1.0 - original),
        }
    }
}

fn apply_sigmoid(value: i32) -> f64 {
    (f64::from(value) / (2.0 * SIGMOID_WIDTH)).tanh()
}

/// The squared correlation, which is independent of the scale of a net's outputs.
fn compute_explained_variance(values: &[f64], scores: &[f64]) -> f64 {
    let covariance = |a: &[f64], b: &[f64]| {
        let products: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
        products - a.iter().sum::<f64>() * b.iter().sum::<f64>() / a.len() as f64
    };
    let variance_product = covariance(values, values) * covariance(scores, scores);
    if variance_product > 1e-9 { covariance(values, scores).max(0.0).powi(2) / variance_product } else { 0.0 }
}

fn rescale(net: &CheckedNet<'_>, factor: f32) -> AnyNetwork {
    let scale = |weight: f32| weight * factor + 0.5f32.copysign(weight);
    let mut network = net.network.clone();
    for part in (0..net.spec.blocks.len()).map(Part::Table).chain([Part::TransformerBias]) {
        network.fill(part, |values| match values {
            ValuesMut::I8(values) => values.par_iter_mut().for_each(|value| *value = scale((*value).into()) as i8),
            ValuesMut::I16(values) => values.par_iter_mut().for_each(|value| *value = scale((*value).into()) as i16),
            ValuesMut::I32(values) => values.par_iter_mut().for_each(|value| *value = scale(*value as f32) as i32),
            ValuesMut::F32(values) => values.par_iter_mut().for_each(|value| *value *= factor),
        });
    }
    network
}

/// The L2 norm of the feature transformer's weights, which is independent of the neuron order, in units of
/// the value at which an accumulator saturates.
pub fn compute_transformer_norm(net: &CheckedNet<'_>) -> f64 {
    fn sum_squares<T: Copy + Into<f64>>(values: &[T]) -> f64 {
        values.iter().map(|&value| value.into().powi(2)).sum()
    }
    let tables = (0..net.spec.blocks.len()).map(|table| match net.network.values(Part::Table(table)) {
        Values::I8(values) => sum_squares(&values),
        Values::I16(values) => sum_squares(&values),
        Values::I32(values) => sum_squares(&values),
        Values::F32(values) => sum_squares(&values),
    });
    tables.sum::<f64>().sqrt() / f64::from(net.spec.transformer.max)
}
