//! Comparing the engine's evaluations with the reference evaluations.

use std::num::NonZeroU32;

use nnue_eval::Evaluation;
use nnue_features::{Color, Position};
use nnue_format::NetworkSpec;
use nnue_format::spec::{Arithmetic, OutputSpec};
use nnue_uci::{EvalOutput, EvalUnits, NetSlot, PawnValue, Release, SmallNetRule};

use crate::scaling::{Sample, Scaling};

/// How an engine's printed number relates to the net's value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    /// The internal units that it prints as 1. By default that follows from its name or its output.
    pub pawn_value: Option<NonZeroU32>,
    /// Whether a number that is not one of Stockfish's is for White, instead of the side to move.
    pub is_white_pov: bool,
    /// Whether it scales the value, so that a [`Scaling`] must be fitted.
    pub fits_scaling: bool,
    /// The allowed difference in internal units. By default 1 if the net computes in floats, and 0 otherwise.
    pub tolerance: Option<u16>,
}

/// The reason that an engine's output cannot be compared with a net's evaluations.
#[derive(Debug, thiserror::Error)]
pub enum ComparisonError {
    /// The engine is no release whose use of its small net is known.
    #[error("{engine} took the small net, but prints no comparable value; use Stockfish 17.1 or 18")]
    UnsupportedSmallNet {
        /// The engine's name.
        engine: String,
    },
    /// The output of `eval` has no recognized value.
    #[error(
        "{engine} printed no evaluation that could be read; its last line was {last_line:?}. Expected Stockfish's \
         lines, a line with just the net's value, or one that matches --eval-pattern"
    )]
    MissingEvaluation {
        /// The engine's name.
        engine: String,
        /// The last line of its response.
        last_line: String,
    },
    /// There are too few positions to fit a scaling.
    #[error("fitting the engine's scaling needs at least {min} positions, but there are {0}", min = Scaling::MIN_POSITIONS)]
    TooFewPositions(usize),
}

/// What an engine printed, and its units.
#[derive(Clone)]
pub struct Comparison<'a> {
    positions: &'a [Position],
    printed: &'a [EvalOutput],
    output: OutputSpec,
    units: EvalUnits,
    tolerance: u16,
    pub(crate) conventions: Conventions,
    small_net: Option<SmallNetRule>,
    guessed_release: Option<&'static str>,
}

/// One position's values, in the engine's printed units. `actual` is NaN if the engine printed none.
pub struct ValuePair {
    /// The position's index.
    pub index: usize,
    /// The reference value, after any fitted scaling.
    pub expected: f64,
    /// The engine's value.
    pub actual: f64,
    /// Whether they are equal within the engine's rounding and the tolerance.
    pub agrees: bool,
}

/// The outcome of [`Comparison::compare`].
pub struct ComparisonResult {
    /// A pair for each position on which the net decides what the engine prints.
    pub pairs: Vec<ValuePair>,
    /// The fitted scaling, if the conventions ask for one.
    pub scaling: Option<Scaling>,
}

impl ComparisonResult {
    /// The pairs that do not agree.
    pub fn mismatches(&self) -> impl Iterator<Item = &ValuePair> {
        self.pairs.iter().filter(|pair| !pair.agrees)
    }

    /// The number of pairs that do not agree.
    pub fn mismatch_count(&self) -> usize {
        self.mismatches().count()
    }
}

