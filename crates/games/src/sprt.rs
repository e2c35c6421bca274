//! The generalized sequential probability ratio test, on pairs.
//!
//! Under each hypothesis it finds the maximum-likelihood distribution of a pair's score, and compares the two
//! likelihoods. This is Michel Van den Bergh's method, which fishtest uses.

use std::array;

use crate::Pentanomial;
use crate::elo::{NORMALIZED_ELO_PER_DEVIATION, SCORES, compute_mean_and_deviation, elo_to_score};

const MAX_BOUND: f64 = 100.0;
/// Replaces a count of 0, so that a hypothesis may give weight to a result not yet observed.
const PSEUDOCOUNT: f64 = 1e-3;
const BISECTION_STEPS: usize = 100;
const LINEARIZATION_STEPS: usize = 20;

/// The unit of a test's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EloModel {
    /// The lead in standard deviations, so a test's length does not depend on the rate of draws.
    Normalized,
    /// The standard Elo, which is a function of the score.
    Logistic,
}

/// The parameters of a test are invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSprt {
    /// The Elo bounds are invalid.
    #[error("the bounds of an SPRT must be increasing, and range from -{MAX_BOUND} to {MAX_BOUND}")]
    Bounds,
    /// The error rates are invalid.
    #[error("alpha and beta must be above 0 and below 0.5")]
    Rates,
}

/// Tests whether a player leads by the first of two bounds (H0) or by the second (H1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sprt {
    model: EloModel,
    bounds: [f64; 2],
    thresholds: [f64; 2],
}

impl Sprt {
    /// `alpha` is the probability of passing under H0, and `beta` that of failing under H1.
    ///
    /// # Errors
    ///
    /// If `bounds` are not increasing or are out of range, or `alpha` or `beta` is not between 0 and 0.5.
    pub fn new(model: EloModel, bounds: [f64; 2], alpha: f64, beta: f64) -> Result<Self, BadSprt> {
        if !(bounds[0] < bounds[1] && bounds.iter().all(|elo| elo.abs() <= MAX_BOUND)) {
            return Err(BadSprt::Bounds);
        }
        if ![alpha, beta].iter().all(|&rate| rate > 0.0 && rate < 0.5) {
            return Err(BadSprt::Rates);
        }
        Ok(Self { model, bounds, thresholds: [beta / (1.0 - alpha), (1.0 - beta) / alpha].map(f64::ln) })
    }

    /// The unit of the bounds.
    pub fn model(&self) -> EloModel {
        self.model
    }

    /// The Elo under H0 and under H1.
    pub fn bounds(&self) -> [f64; 2] {
        self.bounds
    }

    /// The log-likelihood ratios at which the test fails and passes.
    pub fn thresholds(&self) -> [f64; 2] {
        self.thresholds
    }

    /// The log-likelihood ratio of H1 to H0.
    pub fn llr(&self, pairs: &Pentanomial) -> f64 {
        let counts = pairs.0.map(|count| (count as f64).max(PSEUDOCOUNT));
        let total: f64 = counts.iter().sum();
        let observed = counts.map(|count| count / total);
        let [h0, h1] = self.bounds.map(|elo| match self.model {
            EloModel::Logistic => fit_distribution(observed, SCORES.map(|score| score - elo_to_score(elo))),
            EloModel::Normalized => fit_distribution_with_lead(observed, elo / NORMALIZED_ELO_PER_DEVIATION),
        });
        (0..5).map(|i| counts[i] * (h1[i] / h0[i]).ln()).sum()
    }

    /// `None` while more games are needed.
    pub fn passed(&self, pairs: &Pentanomial) -> Option<bool> {
        let (llr, [fail, pass]) = (self.llr(pairs), self.thresholds);
        (llr <= fail || llr >= pass).then_some(llr >= pass)
    }
}

/// The maximum-likelihood distribution for `observed` among those in which `values` have mean 0.
///
/// It is `observed / (1 + multiplier * values)`, and the mean decreases as the multiplier increases.
fn fit_distribution(observed: [f64; 5], values: [f64; 5]) -> [f64; 5] {
    let tilted = |multiplier: f64| array::from_fn(|i| observed[i] / (1.0 + multiplier * values[i]));
    let [mut low, mut high] = [f64::max, f64::min].map(|extremum| -1.0 / values.into_iter().fold(0.0, extremum));
    for _ in 0..BISECTION_STEPS {
        let middle = (low + high) / 2.0;
        let probabilities: [f64; 5] = tilted(middle);
        match (0..5).map(|i| probabilities[i] * values[i]).sum::<f64>() > 0.0 {
            true => low = middle,
            false => high = middle,
        }
    }
    tilted((low + high) / 2.0)
}

/// As [`fit_distribution`], among the distributions whose mean is `lead` standard deviations above 1/2. That
/// constraint is not linear, so it is linearized at the previous iterate.
fn fit_distribution_with_lead(observed: [f64; 5], lead: f64) -> [f64; 5] {
    (0..LINEARIZATION_STEPS).fold([0.2; 5], |probabilities, _| {
        let (mean, deviation) = compute_mean_and_deviation(probabilities);
        let linearized_deviation = |score: f64| (deviation + (score - mean).powi(2) / deviation) / 2.0;
        fit_distribution(observed, SCORES.map(|score| score - 0.5 - lead * linearized_deviation(score)))
    })
}
