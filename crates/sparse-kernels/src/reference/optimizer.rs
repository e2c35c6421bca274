//! One [`Update`], straight from the formulas that it and [`Rule`] document.

use super::quantization::add_addends;
use crate::{Buffer, Clipping, ParameterGroup, Parameters, Rule, Tensor, Topology, Update};

/// One tensor's values in each of [`Buffer::ALL`].
type TensorState<'a> = [&'a mut [f32]; Buffer::COUNT];

/// Updates and clips each tensor that has a gradient. Returns the norm of the gradient that is not frozen.
pub(super) fn apply_update(
    topology: &Topology,
    update: &Update,
    gradients: &Parameters,
    buffers: &mut [Parameters; Buffer::COUNT],
    variance_sum: &mut f64,
) -> f64 {
    // The index and the group of each row that is not frozen.
    let list_trainable_rows = |tensor| {
        let rows = (0..topology.shape(tensor)[0]).map(move |row| (row, update.groups.get(topology, tensor, row)));
        rows.filter(|(_, group)| !group.frozen)
    };
    let norm = compute_norm(gradients.iter().flat_map(|(_, values)| values));
    let trainable_norm = compute_norm(gradients.iter().flat_map(|(tensor, values)| {
        let [_, columns] = topology.shape(tensor);
        list_trainable_rows(tensor).flat_map(move |(row, _)| &values[row * columns..][..columns])
    }));
    let max_norm = update.max_gradient_norm.map_or(f64::INFINITY, f64::from);
    let gradient_scale = if norm > max_norm { max_norm / (norm + 1e-6) } else { 1.0 };
    *variance_sum = blend(update.variance_decay, *variance_sum, (gradient_scale * trainable_norm).powi(2));
    let mean_variance = *variance_sum / f64::from(update.variance_correction) / topology.parameter_count() as f64;
    let decay_divisor = match update.normalized_decay {
        true => mean_variance.sqrt().max(Update::EPSILON.into()),
        false => 1.0,
    };

    // Factorizers are updated before the tensor whose limits depend on them.
    for (tensor, gradient) in gradients.iter() {
        let [_, columns] = topology.shape(tensor);
        let mut state = buffers.each_mut().map(|buffer| &mut buffer[tensor]);
        // As in nnue-pytorch, the output's bias has its norm loss first, and tables have none.
        let is_output_bias = tensor == Tensor::Bias(topology.stack.hidden.len());
        for (row, group) in list_trainable_rows(tensor) {
            let elements = row * columns..(row + 1) * columns;
            if is_output_bias {
                apply_norm_loss(update, &group, &mut state[Buffer::Weights as usize][elements.clone()]);
            }
            for index in elements.clone() {
                let gradient = f64::from(gradient[index]) * gradient_scale;
                apply_gradient(update, &group, &mut state, index, gradient, decay_divisor);
            }
            if !is_output_bias && tensor.table().is_none() {
                apply_norm_loss(update, &group, &mut state[Buffer::Weights as usize][elements]);
            }
        }

        let (limits, scale) = (topology.limits(tensor), topology.scale(tensor));
        let unlimited = [f32::NEG_INFINITY, f32::INFINITY];
        let limits = limits.map_or(unlimited, |limits| [limits.min / scale, limits.max / scale]);
        let table = tensor.table().map(|table| &topology.transformer.tables[table]);
        let is_summed = table.is_some_and(|table| table.clipping == Clipping::SummedRow && table.factors.count() > 0);
        let real_rows = topology.count_real_rows(tensor);

        // Virtual rows are finished before the real rows whose limits depend on them.
        let mut state = buffers.each_mut().map(|buffer| &mut buffer[tensor]);
        for (row, _) in list_trainable_rows(tensor).filter(|&(row, _)| row >= real_rows) {
            for index in row * columns..(row + 1) * columns {
                average_and_clip(update, &mut state, index, if is_summed { unlimited } else { limits });
            }
        }
        let mut addends = vec![0.0; real_rows * columns];
        if is_summed || table.is_none() {
            add_addends(topology, &buffers[get_updated_buffer(update) as usize], tensor, &mut addends);
        }
        let limits = if is_summed && !update.clips_summed_rows { unlimited } else { limits };
        let mut state = buffers.each_mut().map(|buffer| &mut buffer[tensor]);
        for (row, _) in list_trainable_rows(tensor).filter(|&(row, _)| row < real_rows) {
            for (index, addend) in addends.iter().enumerate().skip(row * columns).take(columns) {
                average_and_clip(update, &mut state, index, limits.map(|limit| limit - addend));
            }
        }
    }
    trainable_norm
}

