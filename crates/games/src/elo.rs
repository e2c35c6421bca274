//! Elo from pairs of games.
//!
//! The two games from one opening are not independent, so the sample is the pair.

use std::f64::consts::{LN_10, SQRT_2};

use nnue_data::Outcome;

/// The fraction of a pair's points that each count of a [`Pentanomial`] corresponds to.
pub(crate) const SCORES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
/// Normalized Elo for a lead of one standard deviation of a pair's score.
pub(crate) const NORMALIZED_ELO_PER_DEVIATION: f64 = 800.0 / LN_10 / SQRT_2;
/// The probability of each tail beyond a 95% interval.
const TAIL_PROBABILITY: f64 = 0.025;
/// The half-width of that interval, in standard errors.
const Z_SCORE: f64 = 1.959_963_984_540_054;

/// The numbers of pairs in which a player took 0, 0.5, 1, 1.5 and 2 points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pentanomial(pub [u64; 5]);

/// A player's strength against its opponent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The player's fraction of the points.
    pub score: f64,
    /// The logistic Elo of that score. It is finite: a side without points is given a quarter point.
    pub elo: f64,
    /// The 95% confidence interval. An end is infinite if the games do not bound it.
    pub interval: [f64; 2],
    /// Normalized Elo and its 95% error; `None` if all pairs had the same result.
    pub normalized: Option<(f64, f64)>,
    /// The likelihood of superiority: the probability that the player is the stronger.
    pub los: f64,
}

impl Estimate {
    /// Half the width of the interval.
    pub fn error(&self) -> f64 {
        (self.interval[1] - self.interval[0]) / 2.0
    }
}

impl Pentanomial {
    /// Counts a pair.
    pub fn add(&mut self, outcomes: [Outcome; 2]) {
        self.0[(2 + outcomes[0] as i8 + outcomes[1] as i8) as usize] += 1;
    }

    /// The number of pairs.
    pub fn pairs(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Estimates the Elo; `None` without pairs.
    pub fn estimate(&self) -> Option<Estimate> {
        let pairs = Some(self.pairs()).filter(|&pairs| pairs > 0)? as f64;
        let (score, deviation) = compute_mean_and_deviation(self.0.map(|count| count as f64));
        let (lead, standard_error) = (score - 0.5, deviation / pairs.sqrt());
        let (interval, los) = if deviation > 0.0 {
            let margin = Z_SCORE * standard_error;
            let los = 0.5 * libm::erfc(-lead / standard_error / SQRT_2);
            ([score - margin, score + margin], los)
        } else {
            // The sample variance is zero, but this fraction of pairs could end differently without being observed.
            let unobserved_fraction = 1.0 - TAIL_PROBABILITY.powf(1.0 / pairs);
            let interval = [score - unobserved_fraction * score, score + unobserved_fraction * (1.0 - score)];
            // The sign test.
            let sign = f64::from(i8::from(lead > 0.0) - i8::from(lead < 0.0));
            (interval, 0.5 + sign * (0.5 - 0.5f64.powf(pairs + 1.0)))
        };
        let quarter_point = 0.125 / pairs;
        let normalized =
            [lead / deviation, Z_SCORE / pairs.sqrt()].map(|deviations| deviations * NORMALIZED_ELO_PER_DEVIATION);
        Some(Estimate {
            score,
            elo: score_to_elo(score.clamp(quarter_point, 1.0 - quarter_point)),
            interval: interval.map(|score| score_to_elo(score.clamp(0.0, 1.0))),
            normalized: (deviation > 0.0).then_some(normalized.into()),
            los,
        })
    }
}

fn score_to_elo(score: f64) -> f64 {
    400.0 * (score / (1.0 - score)).log10()
}

pub(crate) fn elo_to_score(elo: f64) -> f64 {
    1.0 / (1.0 + 10f64.powf(-elo / 400.0))
}

/// The mean and standard deviation of a pair's score, given the frequency of each score.
pub(crate) fn compute_mean_and_deviation(weights: [f64; 5]) -> (f64, f64) {
    let average = |term: &dyn Fn(f64) -> f64| {
        let terms = SCORES.iter().zip(weights).map(|(&score, weight)| weight * term(score));
        terms.sum::<f64>() / weights.iter().sum::<f64>()
    };
    let mean = average(&|score| score);
    (mean, average(&|score| (score - mean).powi(2)).sqrt())
}
