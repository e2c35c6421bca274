//! The loss: a power of the difference between two expected game results.

use std::ops::Range;

use crate::{Batch, Error, Label, Output, Penalties, Topology};

/// The loss and its parameters. The default is that of Stockfish's recipes.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// Turns the network's evaluation into an expected result.
    pub evaluation: WinModel,
    /// Turns the data's score into an expected result.
    pub score: WinModel,
    /// The exponent of the error; at least 1.
    pub exponent: f32,
    /// The extra cost of an evaluation that is too high, as a fraction.
    pub asymmetry: f32,
    /// `w1` in a position's weight `1 + (2^w1 - 1) * ((p - 1/2)^2 * p * (1 - p))^w2`,
    /// where `p` is the result that its score predicts.
    pub weight_gain: f32,
    /// `w2` in that weight.
    pub weight_exponent: f32,
    /// The remapping of mate and tablebase scores.
    pub remap: Option<Remap>,
    /// Terms that a training step adds to the loss. [`Self::compute_sums`] omits them.
    pub penalties: Penalties,
    /// The settings that [`Label::loss_variant`] selects. An index without an entry selects `score` and the weight 1.
    pub variants: Vec<LossVariant>,
}

/// The loss settings that can differ between positions, such as those of two data files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossVariant {
    /// Replaces [`Loss::score`].
    pub score: WinModel,
    /// A factor on the position's weight; above 0.
    pub weight: f32,
}

/// The expected result `(1 + sigmoid((v - offset) / scaling) - sigmoid((-v - offset) / scaling)) / 2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WinModel {
    /// The value at which the win probability is 1/2.
    pub offset: f32,
    /// The sigmoid's scale: larger values flatten it.
    pub scaling: f32,
}

/// Replaces a score of 31755 or more by `base + scale * decay^(plies to mate)`, and likewise a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Remap {
    /// The score of a distant win.
    pub base: f32,
    /// The bonus for an immediate win.
    pub scale: f32,
    /// The factor applied to that bonus per ply.
    pub decay: f32,
}

/// The weight of the score, relative to the game's result, in a position's target.
#[derive(Clone, Copy, Debug)]
pub enum Lambda<'a> {
    /// The same for the whole batch.
    Uniform(f32),
    /// One value per position.
    PerPosition(&'a [f32]),
}

/// The training target of one position.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Target {
    /// The expected result.
    pub result: f32,
    /// The position's weight in the batch's mean.
    pub weight: f32,
}

impl Default for Loss {
    fn default() -> Self {
        Self {
            evaluation: WinModel { offset: 270.0, scaling: 340.0 },
            score: WinModel { offset: 270.0, scaling: 380.0 },
            exponent: 2.5,
            asymmetry: 0.0,
            weight_gain: 0.0,
            weight_exponent: 0.5,
            remap: Some(Remap { base: 4000.0, scale: 4000.0, decay: 0.85 }),
            penalties: Penalties::default(),
            variants: Vec::new(),
        }
    }
}

impl WinModel {
    /// The expected result and its derivative.
    fn compute_expected_result(self, value: f32) -> (f32, f32) {
        let sigmoid = |value: f32| 1.0 / (1.0 + ((self.offset - value) / self.scaling).exp());
        let (win, loss) = (sigmoid(value), sigmoid(-value));
        let result_derivative = (win * (1.0 - win) + loss * (1.0 - loss)) / (2.0 * self.scaling);
        (0.5 * (1.0 + win - loss), result_derivative)
    }
}

impl Remap {
    /// The lowest score that counts as decisive.
    pub(crate) const THRESHOLD: f32 = 31755.0;
    /// The score of a mate on the board.
    pub(crate) const MATE: f32 = 32000.0;

    fn apply(self, score: f32) -> f32 {
        if score.abs() < Self::THRESHOLD {
            return score;
        }
        let plies = (Self::MATE - score.abs()).max(0.0);
        score.signum() * (self.base + self.scale * self.decay.powf(plies))
    }
}

impl Lambda<'_> {
    /// The value for one position.
    pub fn get(self, position: usize) -> f32 {
        match self {
            Self::Uniform(lambda) => lambda,
            Self::PerPosition(lambdas) => lambdas[position],
        }
    }

    /// The values for a range of the positions.
    #[must_use]
    pub fn slice(self, positions: Range<usize>) -> Self {
        match self {
            Self::Uniform(_) => self,
            Self::PerPosition(lambdas) => Self::PerPosition(&lambdas[positions]),
        }
    }

    /// Checks that there is a value for each position.
    ///
    /// # Errors
    ///
    /// [`Error::Length`] if the number of values differs from `batch.len()`.
    pub fn validate(self, batch: &Batch) -> Result<(), Error> {
        match self {
            Self::Uniform(_) => Ok(()),
            Self::PerPosition(lambdas) => Error::check_length("lambda", lambdas.len(), batch.len()),
        }
    }
}

