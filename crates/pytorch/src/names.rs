//! The keys of nnue-pytorch's state dictionary.

use nnue_features::{Factors, VirtualTable};

pub(crate) const TRANSFORMER_BIAS: &str = "input.bias";
/// The whole transformer up to nnue-pytorch 024b206.
pub(crate) const JOINED_WEIGHT: &str = "input.weight";
pub(crate) const STACK_TABLE: &str = "layer_stacks.stack_fallback";

const DENSE_LAYERS: [&str; 3] = ["l1", "l2", "output"];

#[derive(Clone, Copy)]
pub(crate) enum ParameterKind {
    Weight,
    Bias,
}

impl ParameterKind {
    const fn name(self) -> &'static str {
        match self {
            Self::Weight => "weight",
            Self::Bias => "bias",
        }
    }
}

pub(crate) fn format_block_key(block: usize) -> String {
    format!("input.features.{block}.weight")
}

pub(crate) fn format_virtual_key(block: usize, table: &VirtualTable) -> String {
    match table.level {
        Factors::Hierarchical => format!("input.features.{block}.virtual_{}_weight", table.name),
        _ => format!("input.features.{block}.virtual_weight"),
    }
}

/// The key since 2025-09-30, and the key before.
pub(crate) fn format_dense_keys(layer: usize, kind: ParameterKind) -> [String; 2] {
    [".linear", ""].map(|infix| format!("layer_stacks.{}{infix}.{}", DENSE_LAYERS[layer], kind.name()))
}

/// The key of fc0's factorizer since 2025-09-30, and the key before.
pub(crate) fn format_shared_keys(kind: ParameterKind) -> [String; 2] {
    ["l1.factorized_linear", "l1_fact"].map(|module| format!("layer_stacks.{module}.{}", kind.name()))
}

pub(crate) fn format_group_key(layer: usize, kind: ParameterKind, factor: usize) -> String {
    format!("layer_stacks.{}.group_factor_{}.{factor}", DENSE_LAYERS[layer], &kind.name()[..1])
}

/// The buffer of a `.pt` that maps each stored stack to its group.
pub(crate) fn format_group_map_key(factor: usize) -> String {
    format!("layer_stacks.l1.group_map_{factor}")
}
