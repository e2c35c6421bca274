//! Optimizers, reduced to the few coefficients that a backend needs for one step.

use crate::ParameterGroups;

/// One copy of all tensors that a backend holds. Each starts as zeros, and takes memory only once it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The weights at which gradients are taken.
    Weights,
    /// The running mean of the squared gradient.
    Variance,
    /// Momentum. For the schedule-free method, the base sequence `z`.
    Momentum,
    /// The momentum of even steps, for methods that alternate between two buffers.
    EvenMomentum,
    /// Lookahead's slow weights. For the schedule-free method, the average `x`.
    Averaged,
    /// The weights toward which [`ParameterGroup::anchor_strength`](crate::ParameterGroup::anchor_strength) decays.
    Anchor,
}

impl Buffer {
    /// The number of buffers.
    pub const COUNT: usize = 6;
    /// All buffers, in the order of their discriminants.
    pub const ALL: [Self; Self::COUNT] =
        [Self::Weights, Self::Variance, Self::Momentum, Self::EvenMomentum, Self::Averaged, Self::Anchor];
    /// The buffers that every optimizer uses.
    pub(crate) const REQUIRED: [Self; 3] = [Self::Weights, Self::Variance, Self::Momentum];
}

/// An optimizer and its settings. All are dense: rows absent from a batch are still updated, though a backend may do
/// so only when they are next read.
#[derive(Clone, Debug, PartialEq)]
pub struct Optimizer {
    /// The update rule.
    pub method: Method,
    /// The settings that differ between parameters.
    pub groups: ParameterGroups,
    /// A gradient with a larger L2 norm, over all tensors, is scaled down to this.
    pub max_gradient_norm: Option<f32>,
    /// The period in steps at which tables with [`Clipping::SummedRow`](crate::Clipping::SummedRow) are clipped, which
    /// takes a pass of its own; 0 counts as 1. All other tensors are clipped at every step.
    pub table_clipping_interval: u64,
}

/// An update rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Adam with positive-negative momentum and lookahead; the slow weights are saved.
    RangerLite {
        /// The positive-negative momentum factor, or `None` for plain momentum.
        pnm_momentum: Option<f32>,
        /// Lookahead.
        lookahead: Lookahead,
        /// Whether weight decay is divided by the root mean variance of all parameters.
        stable_weight_decay: bool,
    },
    /// Ranger21 as nnue-pytorch runs it, norm loss included; the fast weights are saved.
    Ranger21,
    /// Adam with decoupled weight decay.
    AdamW(AdamW),
    /// Schedule-free AdamW; the average is saved.
    ScheduleFree {
        /// Steps over which the learning rate rises linearly.
        warmup_steps: u64,
    },
}

/// Every `steps` steps, the weights are interpolated toward their values before those steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lookahead {
    /// The interpolation weight of the fast weights.
    pub alpha: f32,
    /// The period in steps; 0 disables lookahead.
    pub steps: u64,
}

impl Default for Lookahead {
    fn default() -> Self {
        Self { alpha: 0.5, steps: 5 }
    }
}

/// The settings of [`Method::AdamW`]. The default is PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The decay of the momentum, in `0..1`.
    pub beta1: f64,
    /// The decay of the variance, in `0..1`.
    pub beta2: f64,
    /// The positive term that is added to the denominator.
    pub epsilon: f32,
    /// Whether the bias of both moments is corrected, as in PyTorch but not in bullet.
    pub bias_correction: bool,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { beta1: Update::MOMENTUM, beta2: Update::VARIANCE_DECAY, epsilon: 1e-8, bias_correction: true }
    }
}

/// The optimizer's scalar state on the host. A checkpoint must hold it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// Steps taken.
    pub steps: u64,
    /// The maximum learning rate so far (schedule-free only).
    pub peak_learning_rate: f64,
    /// The sum of the weights in the average (schedule-free only).
    pub average_weight: f64,
}

