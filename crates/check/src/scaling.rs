//! Fitting the factor by which an engine scales a net's value.

use std::fmt;

use nnue_features::{Piece, Position};

use crate::net::MAX_CLOCK;

const FACTOR_TERMS: usize = 16;
/// The factor's terms, and a constant offset.
const PARAMETERS: usize = FACTOR_TERMS + 1;
const PIECE_VALUES: [f64; 5] = [1.0, 3.0, 3.0, 5.0, 9.0];
/// Win-rate models clamp the material to this range, whose end is the start position's.
const MATERIAL_RANGE: [f64; 2] = [17.0, 78.0];
/// Each round drops the samples that the previous one fits worst.
const TRIMMING_ROUNDS: usize = 8;
/// The allowance for a scaling rule that the terms only approximate.
const RELATIVE_TOLERANCE: f64 = 0.01;

/// One position's net value and engine value, both for the side to move and in the engine's printed units.
pub(crate) struct Sample<'a> {
    pub(crate) position: &'a Position,
    pub(crate) value: f64,
    pub(crate) actual: f64,
}

/// `actual = factor * value + offset`, where the factor is a smooth function of the material and the clock.
#[derive(Clone, Debug)]
pub struct Scaling {
    coefficients: [f64; PARAMETERS],
    /// The minimum and maximum factor among the samples that fit.
    factor_range: [f64; 2],
    /// The largest error of rounding the net's value and the printed one.
    rounding_error: f64,
}

impl Scaling {
    /// With fewer positions, the fit could absorb a mistake.
    pub const MIN_POSITIONS: usize = 100;

    /// Fits by trimmed least squares, so that a minority of wrong values does not distort the result.
    pub(crate) fn fit(samples: &[Sample<'_>], rounding_error: f64) -> Self {
        let mut scaling = Self { coefficients: [0.0; PARAMETERS], factor_range: [0.0; 2], rounding_error };
        let samples: Vec<_> = samples.iter().filter(|sample| sample.actual.is_finite()).collect();
        let mut inliers = samples.clone();
        for _ in 0..TRIMMING_ROUNDS {
            scaling.coefficients = solve_least_squares(&inliers);
            let compute_error =
                |sample: &Sample<'_>| (scaling.apply(sample.value, sample.position) - sample.actual).abs();
            let mut errors: Vec<f64> = samples.iter().map(|sample| compute_error(sample)).collect();
            errors.sort_by(f64::total_cmp);
            let median = errors.get(errors.len() / 2).copied().unwrap_or(0.0);
            inliers.clone_from(&samples);
            inliers.retain(|sample| compute_error(sample) <= median || scaling.accepts(sample));
        }
        let factors = inliers.iter().map(|sample| scaling.compute_factor(sample.position));
        let factor_range = [factors.clone().fold(f64::INFINITY, f64::min), factors.fold(f64::NEG_INFINITY, f64::max)];
        Self { factor_range, ..scaling }
    }

    pub(crate) fn apply(&self, value: f64, position: &Position) -> f64 {
        value * self.compute_factor(position) + self.coefficients[FACTOR_TERMS]
    }

    /// A factor that is not positive would hide a wrong sign, or an engine that ignores the net.
    pub(crate) fn accepts(&self, sample: &Sample<'_>) -> bool {
        let factor = self.compute_factor(sample.position);
        let tolerance = self.rounding_error * (1.0 + factor) + RELATIVE_TOLERANCE * sample.actual.abs();
        factor > 1e-6 && (self.apply(sample.value, sample.position) - sample.actual).abs() <= tolerance
    }

    /// Whether the factor is the same in all positions, within a few percent.
    pub(crate) fn is_constant(&self) -> bool {
        self.factor_range[1] <= 1.03 * self.factor_range[0]
    }

    fn compute_factor(&self, position: &Position) -> f64 {
        compute_terms(position).iter().zip(self.coefficients).map(|(term, coefficient)| term * coefficient).sum()
    }
}

/// Such as `a factor from 0.750 to 1.250 and an offset of +0.1`.
impl fmt::Display for Scaling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([min, max], offset) = (self.factor_range, self.coefficients[FACTOR_TERMS]);
        write!(f, "a factor from {min:.3} to {max:.3} and an offset of {offset:+.1}")
    }
}

fn compute_terms(position: &Position) -> [f64; FACTOR_TERMS] {
    let counts: [f64; 5] = std::array::from_fn(|piece| position.pieces(Piece::index(piece)).len().into());
    let [min, max] = MATERIAL_RANGE;
    let material = counts.iter().zip(PIECE_VALUES).map(|(count, value)| count * value).sum::<f64>() / max;
    let (shortfall, excess) = ((min / max - material).max(0.0), (material - 1.0).max(0.0));
    let clock = f64::from(position.halfmove_clock()) / f64::from(MAX_CLOCK);
    let [pawns, knights, bishops, rooks, queens] = counts;
    let linear = [1.0, pawns, knights, bishops, rooks, queens];
    let terms =
        [&linear[..], &linear.map(|term| term * clock), &[material.powi(2), material.powi(3), shortfall, excess]];
    terms.concat().try_into().expect("there are FACTOR_TERMS terms")
}

/// Solves the normal equations by Gauss-Jordan elimination. A term that no sample has gets the coefficient 0.
fn solve_least_squares(samples: &[&Sample<'_>]) -> [f64; PARAMETERS] {
    const RIDGE: f64 = 1e-10;
    let mut equations = [[0.0; PARAMETERS + 1]; PARAMETERS];
    for sample in samples {
        let terms = compute_terms(sample.position).map(|term| term * sample.value);
        let row = [&terms[..], &[1.0, sample.actual]].concat();
        for (equation, factor) in equations.iter_mut().zip(&row) {
            equation.iter_mut().zip(&row).for_each(|(sum, term)| *sum += factor * term);
        }
    }
    for (index, equation) in equations.iter_mut().enumerate() {
        equation[index] += RIDGE * (1.0 + equation[index]);
    }
    // The matrix is positive definite, so no pivot is zero.
    for pivot in 0..PARAMETERS {
        let pivot_row = equations[pivot].map(|value| value / equations[pivot][pivot]);
        for equation in &mut equations {
            let factor = equation[pivot];
            equation.iter_mut().zip(pivot_row).for_each(|(value, term)| *value -= factor * term);
        }
        equations[pivot] = pivot_row;
    }
    equations.map(|equation| equation[PARAMETERS])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn material_and_clock_scaling_is_fitted_despite_outliers() {
        let positions = crate::generate_positions(300, 1, true);
        let is_outlier = |index: usize| index % 7 == 3;
        let build_sample = |(index, position): (usize, &'_ Position)| {
            let value = (index * 7919 % 2001) as i32 - 1000;
            let minor_count = (position.pieces(Piece::Knight) | position.pieces(Piece::Bishop)).len() as i32;
            let scaled = value * (700 + 45 * minor_count) / 1024 * (200 - i32::from(position.halfmove_clock())) / 200;
            (f64::from(value), f64::from(scaled + 12 + if is_outlier(index) { 150 } else { 0 }))
        };
        let values = positions.iter().enumerate().map(build_sample);
        let samples: Vec<_> = positions
            .iter()
            .zip(values)
            .map(|(position, (value, actual))| Sample { position, value, actual })
            .collect();
        let scaling = Scaling::fit(&samples, 2.0);
        for (index, sample) in samples.iter().enumerate() {
            assert_eq!(scaling.accepts(sample), !is_outlier(index), "{index}: {scaling}");
        }
        assert!(!scaling.is_constant());
    }
}
