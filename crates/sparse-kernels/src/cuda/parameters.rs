//! The values of a step that the kernels read from the device's memory.

use super::arguments::{self, Blend, StepParameters};
use crate::penalty::PenaltyFactors;
use crate::{Rule, Step, Topology, Update};

impl StepParameters {
    /// `total_weight` is the sum of the positions' weights. It and `position_count` are over all ranks.
    pub(super) fn new(topology: &Topology, step: &Step<'_>, total_weight: f64, position_count: f64) -> Self {
        let Step { loss, update, .. } = step;
        let parameter_count = topology.parameter_count() as f64;
        Self {
            loss: arguments::Loss {
                offset: loss.evaluation.offset,
                scaling: loss.evaluation.scaling,
                exponent: loss.exponent,
                asymmetry: loss.asymmetry,
                score_per_output: topology.score_per_output(),
                mean: total_weight.recip() as f32,
                penalties: loss
                    .penalties
                    .to_factors(topology, position_count)
                    .map(describe_penalties)
                    .unwrap_or_default(),
            },
            rule: describe_rule(update),
            norm_loss: update.norm_loss,
            max_norm: update.max_gradient_norm.unwrap_or(f32::INFINITY),
            mean_variance: (1.0 / f64::from(update.variance_correction) / parameter_count) as f32,
            normalizes_decay: update.normalized_decay.into(),
        }
    }
}

fn describe_penalties(PenaltyFactors { per_input, per_block }: PenaltyFactors) -> arguments::PenaltyFactors {
    arguments::PenaltyFactors { per_input, per_block }
}

fn describe_rule(update: &Update) -> arguments::Rule {
    let blend = |decay: f64| Blend { decay: decay as f32, gain: (1.0 - decay) as f32 };
    let common = arguments::Rule {
        variance: blend(update.variance_decay),
        correction: update.variance_correction.sqrt().recip(),
        epsilon: update.epsilon,
        learning_rate: update.learning_rate,
        ..arguments::Rule::default()
    };
    match update.rule {
        Rule::Momentum { decay, gain, other_gain, lookahead, .. } => arguments::Rule {
            averages: lookahead.is_some().into(),
            momentum: blend(decay.into()),
            gain,
            other_gain,
            average_fraction: lookahead.unwrap_or(0.0),
            ..common
        },
        Rule::ScheduleFree { average_fraction } => arguments::Rule {
            schedule_free: 1,
            averages: 1,
            momentum: blend(Update::MOMENTUM),
            average_fraction,
            ..common
        },
    }
}
