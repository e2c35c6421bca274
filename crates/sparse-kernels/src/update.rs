//! The optimizer's per-element arithmetic on the host.
//!
//! The loops are plain and always inlined, so they vectorize inside a SIMD dispatch.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::clip::Clip;
use crate::norm::{SquaredNorm, sum_of_squares};
use crate::quantization::get_chunk_len;
use crate::{Buffer, ParameterGroup, Parameters, Rule, Tensor, Topology, Update};

/// State that decays below this becomes zero: denormals are very slow on some CPUs, and the
/// smallest one would never decay further.
pub(crate) const FLUSH_TO_ZERO_THRESHOLD: f32 = 1e-30;

/// The same range of elements in each of [`Buffer::ALL`]. Buffers that the step does not use may be empty.
pub(crate) type State<'a, T = f32> = [&'a mut [T]; Buffer::COUNT];

/// Splits the first `len` elements off each buffer that is not empty.
#[inline(always)]
pub(crate) fn split_off_state<'a, T>(state: &mut State<'a, T>, len: usize) -> State<'a, T> {
    state.each_mut().map(|buffer| buffer.split_off_mut(..len).unwrap_or_default())
}

/// Rows of a tensor that one step treats alike.
pub(crate) struct RowRange {
    pub(crate) rows: Range<usize>,
    pub(crate) group: ParameterGroup,
    pub(crate) clip: Option<Clip>,
}

impl RowRange {
    /// Whether the rows are clipped, with limits that apply to their sum with their addends.
    pub(crate) fn clips_sum(&self) -> bool {
        !self.group.frozen && self.clip.is_some_and(|clip| clip.binds_sum)
    }
}

impl Update {
    /// Consecutive ranges that cover the rows of `tensor`. The first has exactly the real rows.
    pub(crate) fn split_rows(&self, topology: &Topology, tensor: Tensor) -> Vec<RowRange> {
        let create_range = |(rows, group): (Range<usize>, _)| {
            let is_summed_row = |clip: &Clip| clip.binds_sum && tensor.table().is_some();
            let is_clipped = |clip: &Clip| !is_summed_row(clip) || (rows.start == 0 && self.clips_summed_rows);
            RowRange { clip: Clip::new(topology, tensor).filter(is_clipped), rows, group }
        };
        self.groups.split_rows(topology, tensor).into_iter().map(create_range).collect()
    }
}

/// The weights of the old and the new value in a running mean.
#[derive(Clone, Copy)]
pub(crate) struct Decay {
    pub(crate) old_weight: f32,
    pub(crate) new_weight: f32,
}

impl Decay {
    fn new(decay: f64) -> Self {
        Self { old_weight: decay as f32, new_weight: (1.0 - decay) as f32 }
    }

    #[inline(always)]
    fn blend(self, old: f32, new: f32) -> f32 {
        let mean = self.old_weight * old + self.new_weight * new;
        if mean.abs() < FLUSH_TO_ZERO_THRESHOLD { 0.0 } else { mean }
    }
}

/// The coefficients of one step for one [`RowRange`], with its group's multiplier applied.
#[derive(Clone, Copy)]
pub(crate) struct RowUpdate {
    pub(crate) rule: Rule,
    pub(crate) learning_rate: f32,
    pub(crate) weight_decay: f32,
    /// The factor on the weights, for [`Rule::Momentum`].
    pub(crate) decay_factor: f32,
    pub(crate) gradient_scale: f32,
    pub(crate) momentum_decay: Decay,
    pub(crate) variance_decay: Decay,
    /// The factor on the square root of the variance.
    pub(crate) correction: f32,
    pub(crate) epsilon: f32,
    /// The fraction of the distance to the anchor that the step covers.
    pub(crate) anchor_rate: Option<f32>,
    pub(crate) clip: Option<Clip>,
    /// As [`RowRange::clips_sum`]. Averaging and clipping then wait until the addends are updated.
    pub(crate) clips_sum: bool,
    /// Bit `buffer as usize` is set for each buffer that the step uses.
    pub(crate) buffer_mask: u8,
}

/// An [`Update`] with the coefficients that depend on the full gradient.
#[derive(Clone, Copy)]
pub(crate) struct OptimizerStep<'a> {
    pub(crate) update: &'a Update,
    gradient_scale: f32,
    decay_divisor: f32,
}

