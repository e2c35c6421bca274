//! Sums of constant size from which losses, confidence intervals and scales follow.

use std::collections::BTreeMap;

use super::report::{LossDifference, LossEstimate, ScaleDrift};

/// With fewer games, their variance is too uncertain for an interval.
const MIN_GAME_COUNT: u64 = 10;
/// The 97.5% quantile of the normal distribution.
const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

/// One net's result on one position.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// Equal for the positions of one game, which are added consecutively.
    pub(super) game_index: u32,
    /// The weighted error, and its excess over the first net's.
    pub(super) error: f64,
    pub(super) difference: f64,
    pub(super) weight: f64,
}

/// The sums of one net over a group of positions.
#[derive(Clone, Copy, Default)]
pub(super) struct LossSums {
    position_count: u64,
    error: f64,
    /// The sums over the last game so far, which the fields below do not include.
    open_game: Option<Sample>,
    game_count: u64,
    difference: f64,
    weight: f64,
    /// With each game's sums `d` of differences and `w` of weights, the sums of `d * d`, `d * w` and `w * w`.
    products: [f64; 3],
}

impl LossSums {
    #[inline]
    pub(super) fn add(&mut self, sample: Sample) {
        self.position_count += 1;
        self.error += sample.error;
        match &mut self.open_game {
            Some(game) if game.game_index == sample.game_index => {
                game.difference += sample.difference;
                game.weight += sample.weight;
            }
            _ => {
                self.close_game();
                self.open_game = Some(sample);
            }
        }
    }

    #[inline]
    fn close_game(&mut self) {
        if let Some(Sample { difference, weight, .. }) = self.open_game.take() {
            self.game_count += 1;
            self.difference += difference;
            self.weight += weight;
            add_elementwise(&mut self.products, [difference * difference, difference * weight, weight * weight]);
        }
    }

    /// Adds the sums of other games. Only sums that were built with this method can be read.
    pub(super) fn merge(&mut self, mut other: Self) {
        other.close_game();
        self.position_count += other.position_count;
        self.error += other.error;
        self.game_count += other.game_count;
        self.difference += other.difference;
        self.weight += other.weight;
        add_elementwise(&mut self.products, other.products);
    }

    pub(super) fn game_count(&self) -> u64 {
        self.game_count
    }

    /// `None` without positions.
    pub(super) fn to_estimate(self, is_first_net: bool) -> Option<LossEstimate> {
        (self.position_count > 0).then(|| LossEstimate {
            positions: self.position_count,
            loss: self.error / self.weight,
            difference: (!is_first_net).then(|| self.estimate_difference()),
        })
    }

    /// The cluster-robust variance of a ratio: that of the games' residuals `d - mean * w`.
    fn estimate_difference(&self) -> LossDifference {
        let (mean, game_count) = (self.difference / self.weight, self.game_count as f64);
        let [squared_differences, cross_products, squared_weights] = self.products;
        let squared_residuals = squared_differences - 2.0 * mean * cross_products + mean * mean * squared_weights;
        let interval = (self.game_count >= MIN_GAME_COUNT).then(|| {
            let standard_error = (squared_residuals.max(0.0) * game_count / (game_count - 1.0)).sqrt() / self.weight;
            let margin = compute_t_quantile(game_count - 1.0) * standard_error;
            [mean - margin, mean + margin]
        });
        LossDifference { mean, interval }
    }
}

/// The estimate of each of `groups` that has positions, by its index.
pub(super) fn estimate_groups(groups: &[LossSums], is_first_net: bool) -> BTreeMap<usize, LossEstimate> {
    groups.iter().enumerate().filter_map(|(index, sums)| Some((index, sums.to_estimate(is_first_net)?))).collect()
}

/// The 97.5% quantile of Student's t, by its Cornish-Fisher expansion: within 0.2% from 9 degrees of freedom.
fn compute_t_quantile(degrees_of_freedom: f64) -> f64 {
    let z = NORMAL_QUANTILE;
    let first_term = (z.powi(3) + z) / 4.0;
    let second_term = (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / 96.0;
    z + (first_term + second_term / degrees_of_freedom) / degrees_of_freedom
}

/// With the first net's evaluations `x` and another's `y`, the sums of `x * x`, `x * y` and `y * y`.
#[derive(Clone, Copy, Default)]
pub(super) struct ScaleSums([f64; 3]);

impl ScaleSums {
    #[inline]
    pub(super) fn add(&mut self, x: f64, y: f64) {
        add_elementwise(&mut self.0, [x * x, x * y, y * y]);
    }

    pub(super) fn merge(&mut self, other: Self) {
        add_elementwise(&mut self.0, other.0);
    }

    /// The line has no intercept, since evaluations are for the side to move and so symmetric about 0.
    pub(super) fn to_drift(self) -> Option<ScaleDrift> {
        let [xx, xy, yy] = self.0;
        (xx > 0.0 && yy > 0.0).then(|| ScaleDrift {
            slope: xy / xx,
            rms_ratio: (yy / xx).sqrt(),
            correlation: xy / (xx * yy).sqrt(),
        })
    }
}

#[inline]
fn add_elementwise(sums: &mut [f64; 3], terms: [f64; 3]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn estimate_difference(samples: impl Iterator<Item = (u32, f64)>) -> LossDifference {
        let (mut sums, mut total) = (LossSums::default(), LossSums::default());
        samples
            .for_each(|(game_index, difference)| sums.add(Sample { game_index, error: 1.0, difference, weight: 1.0 }));
        total.merge(sums);
        total.to_estimate(false).unwrap().difference.unwrap()
    }

    #[test]
    fn single_positions_give_the_paired_t_interval() {
        // The values 0 to 9 have the mean 4.5 and the standard error 0.9574, and t is 2.262.
        let difference = estimate_difference((0..10).map(|index| (index, index.into())));
        let [low, high] = difference.interval.unwrap();
        assert!(difference.mean == 4.5 && (low - 2.334).abs() < 0.005 && (high - 6.666).abs() < 0.005, "{low} {high}");
        assert_eq!(estimate_difference((0..90).map(|index| (index / 10, index.into()))).interval, None);
    }

    #[test]
    fn the_interval_covers_the_true_mean_of_correlated_games_95_times_in_100() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut covered_counts = [0; 2];
        for _ in 0..500 {
            let mut samples = Vec::new();
            for game_index in 0..40 {
                let game_effect: f64 = rng.sample(StandardNormal);
                for _ in 0..rng.random_range(5..40) {
                    samples.push((game_index, 3.0 + game_effect + rng.random_range(-1.0..1.0)));
                }
            }
            let by_game = estimate_difference(samples.iter().copied());
            let by_position = estimate_difference((0..).zip(samples.iter().map(|sample| sample.1)));
            for (count, difference) in covered_counts.iter_mut().zip([by_game, by_position]) {
                *count += u32::from(difference.interval.is_some_and(|[low, high]| (low..high).contains(&3.0)));
            }
        }
        assert!((460..490).contains(&covered_counts[0]) && covered_counts[1] < 250, "{covered_counts:?}");
    }
}