impl Loss {
    pub(crate) fn get_variant(&self, index: u8) -> LossVariant {
        self.variants.get(usize::from(index)).copied().unwrap_or(LossVariant { score: self.score, weight: 1.0 })
    }

    /// The weight of [`Self::compute_target`], without its cost where the score does not matter.
    #[cfg(feature = "cuda")]
    pub(crate) fn compute_weight(&self, label: &Label) -> f32 {
        match self.weight_gain {
            0.0 => self.get_variant(label.loss_variant).weight,
            _ => self.compute_target(label, 1.0).weight,
        }
    }

    /// The target of a position.
    pub fn compute_target(&self, label: &Label, lambda: f32) -> Target {
        let score = self.remap.map_or(label.score, |remap| remap.apply(label.score));
        let variant = self.get_variant(label.loss_variant);
        let (p, _) = variant.score.compute_expected_result(score);
        let mut weight = 1.0;
        if self.weight_gain != 0.0 {
            let weight_base = (p - 0.5) * (p - 0.5) * p * (1.0 - p);
            weight += (self.weight_gain.exp2() - 1.0) * weight_base.powf(self.weight_exponent);
        }
        Target { result: lambda * p + (1.0 - lambda) * label.result, weight: variant.weight * weight }
    }

    /// A position's weighted error, and its derivative with respect to `evaluation`.
    pub fn compute_error(&self, evaluation: f32, target: Target) -> (f32, f32) {
        let (expected, result_derivative) = self.evaluation.compute_expected_result(evaluation);
        let difference = expected - target.result;
        let weight = target.weight * if difference > 0.0 { 1.0 + self.asymmetry } else { 1.0 };
        // The two common exponents avoid `powf`, which is measurable in a small net's step.
        let lower_power = weight
            * match self.exponent {
                2.0 => difference.abs(),
                2.5 => difference.abs() * difference.abs().sqrt(),
                exponent => difference.abs().powf(exponent - 1.0),
            };
        let derivative = self.exponent * lower_power.copysign(difference) * result_derivative;
        (lower_power * difference.abs(), if difference == 0.0 { 0.0 } else { derivative })
    }

    /// The sums of the errors and of the weights, given a backend's `outputs` for `batch`. Their quotient is the
    /// loss, and both are additive over the shards of a batch.
    ///
    /// # Errors
    ///
    /// [`Error::Length`] if `lambda` or `outputs` does not have one value per position.
    pub fn compute_sums(
        &self,
        topology: &Topology,
        batch: &Batch,
        outputs: &[Output],
        lambda: Lambda<'_>,
    ) -> Result<[f64; 2], Error> {
        lambda.validate(batch)?;
        Error::check_length("outputs", outputs.len(), batch.len())?;
        let (mut errors, mut weights) = (0.0, 0.0);
        for (position, (label, output)) in batch.labels().iter().zip(outputs).enumerate() {
            let target = self.compute_target(label, lambda.get(position));
            errors += f64::from(self.compute_error(output.score(topology), target).0);
            weights += f64::from(target.weight);
        }
        Ok([errors, weights])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_of_both_signs_and_zero_are_finite_and_correct() {
        let loss = Loss::default();
        let error = |result| loss.compute_error(0.0, Target { result, weight: 1.0 });
        assert_eq!(error(0.5), (0.0, 0.0));
        let ((low, low_derivative), (high, high_derivative)) = (error(0.75), error(0.25));
        assert_eq!((low, high), (0.03125, 0.03125));
        assert!(high_derivative > 0.0 && low_derivative == -high_derivative);
    }

    #[test]
    fn the_derivative_matches_a_finite_difference() {
        let loss = Loss { asymmetry: 0.3, ..Loss::default() };
        let target = Target { result: 0.4, weight: 1.5 };
        for evaluation in [-900.0, -300.0, 150.0, 700.0] {
            let at = |shift| loss.compute_error(evaluation + shift, target).0;
            let (estimate, derivative) = ((at(1.0) - at(-1.0)) / 2.0, loss.compute_error(evaluation, target).1);
            assert!((estimate - derivative).abs() <= 1e-3 * derivative.abs());
        }
    }
}
