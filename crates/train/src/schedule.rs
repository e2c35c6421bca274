//! The learning rate and lambda at each step.

use std::f64::consts::PI;

use nnue_sparse_kernels::Lambda;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use crate::{DecayShape, LearningRateSchedule, OptimizerName, Stage, State};

/// Interpolates from `from` to `to` along half a cosine as `step` goes through `steps`, and is `to` afterwards.
fn cosine_interpolate(from: f64, to: f64, step: f64, steps: std::ops::Range<f64>) -> f64 {
    if step >= steps.end {
        return to;
    }
    let fraction = (step - steps.start) / (steps.end - steps.start);
    to + (from - to) * (1.0 + (PI * fraction).cos()) / 2.0
}

impl Stage {
    /// The learning rate of a step. Both counts start at 0.
    pub fn compute_learning_rate(&self, epoch: u64, step: u64) -> f64 {
        let rate = &self.learning_rate;
        if self.optimizer.optimizer_name == OptimizerName::ScheduleFree {
            return rate.lr;
        }
        let warmup_factor = (step + 1) as f64 / rate.lr_warmup_steps.max(step + 1) as f64;
        let end = rate.final_lr.unwrap_or(rate.lr / 100.0);
        let fraction =
            (self.to_schedule_time(step) / (self.to_schedule_time(self.total_steps()) - 1.0).max(1.0)).min(1.0);
        let cycle_steps = Some(rate.one_cycle_steps).filter(|&steps| steps > 0).unwrap_or(self.total_steps());
        let (time, cycle_length) = (self.to_schedule_time(step), self.to_schedule_time(cycle_steps));
        warmup_factor
            * match rate.get_schedule() {
                LearningRateSchedule::Step => rate.lr * rate.gamma.powf((epoch / rate.lr_step_epochs) as f64),
                LearningRateSchedule::Linear => rate.lr + (end - rate.lr) * fraction,
                LearningRateSchedule::Cosine => cosine_interpolate(rate.lr, end, fraction, 0.0..1.0),
                LearningRateSchedule::OneCycle => self.compute_one_cycle_learning_rate(time, cycle_length),
                LearningRateSchedule::Wsd => rate.lr * self.compute_wsd_factor(time, cycle_length),
            }
    }

    /// `steps` in the unit in which schedules move: steps, or whole epochs.
    fn to_schedule_time(&self, steps: u64) -> f64 {
        match self.learning_rate.schedule_by_epoch {
            true => (steps / self.data.steps_per_epoch()) as f64,
            false => steps as f64,
        }
    }

    /// The progress from 0 to 1 of a linear ramp. By step it ends after `length`, and by epoch in the last one.
    fn compute_ramp(&self, time: f64, length: f64) -> f64 {
        (time / (length - f64::from(self.learning_rate.schedule_by_epoch)).max(1.0)).min(1.0)
    }

    /// A warning if `max-epochs` has stretched the schedule that `saved` followed up to `state`, so
    /// that the rate of the next step is clearly higher.
    pub(crate) fn describe_rate_jump(&self, saved: &Self, state: &State) -> Option<String> {
        const MIN_JUMP_FACTOR: f64 = 1.1;
        let (saved_epochs, max_epochs) = (saved.data.max_epochs, self.data.max_epochs);
        let [saved_rate, rate] = [saved, self].map(|stage| stage.compute_learning_rate(state.epochs, state.steps));
        let is_stretched = max_epochs > saved_epochs && self.learning_rate == saved.learning_rate && state.steps > 0;
        (is_stretched && rate > MIN_JUMP_FACTOR * saved_rate).then(|| {
            let final_rate = saved.compute_learning_rate(saved_epochs, saved.total_steps());
            format!(
                "max-epochs {max_epochs} stretches the schedule, so the learning rate jumps from \
                 {saved_rate:.2e} to {rate:.2e}. To avoid that, keep max-epochs = {saved_epochs} and \
                 resume with a --config that adds this stage:\n    \
                 [[stage]]\n    start-from = \"checkpoint\"\n    max-epochs = {max_epochs}\n    \
                 lr = {final_rate:.2e}\n    final-lr = {final_rate:.2e}"
            )
        })
    }

    pub(crate) fn total_steps(&self) -> u64 {
        self.data.max_epochs.saturating_mul(self.data.steps_per_epoch())
    }