impl<'a> OptimizerStep<'a> {
    /// Also advances `variance_sum` by this step.
    pub(crate) fn new(
        update: &'a Update,
        squares: SquaredNorm,
        variance_sum: &mut f64,
        parameter_count: usize,
    ) -> Self {
        let norm = squares.total().sqrt();
        let scale = match update.max_gradient_norm.map(f64::from) {
            Some(max) if norm > max => max / (norm + 1e-6),
            _ => 1.0,
        };
        *variance_sum += (1.0 - update.variance_decay) * ((scale * squares.trainable.sqrt()).powi(2) - *variance_sum);
        let mean = *variance_sum / f64::from(update.variance_correction) / parameter_count as f64;
        Self {
            update,
            gradient_scale: scale as f32,
            decay_divisor: if update.normalized_decay { (mean.sqrt() as f32).max(Update::EPSILON) } else { 1.0 },
        }
    }

    /// The step for `ranges` when the gradient is not clipped; `None` if their update needs its norm.
    pub(crate) fn without_norm(update: &'a Update, ranges: &[RowRange]) -> Option<Self> {
        let needs_norm = update.normalized_decay && ranges.iter().any(|range| range.group.weight_decay != 0.0);
        (!needs_norm).then_some(Self { update, gradient_scale: 1.0, decay_divisor: 1.0 })
    }

    pub(crate) fn get_row_update(&self, range: &RowRange) -> RowUpdate {
        let ParameterGroup { learning_rate_multiplier: multiplier, weight_decay, anchor_strength, .. } = range.group;
        let (mut rule, mut momentum_decay) = (self.update.rule, 0.0);
        if let Rule::Momentum { decay, gain, other_gain, .. } = &mut rule {
            (momentum_decay, *gain, *other_gain) = (*decay, *gain * multiplier, *other_gain * multiplier);
        }
        let learning_rate = self.update.learning_rate * multiplier;
        RowUpdate {
            rule,
            learning_rate,
            weight_decay,
            decay_factor: 1.0 - weight_decay * learning_rate / self.decay_divisor,
            gradient_scale: self.gradient_scale,
            momentum_decay: Decay::new(momentum_decay.into()),
            variance_decay: Decay::new(self.update.variance_decay),
            correction: self.update.variance_correction.sqrt().recip(),
            epsilon: self.update.epsilon,
            anchor_rate: (anchor_strength != 0.0).then_some(learning_rate * anchor_strength),
            clip: range.clip,
            clips_sum: range.clips_sum(),
            buffer_mask: self.update.list_used_buffers().map(|buffer| 1 << buffer as usize).sum(),
        }
    }

    /// Updates and clips each tensor that has a gradient, none of which may be a [`Tensor::Table`].
    pub(crate) fn apply(
        &self,
        level: Level,
        topology: &Topology,
        gradients: &Parameters,
        buffers: &mut [Parameters; Buffer::COUNT],
    ) {
        for (tensor, gradient) in gradients.iter() {
            let mut values = buffers.each_mut().map(|buffer| buffer.remove(tensor));
            // Factorizers precede their tensor, so these are their values after the step.
            let updated_buffer = &buffers[self.update.rule.get_updated_buffer() as usize];
            self.apply_to_tensor(
                level,
                topology,
                tensor,
                gradient,
                updated_buffer,
                values.each_mut().map(Vec::as_mut_slice),
            );
            for (buffer, values) in buffers.iter_mut().zip(values) {
                buffer.insert(tensor, values);
            }
        }
    }

    fn apply_to_tensor(
        &self,
        level: Level,
        topology: &Topology,
        tensor: Tensor,
        gradient: &[f32],
        other_tensors: &Parameters,
        mut state: State<'_>,
    ) {
        let ([_, columns], chunk_len) = (topology.shape(tensor), get_chunk_len(topology, tensor));
        let ranges = self.update.split_rows(topology, tensor);
        let mut tasks = Vec::new();
        for range in &ranges {
            for offset in (range.rows.start * columns..range.rows.end * columns).step_by(chunk_len) {
                let len = chunk_len.min(range.rows.end * columns - offset);
                tasks.push((range, offset..offset + len, split_off_state(&mut state, len)));
            }
        }
        tasks.retain(|(range, ..)| !range.group.frozen);

        let factorizers = topology.get_factorizers(tensor, |tensor| &other_tensors[tensor]);
        let is_output_bias = tensor == Tensor::Bias(topology.stack.hidden.len());
        tasks.into_par_iter().for_each_init(Vec::new, |addends, (range, elements, mut state)| {
            let row_update = self.get_row_update(range);
            dispatch!(level, _ => {
                // Norm loss applies to the same tensors, and in the same order, as in nnue-pytorch.
                if is_output_bias {
                    self.apply_norm_loss(&range.group, state[Buffer::Weights as usize], columns);
                }
                row_update.apply_gradient(&gradient[elements.clone()], &mut state);
                if !is_output_bias && tensor.table().is_none() {
                    self.apply_norm_loss(&range.group, state[Buffer::Weights as usize], columns);
                }
                if let Some(factorizers) = factorizers.filter(|_| range.clips_sum()) {
                    addends.clear();
                    addends.resize(elements.len(), 0.0);
                    factorizers.add_to(elements.start, addends);
                }
                row_update.average_and_clip(addends, &mut state);
            });
        });
    }