/// The coefficients of one step. With `g` the clipped gradient, every element computes
/// `v = variance_decay * v + (1 - variance_decay) * g^2`, and divides its update by
/// `sqrt(v / variance_correction) + epsilon`. Its group's multiplier scales `learning_rate`, the gains and `norm_loss`.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// The update rule.
    pub rule: Rule,
    /// The learning rate.
    pub learning_rate: f32,
    /// Adam's second beta.
    pub variance_decay: f64,
    /// Adam's bias correction of the variance.
    pub variance_correction: f32,
    /// Keeps the denominator above zero.
    pub epsilon: f32,
    /// As in [`Optimizer`].
    pub groups: ParameterGroups,
    /// Whether weight decay is divided by the root mean variance of all parameters.
    pub normalized_decay: bool,
    /// As in [`Optimizer`].
    pub max_gradient_norm: Option<f32>,
    /// The strength of the loss that drives the norm of each dense row and each bias toward 1; 0 disables it.
    pub norm_loss: f32,
    /// Whether this step ends an [`Optimizer::table_clipping_interval`].
    pub clips_summed_rows: bool,
}

/// The weight update rule of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// `m = decay * m + (1 - decay) * g` in `active_buffer`, followed by an update of `-(gain * m - other_gain *
    /// other_m)`.
    Momentum {
        /// [`Buffer::Momentum`] or [`Buffer::EvenMomentum`].
        active_buffer: Buffer,
        /// The momentum's decay.
        decay: f32,
        /// The learning rate times all corrections, for `active_buffer`.
        gain: f32,
        /// The same for the other buffer.
        other_gain: f32,
        /// Lookahead's alpha, on a step that ends its period.
        lookahead: Option<f32>,
    },
    /// `z` changes by `-learning_rate * g` and is clipped; `x` is interpolated toward `z` by `average_fraction`;
    /// the weights become `MOMENTUM * x + (1 - MOMENTUM) * z`.
    ScheduleFree {
        /// This step's weight in the average.
        average_fraction: f32,
    },
}

impl Update {
    /// Adam's first beta, where it is not a setting.
    pub const MOMENTUM: f64 = 0.9;
    /// Adam's second beta, where it is not a setting.
    pub const VARIANCE_DECAY: f64 = 0.999;
    /// Keeps divisions by a norm finite.
    pub const EPSILON: f32 = 1e-7;

    /// The buffers that this step reads or writes.
    pub(crate) fn list_used_buffers(&self) -> impl Iterator<Item = Buffer> {
        let (alternates_momentum, averages) = match self.rule {
            Rule::Momentum { active_buffer, other_gain, lookahead, .. } => {
                (active_buffer == Buffer::EvenMomentum || other_gain != 0.0, lookahead.is_some())
            }
            Rule::ScheduleFree { .. } => (false, true),
        };
        list_buffers(alternates_momentum, averages, &self.groups)
    }
}

impl Default for Optimizer {
    fn default() -> Self {
        Self {
            method: Method::RangerLite {
                pnm_momentum: Some(1.0),
                lookahead: Lookahead::default(),
                stable_weight_decay: true,
            },
            groups: ParameterGroups::default(),
            max_gradient_norm: Some(2.0),
            table_clipping_interval: 1,
        }
    }
}

impl Optimizer {
    /// The buffers that must hold the initial weights before the first step.
    pub fn weight_buffers(&self) -> Vec<Buffer> {
        let holds_weights = |buffer: &Buffer| match buffer {
            Buffer::Weights | Buffer::Averaged | Buffer::Anchor => true,
            Buffer::Momentum => matches!(self.method, Method::ScheduleFree { .. }),
            Buffer::Variance | Buffer::EvenMomentum => false,
        };
        self.used_buffers().into_iter().filter(holds_weights).collect()
    }

    /// The buffers whose contents affect training, in the order of [`Buffer::ALL`].
    pub fn used_buffers(&self) -> Vec<Buffer> {
        let (alternates_momentum, averages) = match self.method {
            Method::RangerLite { pnm_momentum, lookahead, .. } => (pnm_momentum.is_some(), lookahead.steps > 0),
            Method::Ranger21 => (true, true),
            Method::AdamW(_) => (false, false),
            Method::ScheduleFree { .. } => (false, true),
        };
        list_buffers(alternates_momentum, averages, &self.groups).collect()
    }

    /// The buffer that is validated and exported.
    pub fn saved_buffer(&self) -> Buffer {
        match self.method {
            Method::AdamW(_) | Method::Ranger21 | Method::RangerLite { lookahead: Lookahead { steps: 0, .. }, .. } => {
                Buffer::Weights
            }
            _ => Buffer::Averaged,
        }
    }