    fn compute_one_cycle_learning_rate(&self, step: f64, steps: f64) -> f64 {
        let rate = &self.learning_rate;
        let (peak, start) = (rate.one_cycle_warmup_pct * steps - 1.0, rate.lr / rate.one_cycle_start_div);
        if step < peak {
            cosine_interpolate(start, rate.lr, step, 0.0..peak)
        } else {
            let end = start / rate.one_cycle_final_div;
            cosine_interpolate(rate.lr, end, step, peak..steps - 1.0)
        }
    }

    fn compute_wsd_factor(&self, time: f64, length: f64) -> f64 {
        let rate = &self.learning_rate;
        let get_phase_length = |fraction: f64| (length * fraction).floor().max(1.0);
        let warmup_end = get_phase_length(rate.one_cycle_warmup_pct);
        let decay_start = warmup_end.max(length - get_phase_length(rate.wsd_decay_pct));
        let start_factor = rate.one_cycle_start_div.recip();
        if time < decay_start {
            return start_factor + (1.0 - start_factor) * self.compute_ramp(time, warmup_end);
        }
        let progress = ((time - decay_start) / (length - 1.0 - decay_start).max(1.0)).min(1.0);
        let remaining = match rate.wsd_shape {
            DecayShape::Cosine => cosine_interpolate(1.0, 0.0, progress, 0.0..1.0),
            DecayShape::Sqrt => 1.0 - progress.sqrt(),
            DecayShape::Linear => 1.0 - progress,
        };
        let end_factor = start_factor / rate.one_cycle_final_div;
        end_factor + (1.0 - end_factor) * remaining
    }

    /// The lambda of a step, counted from 0, before jitter and before it is clamped to `0..=1`.
    pub fn compute_lambda(&self, step: u64) -> f64 {
        let lambda = &self.lambda;
        let start = lambda.start_lambda.unwrap_or(lambda.lambda);
        let end = lambda.end_lambda.unwrap_or(lambda.lambda);
        let steps = lambda.lambda_schedule_steps.unwrap_or(self.total_steps());
        let ramp = self.compute_ramp(self.to_schedule_time(step), self.to_schedule_time(steps));
        start + (end - start) * ramp + lambda.lambda_cycle_delta * self.compute_cycle_factor(step).unwrap_or(0.0)
    }

    /// How near lambda's cycle is to its peak, from 0 to 1.
    fn compute_cycle_factor(&self, step: u64) -> Option<f64> {
        let (step, steps) = (step as f64, self.lambda.lambda_schedule_steps? as f64);
        let fraction = self.lambda.lambda_cycle_warmup_pct;
        Some(if step < fraction * steps || fraction == 1.0 {
            cosine_interpolate(0.0, 1.0, step, 0.0..fraction * steps)
        } else {
            cosine_interpolate(1.0, 0.0, step, fraction * steps..steps)
        })
    }

    fn compute_jitter_gain(&self, step: u64) -> f64 {
        let cycle = self.compute_cycle_factor(step);
        cycle.filter(|_| self.lambda.lambda_cycle_jitter).unwrap_or(1.0)
    }
}

/// Adds noise to lambda. The noise follows from the seed and the step, so a checkpoint need hold
/// only what carries over between batches.
#[derive(Default)]
pub(crate) struct Jitter {
    per_position: Vec<f32>,
}

impl Jitter {
    /// The lambdas of a training step. This advances `batch_noise`, the noise of the whole batch.
    pub(crate) fn sample_training_lambdas(&mut self, stage: &Stage, step: u64, batch_noise: &mut f64) -> Lambda<'_> {
        let (settings, gain) = (&stage.lambda, stage.compute_jitter_gain(step));
        let mut rng = create_rng(stage.data.seed, step);
        let decay = settings.jitter_decay_lambda_batch;
        let innovation_deviation = settings.jitter_lambda_batch * (1.0 - decay * decay).sqrt();
        *batch_noise = decay * *batch_noise + innovation_deviation * rng.sample::<f64, _>(StandardNormal);
        let center = stage.compute_lambda(step) + gain * *batch_noise;
        self.sample_lambdas(stage, center, gain * settings.jitter_lambda_sample, rng)
    }

    /// The lambdas of one batch of a validation, whose noise is the same each time.
    pub(crate) fn sample_validation_lambdas(&mut self, stage: &Stage, step: u64, batch: u64) -> Lambda<'_> {
        let deviation = stage.lambda.jitter_lambda_sample + stage.lambda.jitter_lambda_batch;
        let (deviation, rng) = (stage.compute_jitter_gain(step) * deviation, create_rng(0, !batch));
        self.sample_lambdas(stage, stage.compute_lambda(step), deviation, rng)
    }

    fn sample_lambdas(&mut self, stage: &Stage, center: f64, deviation: f64, mut rng: impl Rng) -> Lambda<'_> {
        let clamped = |lambda: f64| lambda.clamp(0.0, 1.0) as f32;
        if deviation == 0.0 {
            return Lambda::Uniform(clamped(center));
        }
        let draw = |_| clamped(center + deviation * rng.sample::<f64, _>(StandardNormal));
        self.per_position.clear();
        self.per_position.extend((0..stage.data.batch_size).map(draw));
        Lambda::PerPosition(&self.per_position)
    }
}

