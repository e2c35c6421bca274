//! Activation sparsity and dead neurons over a series of positions.

use nnue_features::select_stack;
use nnue_format::NetworkSpec;

use crate::AccumulatorStack;

/// The sparsity of a net's activations, and its dead neurons.
#[derive(Clone, Debug, PartialEq)]
pub struct ActivationSummary {
    /// The number of positions.
    pub positions: u64,
    /// The fraction of the transformer's outputs that were zero.
    pub zero_fraction: f64,
    /// The fraction of aligned groups of four that were all zero, which engines skip.
    pub zero_group_fraction: f64,
    /// The transformer, followed by each hidden layer.
    pub layers: Vec<DeadNeurons>,
}

/// Neurons whose output was always zero. Each layer stack that was used is counted separately.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadNeurons {
    /// The layer's name.
    pub name: &'static str,
    /// The number of neurons that were never active.
    pub dead: usize,
    /// The number of neurons that were counted.
    pub neurons: usize,
}

impl DeadNeurons {
    fn count(name: &'static str, was_active: impl Iterator<Item = bool> + Clone) -> Self {
        Self { name, neurons: was_active.clone().count(), dead: was_active.filter(|&was_active| !was_active).count() }
    }
}

/// Accumulates which of a net's activations are zero, one evaluated position at a time.
pub struct ActivationStatistics {
    spec: NetworkSpec,
    positions: u64,
    zeros: usize,
    zero_groups: usize,
    transformer: Vec<bool>,
    /// By stack, hidden layer and neuron; empty for a stack that has had no position.
    stacks: Vec<Vec<Vec<bool>>>,
}

impl ActivationStatistics {
    /// Creates empty statistics for a net of `spec`.
    pub fn new(spec: NetworkSpec) -> Self {
        Self {
            positions: 0,
            zeros: 0,
            zero_groups: 0,
            transformer: vec![false; spec.transformer.outputs()],
            stacks: vec![Vec::new(); spec.stack_selector.stack_count()],
            spec,
        }
    }

    /// Adds the current position of `stack`, which must just have been evaluated.
    pub fn add(&mut self, stack: &AccumulatorStack<'_>) {
        let activations = stack.activations();
        let outputs = activations.transformer();
        self.positions += 1;
        self.zeros += outputs.iter().filter(|&&output| output == 0).count();
        self.zero_groups += outputs.as_chunks().0.iter().filter(|&&group| group == [0; 4]).count();
        for half in outputs.chunks_exact(self.transformer.len()) {
            self.transformer.iter_mut().zip(half).for_each(|(was_active, &output)| *was_active |= output != 0);
        }
        let layers = &mut self.stacks[select_stack(&self.spec, stack.position())];
        if layers.is_empty() {
            *layers = self.spec.hidden_layers().iter().map(|layer| vec![false; layer.neurons]).collect();
        }
        for (layer, neurons) in layers.iter_mut().enumerate() {
            for (neuron, was_active) in neurons.iter_mut().enumerate() {
                *was_active = *was_active || activations.is_active(layer, neuron);
            }
        }
    }

    /// Returns the summary, or `None` if no position was added.
    pub fn summarize(&self) -> Option<ActivationSummary> {
        if self.positions == 0 {
            return None;
        }
        let layers = &self.spec.layers;
        let outputs = self.positions as f64 * layers[0].inputs as f64;
        let transformer = DeadNeurons::count("transformer", self.transformer.iter().copied());
        let hidden = (0..layers.len() - 1).map(|index| {
            let copies = self.stacks.iter().filter_map(|stack| stack.get(index));
            DeadNeurons::count(layers[index].name, copies.flatten().copied())
        });
        Some(ActivationSummary {
            positions: self.positions,
            zero_fraction: self.zeros as f64 / outputs,
            zero_group_fraction: self.zero_groups as f64 / (outputs / 4.0),
            layers: [transformer].into_iter().chain(hidden).collect(),
        })
    }
}