    /// Counts a step in `progress` and returns its coefficients.
    pub fn advance(&self, progress: &mut Progress, mut learning_rate: f64) -> Update {
        progress.steps += 1;
        let step = progress.steps;
        let mut norm_loss = 0.0;
        let AdamW { beta2: variance_decay, epsilon, bias_correction, .. } = match self.method {
            Method::AdamW(settings) => settings,
            _ => AdamW { epsilon: 1e-7, ..AdamW::default() },
        };
        let get_correction = |decay| if bias_correction { compute_bias_correction(decay, step) } else { 1.0 };
        let create_momentum = |decay: f64, lookahead| Rule::Momentum {
            active_buffer: Buffer::Momentum,
            decay: decay as f32,
            // The correction uses the decay rounded to `f32`, as the momentum does.
            gain: (learning_rate / get_correction((decay as f32).into())) as f32,
            other_gain: 0.0,
            lookahead,
        };
        let rule = match self.method {
            Method::RangerLite { pnm_momentum: None, lookahead, .. } => {
                create_momentum(Update::MOMENTUM, lookahead.get_alpha(step))
            }
            Method::RangerLite { pnm_momentum: Some(factor), lookahead, .. } => {
                let factor = f64::from(factor);
                let divisor = compute_bias_correction(Update::MOMENTUM, step + step % 2) * factor.hypot(1.0 + factor);
                create_alternating_momentum(step, learning_rate / divisor, factor, lookahead)
            }
            Method::Ranger21 => {
                norm_loss = 2e-4 * learning_rate;
                let noise = Update::VARIANCE_DECAY.hypot(1.0 + Update::VARIANCE_DECAY);
                let divisor = compute_bias_correction(Update::MOMENTUM, step) * noise;
                create_alternating_momentum(step, learning_rate / divisor, 1.0, Lookahead::default())
            }
            Method::AdamW(settings) => create_momentum(settings.beta1, None),
            Method::ScheduleFree { warmup_steps } => {
                learning_rate *= (step as f64 / warmup_steps.max(1) as f64).min(1.0);
                progress.peak_learning_rate = progress.peak_learning_rate.max(learning_rate);
                let weight = progress.peak_learning_rate * progress.peak_learning_rate;
                progress.average_weight += weight;
                let average_fraction = if weight > 0.0 { weight / progress.average_weight } else { 0.0 };
                Rule::ScheduleFree { average_fraction: average_fraction as f32 }
            }
        };
        Update {
            rule,
            learning_rate: learning_rate as f32,
            variance_decay,
            variance_correction: get_correction(variance_decay) as f32,
            epsilon,
            normalized_decay: matches!(
                self.method,
                Method::RangerLite { stable_weight_decay: true, .. } | Method::Ranger21
            ),
            groups: self.groups.clone(),
            max_gradient_norm: self.max_gradient_norm,
            norm_loss: norm_loss as f32,
            clips_summed_rows: step.is_multiple_of(self.table_clipping_interval.max(1)),
        }
    }
}

impl Rule {
    /// The buffer that the gradient is applied to, and that is clipped.
    pub(crate) fn get_updated_buffer(self) -> Buffer {
        match self {
            Self::Momentum { .. } => Buffer::Weights,
            Self::ScheduleFree { .. } => Buffer::Momentum,
        }
    }
}

impl Lookahead {
    fn get_alpha(self, step: u64) -> Option<f32> {
        step.is_multiple_of(self.steps).then_some(self.alpha)
    }
}

fn list_buffers(alternates_momentum: bool, averages: bool, groups: &ParameterGroups) -> impl Iterator<Item = Buffer> {
    let optional = [
        (Buffer::EvenMomentum, alternates_momentum),
        (Buffer::Averaged, averages),
        (Buffer::Anchor, groups.has_anchor()),
    ];
    Buffer::REQUIRED.into_iter().chain(optional.into_iter().filter_map(|(buffer, is_used)| is_used.then_some(buffer)))
}

fn compute_bias_correction(decay: f64, step: u64) -> f64 {
    1.0 - decay.powf(step as f64)
}

fn create_alternating_momentum(step: u64, gain: f64, factor: f64, lookahead: Lookahead) -> Rule {
    Rule::Momentum {
        active_buffer: if step % 2 == 1 { Buffer::Momentum } else { Buffer::EvenMomentum },
        decay: (Update::MOMENTUM * Update::MOMENTUM) as f32,
        gain: (gain * (1.0 + factor)) as f32,
        other_gain: (gain * factor) as f32,
        lookahead: lookahead.get_alpha(step),
    }
}