fn create_rng(seed: u64, step: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(SplitMix64::seed_from_u64(seed).next_u64() ^ step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Recipe;

    fn parse_stage(text: &str) -> Stage {
        let recipe = Recipe::default().with_toml(&text.replace(';', "\n"), "".as_ref());
        recipe.unwrap().stages.remove(0)
    }

    fn assert_near(actual: f64, expected: f64, tolerance: f64) {
        assert!((actual - expected).abs() <= tolerance, "{actual} != {expected}");
    }

    #[test]
    fn the_rate_decays_by_epoch_unless_schedule_free() {
        assert_near(parse_stage("lr=1;gamma=0.5").compute_learning_rate(3, 999), 0.125, 1e-12);
        let free = parse_stage("lr=1;gamma=0.5;optimizer-name='schedulefree'");
        assert_eq!(free.compute_learning_rate(3, 999), 1.0);
    }

    #[test]
    fn the_rate_falls_in_steps_along_a_line_or_along_a_cosine_after_its_warmup() {
        let rates = |text: &str| {
            let stage = parse_stage(&format!("inputs=768;lr=1;max-epochs=5;epoch-size=1;{text}"));
            [0, 1, 2, 3, 4].map(|step| (stage.compute_learning_rate(step, step) * 1e3).round())
        };
        assert_eq!(rates("gamma=0.1;lr-step-epochs=2"), [1e3, 1e3, 1e2, 1e2, 1e1]);
        assert_eq!(rates("lr-schedule='linear';final-lr=0.2"), [1e3, 8e2, 6e2, 4e2, 2e2]);
        assert_eq!(rates(""), [1e3, 855.0, 505.0, 155.0, 10.0]);
        assert_eq!(rates("gamma=1;lr-warmup-steps=4"), [250.0, 5e2, 750.0, 1e3, 1e3]);
    }

    #[test]
    fn one_cycle_peaks_and_then_stays_at_its_end() {
        let cycle = parse_stage("lr=1;one-cycle-steps=100");
        for (step, rate) in [(0, 0.04), (19, 1.0), (59, 0.5004), (99, 8e-4), (200, 8e-4)] {
            assert_near(cycle.compute_learning_rate(7, step), rate, 1e-12);
        }
        for text in ["one-cycle-warmup-pct=0", "one-cycle-warmup-pct=1", ""] {
            for steps in [1, 2, 5] {
                let short = parse_stage(&format!("lr=1;one-cycle-steps={steps};{text}"));
                assert!((0..9).all(|step| (7.9e-4..=1.0).contains(&short.compute_learning_rate(0, step))));
            }
        }
    }

    #[test]
    fn wsd_warms_up_stays_and_decays_in_each_shape() {
        let text = "lr=2;one-cycle-warmup-pct=0.1;one-cycle-start-div=4;one-cycle-final-div=5;wsd-decay-pct=0.21";
        // The warm-up ends at step 10, and the decay runs from step 79 to step 99.
        for (shape, remaining) in [("cosine", 0.5 + 0.125_f64.sqrt()), ("sqrt", 0.5), ("linear", 0.75)] {
            for length in ["one-cycle-steps=100", "max-epochs=100;epoch-size=1"] {
                let stage = parse_stage(&format!("{text};{length};[[stage]];lr-schedule='wsd';wsd-shape='{shape}'"));
                let decayed = 0.1 + 1.9 * remaining;
                for (step, rate) in [(0, 0.5), (5, 1.25), (10, 2.0), (79, 2.0), (84, decayed), (99, 0.1), (500, 0.1)] {
                    assert_near(stage.compute_learning_rate(0, step), rate, 1e-12);
                }
            }
        }
        for steps in 1..4 {
            let short = parse_stage(&format!("{text};lr-schedule='wsd';one-cycle-steps={steps}"));
            assert!((0..9).all(|step| (0.099..=2.0).contains(&short.compute_learning_rate(0, step))));
        }
    }

    #[test]
    fn schedules_by_epoch_reach_each_end_in_its_last_epoch() {
        let text = "schedule-by-epoch=true;max-epochs=100;epoch-size=3;batch-size=1;lr=5e-3;start-wdl=0.2;end-wdl=0.5";
        let triangle = parse_stage(&format!(
            "{text};lr-schedule='wsd';wsd-shape='linear';one-cycle-warmup-pct=0.5;wsd-decay-pct=0.5;\
             one-cycle-start-div=50;one-cycle-final-div=1"
        ));
        let linear = parse_stage(&format!("{text};lr-schedule='linear';final-lr=5e-5"));
        for step in 0..300_u64 {
            let epoch = step / 3;
            let expected = 1e-4 + 1e-4 * epoch.min(99 - epoch) as f64;
            assert_near(triangle.compute_learning_rate(epoch, step), expected, 1e-12);
            assert_near(linear.compute_learning_rate(epoch, step), 5e-3 - 5e-5 * epoch as f64, 1e-12);
            assert_near(linear.compute_lambda(step), 0.8 - 0.3 * epoch as f64 / 99.0, 1e-12);
        }
    }

    #[test]
    fn lambda_ramps_over_the_run_and_zero_means_zero() {
        let ramp = parse_stage("start-lambda=0;end-lambda=1;max-epochs=2;epoch-size=59;batch-size=10");
        assert_eq!([0, 5, 10, 20].map(|s| ramp.compute_lambda(s)), [0.0, 0.5, 1.0, 1.0]);
        assert_eq!(parse_stage("start-lambda=0;end-lambda=0").compute_lambda(5), 0.0);
    }

    #[test]
    fn the_lambda_cycle_returns_unless_it_is_all_warmup() {
        let text = "lambda=0.9;lambda-schedule-steps=100;lambda-cycle-delta=-0.4";
        for (step, lambda) in [(0, 0.9), (15, 0.7), (30, 0.5), (65, 0.7), (100, 0.9), (200, 0.9)] {
            assert_near(parse_stage(text).compute_lambda(step), lambda, 1e-12);
        }
        let rising = parse_stage(&format!("{text};lambda-cycle-warmup-pct=1"));
        assert_near(rising.compute_lambda(200), 0.5, 1e-12);
    }

    #[test]
    fn jitter_has_its_deviation_and_memory() {
        let mean_product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / b.len() as f64;
        let (mut jitter, mut batch_noise) = (Jitter::default(), 0.0);
        let batches = parse_stage("lambda=0.5;jitter-lambda-batch=0.1;jitter-decay-lambda-batch=0.8");
        let noise: Vec<f64> = (0..20_000)
            .map(|step| f64::from(jitter.sample_training_lambdas(&batches, step, &mut batch_noise).get(0)) - 0.5)
            .collect();
        assert_near(mean_product(&noise, &noise), 0.01, 1e-3);
        assert_near(mean_product(&noise, &noise[1..]), 0.008, 1e-3);

        let samples = parse_stage("lambda=0.5;jitter-lambda-sample=0.1");
        let lambdas = jitter.sample_training_lambdas(&samples, 0, &mut 0.0);
        let noise: Vec<f64> = (0..16384).map(|i| f64::from(lambdas.get(i)) - 0.5).collect();
        assert_near(mean_product(&noise, &noise), 0.01, 1e-3);

        let cycling = parse_stage("jitter-lambda-sample=9;lambda-cycle-jitter=true;lambda-schedule-steps=10");
        assert!(matches!(jitter.sample_training_lambdas(&cycling, 0, &mut 0.0), Lambda::Uniform(1.0)));
        let peak = jitter.sample_training_lambdas(&cycling, 3, &mut 0.0);
        assert!((0..16384).all(|i| (0.0..=1.0).contains(&peak.get(i))));
        assert!((0..16384).any(|i| peak.get(i) == 0.0));
    }
}