impl<'a> Comparison<'a> {
    /// Selects the units of `printed` from the name `engine`, `conventions`, or else the best fit to `expected`.
    /// `printed` and `expected` have one item for each of `positions`, which must not be empty.
    ///
    /// # Errors
    ///
    /// If `printed` has no value that can be compared with a net in `slot`, or there are too few `positions` to fit.
    pub fn new(
        engine: &str,
        conventions: Conventions,
        (spec, slot): (&NetworkSpec, NetSlot),
        positions: &'a [Position],
        printed: &'a [EvalOutput],
        expected: &[Evaluation],
    ) -> Result<Self, ComparisonError> {
        if conventions.fits_scaling && positions.len() < Scaling::MIN_POSITIONS {
            return Err(ComparisonError::TooFewPositions(positions.len()));
        }
        let release = Release::from_name(engine);
        let pawn = conventions.pawn_value.map(|value| PawnValue::Fixed(value.get()));
        let pawn = pawn.or(release.and_then(|release| release.pawn));
        // An engine may add floats in another order.
        let has_floats = spec.layers.iter().any(|layer| layer.arithmetic != Arithmetic::Integer);
        let mut comparison = Self {
            positions,
            printed,
            output: spec.output,
            units: EvalUnits::Internal,
            tolerance: conventions.tolerance.unwrap_or(has_floats.into()),
            conventions,
            small_net: None,
            guessed_release: None,
        };
        if let Some(units) = EvalUnits::select_for_pattern(printed, conventions.pawn_value) {
            comparison.units = units;
        } else if slot == NetSlot::Small {
            let Some((pawn, rule)) = pawn.zip(release.and_then(|release| release.small_net)) else {
                return Err(ComparisonError::UnsupportedSmallNet { engine: engine.to_owned() });
            };
            (comparison.units, comparison.small_net) = (EvalUnits::Final(pawn), Some(rule));
        } else if let Some(units) = printed[0].select_units(pawn) {
            comparison.units = units;
        } else {
            let mut try_release = |release: Release| {
                comparison.units = printed[0].select_units(release.pawn)?;
                Some((comparison.compare(expected).mismatch_count(), comparison.units, release.number))
            };
            let best = Release::ALL.into_iter().rev().filter_map(&mut try_release).min_by_key(|candidate| candidate.0);
            let (_, units, number) = best.ok_or_else(|| ComparisonError::MissingEvaluation {
                engine: engine.to_owned(),
                last_line: printed[0].last_line.clone(),
            })?;
            (comparison.units, comparison.guessed_release) = (units, Some(number));
        }
        Ok(comparison)
    }

    /// The positions that the engine has evaluated.
    pub fn positions(&self) -> &'a [Position] {
        self.positions
    }

    /// The units of the values that are compared.
    pub fn units(&self) -> EvalUnits {
        self.units
    }

    /// The allowed difference in internal units.
    pub fn tolerance(&self) -> u16 {
        self.tolerance
    }

    /// Whether the comparison is of the engine's final evaluation, where its small net decides it.
    pub fn uses_small_net(&self) -> bool {
        self.small_net.is_some()
    }

    /// The release whose pawn value fits best, if the engine's name is no known release.
    pub fn guessed_release(&self) -> Option<&'static str> {
        self.guessed_release
    }

    /// Compares the engine's output with `evaluations`, which belong to the first positions.
    pub fn compare(&self, evaluations: &[Evaluation]) -> ComparisonResult {
        let indexed = || evaluations.iter().enumerate();
        let scaling = self.conventions.fits_scaling.then(|| {
            let samples: Vec<_> =
                indexed().filter_map(|(index, evaluation)| self.get_sample(index, evaluation)).collect();
            Scaling::fit(&samples, self.units.step() * f64::from(2 + u32::from(self.tolerance)))
        });
        let pairs =
            indexed().filter_map(|(index, evaluation)| self.compare_position(index, evaluation, scaling.as_ref()));
        ComparisonResult { pairs: pairs.collect(), scaling }
    }

    /// `None` if the net does not decide what the engine prints for the position at `index`.
    pub(crate) fn compare_position(
        &self,
        index: usize,
        evaluation: &Evaluation,
        scaling: Option<&Scaling>,
    ) -> Option<ValuePair> {
        let sample = self.get_sample(index, evaluation)?;
        let Sample { position, value, actual } = sample;
        let (expected, agrees) = match scaling {
            Some(scaling) => (scaling.apply(value, position), scaling.accepts(&sample)),
            None => {
                let tolerance = self.units.compute_expected(self.tolerance.into(), position).abs();
                (value, self.units.is_within_rounding(actual.clamp(value - tolerance, value + tolerance), actual))
            }
        };
        let sign = get_sign(position, self.units.is_white_pov() || self.conventions.is_white_pov);
        Some(ValuePair { index, expected: sign * expected, actual: sign * actual, agrees })
    }

    fn get_sample(&self, index: usize, evaluation: &Evaluation) -> Option<Sample<'a>> {
        let position = &self.positions[index];
        let value = match self.small_net {
            Some(rule) => {
                let [psqt, positional] =
                    [evaluation.psqt, evaluation.positional].map(|raw| self.output.compute_value(raw, 0));
                rule.compute_final_value(psqt, positional, position)?
            }
            None => evaluation.value,
        };
        let actual = self.units.read(&self.printed[index]).unwrap_or(f64::NAN);
        Some(Sample {
            position,
            value: get_sign(position, self.units.is_white_pov()) * self.units.compute_expected(value, position),
            actual: get_sign(position, self.units.is_white_pov() || self.conventions.is_white_pov) * actual,
        })
    }
}

/// The factor that converts a number to the side to move, and back.
fn get_sign(position: &Position, is_white_pov: bool) -> f64 {
    if is_white_pov && position.side_to_move() == Color::Black { -1.0 } else { 1.0 }
}
