//! Where the accumulator's columns and the dense layers' neurons are in a wider net.

use nnue_format::NetworkSpec;
use nnue_format::spec::{
    AccumulatorActivation, ActivationBranch, DenseLayerSpec, FeatureTransformerSpec, LayerInputs, SkipConnection,
};

use super::index_map::{IndexMap, append_indices, repeat_map};

/// The maps of one dense layer, within one stack.
pub(super) struct LayerMap {
    pub(super) inputs: IndexMap,
    pub(super) outputs: IndexMap,
}

/// The maps of the accumulator's columns and of each dense layer, or why the target cannot hold the source.
pub(super) fn map_layers(source: &NetworkSpec, target: &NetworkSpec) -> Result<(IndexMap, Vec<LayerMap>), String> {
    check_arithmetic(source, target)?;
    let (old, new) = (&source.transformer, &target.transformer);
    check_width("the accumulator", old.width, new.width)?;
    let outputs = append_indices(old.outputs(), new.outputs());
    let two_halves = repeat_map(&outputs, old.outputs(), [Some(0), Some(1)]);
    let columns = match new.activation {
        AccumulatorActivation::Pairwise { .. } => two_halves.clone(),
        _ => outputs,
    };

    // The activations of the transformer and of each layer so far, with their number in the source.
    let mut activations = vec![(two_halves, 2 * old.outputs())];
    let mut layers = Vec::new();
    for (index, (old, new)) in source.layers.iter().zip(&target.layers).enumerate() {
        let has_skip_pair = index == 0 && source.output.skip == SkipConnection::Difference;
        let neurons = map_neurons(old, new, has_skip_pair)?;
        let mut outputs = neurons.clone();
        match new.outputs == 2 * new.neurons && old.outputs == 2 * old.neurons {
            true => outputs.extend(repeat_map(&neurons, old.neurons, [Some(1)])),
            false => outputs.extend((old.neurons..old.outputs).map(Some)),
        }
        layers.push(LayerMap { inputs: map_inputs(new.source, &activations)?, outputs });
        let branches = new.activation.iter().map(|branch| old.activation.iter().position(|other| other == branch));
        activations.push((repeat_map(&neurons, old.neurons, branches), old.activation_len()));
    }
    Ok((columns, layers))
}

fn check_width(name: &str, source: usize, target: usize) -> Result<(), String> {
    match source <= target {
        true => Ok(()),
        false => Err(format!("{name} would shrink from {source} to {target}")),
    }
}

/// With `has_skip_pair`, the last two neurons also feed the output, and so stay last.
fn map_neurons(old: &DenseLayerSpec, new: &DenseLayerSpec, has_skip_pair: bool) -> Result<IndexMap, String> {
    check_width(old.name, old.neurons, new.neurons)?;
    let pinned_count = if has_skip_pair { 2 } else { 0 };
    let mut neurons = append_indices(old.neurons - pinned_count, new.neurons - pinned_count);
    neurons.extend((old.neurons - pinned_count..old.neurons).map(Some));
    Ok(neurons)
}

fn map_inputs(inputs: LayerInputs, activations: &[(IndexMap, usize)]) -> Result<IndexMap, String> {
    let concatenate = |(first, first_len): &(IndexMap, usize), (second, _): &(IndexMap, usize)| {
        [first.clone(), repeat_map(second, *first_len, [Some(1)])].concat()
    };
    match (inputs, activations) {
        (LayerInputs::Concatenated, [.., h1, h2]) => Ok(concatenate(h1, h2)),
        (LayerInputs::ConcatenatedReversed, [.., h1, h2]) => Ok(concatenate(h2, h1)),
        (LayerInputs::Sum, [.., h1, h2]) if h1 != h2 => {
            Err("the output layer adds the two hidden activations, whose old values would no longer line up".to_owned())
        }
        _ => Ok(activations[activations.len() - 1].0.clone()),
    }
}

/// Everything but widths and added activation branches must be equal.
fn check_arithmetic(source: &NetworkSpec, target: &NetworkSpec) -> Result<(), String> {
    fn require_equal<T: PartialEq>(name: &str, source: T, target: T) -> Result<(), String> {
        if source == target { Ok(()) } else { Err(format!("{name} would change")) }
    }
    let describe_transformer = |spec: &FeatureTransformerSpec| (spec.max, spec.activation);
    let (old, new) = (&source.transformer, &target.transformer);
    require_equal("the number of dense layers", source.layers.len(), target.layers.len())?;
    require_equal("the accumulator's scale", old.scale, new.scale)?;
    require_equal("the accumulator's activation", describe_transformer(old), describe_transformer(new))?;
    require_equal("the skip connection", source.output.skip, target.output.skip)?;
    let describe_output = |spec: &NetworkSpec| (spec.output.raw_scale, spec.output.score_scale);
    require_equal("the output's scale", describe_output(source), describe_output(target))?;

    let describe_layer = |layer: &DenseLayerSpec| DenseLayerSpec {
        source: LayerInputs::Previous,
        inputs: 0,
        outputs: 0,
        neurons: 0,
        activation: Vec::new(),
        ..*layer
    };
    for (old, new) in source.layers.iter().zip(&target.layers) {
        require_equal(
            &format!("the scales or the arithmetic of {}", old.name),
            describe_layer(old),
            describe_layer(new),
        )?;
        require_equal(&format!("the inputs of {}", old.name), old.source, new.source)?;
        let is_kept = |branch: &ActivationBranch| new.activation.contains(branch);
        require_equal(&format!("the activation of {}", old.name), true, old.activation.iter().all(is_kept))?;
    }
    Ok(())
}