    #[inline(always)]
    fn apply_norm_loss(&self, group: &ParameterGroup, weights: &mut [f32], columns: usize) {
        let strength = self.update.norm_loss * group.learning_rate_multiplier;
        if strength == 0.0 {
            return;
        }
        for row in weights.chunks_exact_mut(columns) {
            let norm = sum_of_squares(row).sqrt() as f32;
            let factor = 1.0 - strength * (1.0 - 1.0 / (norm + Update::EPSILON));
            row.iter_mut().for_each(|weight| *weight *= factor);
        }
    }
}

impl RowUpdate {
    /// Applies weight decay, updates the moments, applies the gradient, and decays toward the anchor.
    #[inline(always)]
    pub(crate) fn apply_gradient(&self, gradient: &[f32], state: &mut State<'_>) {
        let Self { rule, learning_rate, weight_decay, decay_factor, gradient_scale, momentum_decay, .. } = *self;
        let Self { variance_decay, correction, epsilon, .. } = *self;
        let denominator = |variance: &mut f32, g: f32| {
            *variance = variance_decay.blend(*variance, g * g);
            variance.sqrt() * correction + epsilon
        };
        let [weights, variance, odd, even, _, anchor] = state;
        let elements = gradient.iter().zip(&mut **weights).zip(&mut **variance);
        let updated = match rule {
            Rule::Momentum { active_buffer, gain, other_gain, .. } => {
                let (momentum, other) = if active_buffer == Buffer::Momentum { (odd, even) } else { (even, odd) };
                let elements = elements.zip(&mut **momentum);
                // A method with one momentum has no `other` buffer.
                if other_gain == 0.0 {
                    for (((g, weight), variance), momentum) in elements {
                        let g = g * gradient_scale;
                        *momentum = momentum_decay.blend(*momentum, g);
                        *weight = *weight * decay_factor - gain * *momentum / denominator(variance, g);
                    }
                } else {
                    for ((((g, weight), variance), momentum), other) in elements.zip(&**other) {
                        let g = g * gradient_scale;
                        *momentum = momentum_decay.blend(*momentum, g);
                        *weight =
                            *weight * decay_factor - (gain * *momentum - other_gain * other) / denominator(variance, g);
                    }
                }
                weights
            }
            Rule::ScheduleFree { .. } => {
                for (((g, weight), variance), base) in elements.zip(&mut **odd) {
                    let g = g * gradient_scale;
                    *base -= learning_rate * (g / denominator(variance, g) + weight_decay * *weight);
                }
                odd
            }
        };
        if let Some(anchor_rate) = self.anchor_rate {
            for (value, anchor) in updated.iter_mut().zip(&**anchor) {
                *value += anchor_rate * (anchor - *value);
            }
        }
    }

    /// Averages and clips, in an order that leaves the average within limits too. `addends` is as in [`Clip::apply`].
    #[inline(always)]
    pub(crate) fn average_and_clip(&self, addends: &[f32], state: &mut State<'_>) {
        let ([weights, _, base, _, averaged, _], clip) = (state, self.clip);
        match self.rule {
            Rule::Momentum { lookahead: None, .. } => Clip::apply(clip, addends, weights),
            Rule::Momentum { lookahead: Some(alpha), .. } => {
                for (weight, slow) in weights.iter_mut().zip(&**averaged) {
                    *weight = slow + alpha * (*weight - slow);
                }
                Clip::apply(clip, addends, weights);
                averaged.copy_from_slice(weights);
            }
            Rule::ScheduleFree { average_fraction } => {
                Clip::apply(clip, addends, base);
                for ((weight, average), base) in weights.iter_mut().zip(&mut **averaged).zip(&**base) {
                    *average += average_fraction * (base - *average);
                    *weight = base + Update::MOMENTUM as f32 * (*average - base);
                }
            }
        }
    }
}
