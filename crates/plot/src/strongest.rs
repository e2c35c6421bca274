//! Selection of the neurons that are drawn large.

use nnue_format::Part;
use rayon::prelude::*;

use crate::Weights;
use crate::figures::Boards;

/// The number of selected neurons.
const STRONGEST_COUNT: usize = 8;

/// Ranks by input and output weights together, since the former alone would favor neurons that
/// training has deactivated. Many neurons are near copies, so similarity to a selected neuron is
/// penalized.
pub(crate) fn select_strongest(weights: &Weights<'_>, boards: &[Boards<'_>]) -> Vec<usize> {
    let architecture = weights.architecture();
    // Each perspective has its own columns, and two neurons that are multiplied share theirs.
    let mut outputs = vec![0.0; architecture.layers()[0].inputs / 2];
    let first_layer = Weights::of("", weights.network).values(Part::LayerWeights(0)).to_vec();
    for row in first_layer.chunks(outputs.len()) {
        outputs.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    let pattern = |neuron| boards.iter().flat_map(|boards| boards.pattern(neuron)).collect();
    let patterns: Vec<Vec<f32>> = (0..architecture.l1()).into_par_iter().map(pattern).collect();
    let dot = |a: usize, b: usize| patterns[a].iter().zip(&patterns[b]).map(|(a, b)| a * b).sum::<f32>();
    let inputs: Vec<f32> = (0..architecture.l1()).map(|neuron| dot(neuron, neuron)).collect();

    let (mut selected, mut novelty) = (Vec::new(), vec![1.0f32; architecture.l1()]);
    while selected.len() < STRONGEST_COUNT.min(architecture.l1()) {
        let score = |neuron: usize| novelty[neuron].powi(3) * inputs[neuron] * outputs[neuron % outputs.len()];
        let has_changed = |neuron: usize| weights.subtracted.is_none() || inputs[neuron] > 0.0;
        let candidates = (0..architecture.l1()).filter(|&n| has_changed(n) && !selected.contains(&n));
        let Some(best) = candidates.min_by(|&a, &b| score(b).total_cmp(&score(a))) else {
            break;
        };
        novelty.par_iter_mut().enumerate().for_each(|(neuron, novelty)| {
            // For a neuron of zeros this is NaN, which `min` ignores.
            *novelty = novelty.min(1.0 - dot(neuron, best).powi(2) / (inputs[neuron] * inputs[best]));
        });
        selected.push(best);
    }
    selected
}