fn get_updated_buffer(update: &Update) -> Buffer {
    match update.rule {
        Rule::Momentum { .. } => Buffer::Weights,
        Rule::ScheduleFree { .. } => Buffer::Momentum,
    }
}

fn compute_norm<'a>(values: impl IntoIterator<Item = &'a f32>) -> f64 {
    values.into_iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

fn blend(decay: f64, old: f64, new: f64) -> f64 {
    decay * old + (1.0 - decay) * new
}

/// Replaces one element, and returns it before it is rounded to `f32`.
fn modify(state: &mut TensorState<'_>, buffer: Buffer, index: usize, change: impl FnOnce(f64) -> f64) -> f64 {
    let element = &mut state[buffer as usize][index];
    let value = change((*element).into());
    *element = value as f32;
    value
}

fn apply_gradient(
    update: &Update,
    group: &ParameterGroup,
    state: &mut TensorState<'_>,
    index: usize,
    gradient: f64,
    decay_divisor: f64,
) {
    let variance = modify(state, Buffer::Variance, index, |old| blend(update.variance_decay, old, gradient * gradient));
    let denominator = (variance / f64::from(update.variance_correction)).sqrt() + f64::from(update.epsilon);
    let (multiplier, weight_decay) =
        (f64::from(group.learning_rate_multiplier), f64::from(group.weight_decay) / decay_divisor);
    let learning_rate = f64::from(update.learning_rate) * multiplier;
    let [weight, anchor] = [Buffer::Weights, Buffer::Anchor].map(|buffer| f64::from(state[buffer as usize][index]));
    match update.rule {
        Rule::Momentum { active_buffer, decay, gain, other_gain, .. } => {
            let other_buffer = if active_buffer == Buffer::Momentum { Buffer::EvenMomentum } else { Buffer::Momentum };
            let other = f64::from(state[other_buffer as usize][index]);
            let momentum = modify(state, active_buffer, index, |old| blend(decay.into(), old, gradient));
            let step = multiplier * (f64::from(gain) * momentum - f64::from(other_gain) * other) / denominator;
            modify(state, Buffer::Weights, index, |old| old - learning_rate * weight_decay * old - step);
        }
        Rule::ScheduleFree { .. } => {
            modify(state, Buffer::Momentum, index, |old| {
                old - learning_rate * (gradient / denominator + weight_decay * weight)
            });
        }
    }
    let anchor_fraction = learning_rate * f64::from(group.anchor_strength);
    modify(state, get_updated_buffer(update), index, |old| old + anchor_fraction * (anchor - old));
}

fn average_and_clip(update: &Update, state: &mut TensorState<'_>, index: usize, limits: [f32; 2]) {
    let [min, max] = limits.map(f64::from);
    // Unlike `f64::clamp`, this accepts the NaN limits of a diverged run.
    let clip = |value: f64| {
        if value < min {
            min
        } else if value > max {
            max
        } else {
            value
        }
    };
    match update.rule {
        Rule::Momentum { lookahead: None, .. } => {
            modify(state, Buffer::Weights, index, clip);
        }
        Rule::Momentum { lookahead: Some(alpha), .. } => {
            let slow = f64::from(state[Buffer::Averaged as usize][index]);
            let weight = modify(state, Buffer::Weights, index, |fast| clip(blend(alpha.into(), fast, slow)));
            modify(state, Buffer::Averaged, index, |_| weight);
        }
        Rule::ScheduleFree { average_fraction } => {
            let base = modify(state, Buffer::Momentum, index, clip);
            let average = modify(state, Buffer::Averaged, index, |old| blend(average_fraction.into(), base, old));
            modify(state, Buffer::Weights, index, |_| blend(Update::MOMENTUM, average, base));
        }
    }
}

fn apply_norm_loss(update: &Update, group: &ParameterGroup, row: &mut [f32]) {
    let norm = compute_norm(&*row) + f64::from(Update::EPSILON);
    let factor = 1.0 - f64::from(update.norm_loss * group.learning_rate_multiplier) * (1.0 - 1.0 / norm);
    row.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * factor) as f32);
}
