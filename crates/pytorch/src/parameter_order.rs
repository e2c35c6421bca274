//! The order in which nnue-pytorch passes its parameters to the optimizer, whose state has only their numbers.
//!
//! It builds a fixed list of groups, then concatenates those with equal learning rate and weight decay. Which are
//! equal depends on the flags, so the merging is recovered from the shapes in the optimizer's state.

use nnue_features::{BlockKind, Factors, FeatureSet, Features};

use crate::layout::Layout;
use crate::names::ParameterKind::{Bias, Weight};
use crate::names::{
    TRANSFORMER_BIAS, format_block_key, format_dense_keys, format_group_key, format_shared_keys, format_virtual_key,
};
use crate::tensors::Tensors;

/// Parameters of one class have the same learning rate and weight decay under all flags.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ParameterClass {
    Rows,
    PieceRows,
    ThreatRows,
    VirtualRows,
    HierarchicalRows,
    HierarchicalThreatRows,
    TransformerBias,
    FactorizerWeights,
    DenseWeights,
    DenseBiases,
}

/// More than there are classes.
pub(crate) const MAX_GROUPS: usize = 16;

/// The keys of the parameters in their order before merging. With `has_multipliers`, the rows of pieces and threats
/// are moved to groups of their own.
fn list_parameters(layout: &Layout, has_multipliers: bool) -> Vec<(ParameterClass, String)> {
    use ParameterClass::*;
    let mut transformer = Vec::new();
    for (index, &(block, factors)) in layout.features.terms().iter().enumerate() {
        let class = match block.kind() {
            BlockKind::Pieces if has_multipliers => PieceRows,
            BlockKind::Threats if has_multipliers => ThreatRows,
            _ => Rows,
        };
        transformer.push((class, format_block_key(index)));
        for table in Features::new(&[block], factors).virtual_tables() {
            let class = match (table.level, block.kind()) {
                (Factors::Hierarchical, BlockKind::Threats) => HierarchicalThreatRows,
                (Factors::Hierarchical, _) => HierarchicalRows,
                _ => VirtualRows,
            };
            transformer.push((class, format_virtual_key(index, &table)));
        }
    }
    let select = |classes: &[ParameterClass]| -> Vec<_> {
        let select_class = |&class: &ParameterClass| transformer.iter().filter(move |(other, _)| *other == class);
        classes.iter().flat_map(select_class).cloned().collect()
    };
    let is_hierarchical = layout.features.factors() == Factors::Hierarchical;

    let mut parameters = select(if is_hierarchical { &[Rows] } else { &[Rows, VirtualRows] });
    parameters.push((TransformerBias, TRANSFORMER_BIAS.to_owned()));
    let factorizer_kinds = [(FactorizerWeights, Weight), (DenseBiases, Bias)];
    parameters.extend(factorizer_kinds.map(|(class, kind)| (class, format_shared_keys(kind)[0].clone())));
    for layer in 0..3 {
        let kinds = [(DenseWeights, Weight), (DenseBiases, Bias)];
        parameters.extend(kinds.map(|(class, kind)| (class, format_dense_keys(layer, kind)[0].clone())));
    }
    for (class, kind) in factorizer_kinds {
        for layer in 0..3 {
            parameters
                .extend((0..layout.group_counts.len()).map(|factor| (class, format_group_key(layer, kind, factor))));
        }
    }
    parameters.extend(select(&[PieceRows, ThreatRows]));
    if is_hierarchical {
        parameters.extend(select(&[VirtualRows, HierarchicalRows, HierarchicalThreatRows]));
    }
    parameters
}

/// The key of each parameter of the optimizer's `groups`, which hold the parameters' shapes. `None` unless exactly
/// one assignment fits.
pub(crate) fn identify_parameters(
    layout: &Layout,
    weights: &Tensors<'_>,
    groups: &[Vec<&[usize]>],
) -> Option<Vec<Vec<String>>> {
    let mut search = Search { weights, groups, assigned: vec![Vec::new(); groups.len()], solutions: Vec::new() };
    for has_multipliers in [false, true] {
        search.assign(&list_parameters(layout, has_multipliers));
    }
    search.solutions.dedup();
    <[_; 1]>::try_from(search.solutions).ok().map(|[keys]| keys)
}

/// A backtracking search that appends each parameter to the group whose next shape it has.
struct Search<'a> {
    weights: &'a Tensors<'a>,
    groups: &'a [Vec<&'a [usize]>],
    /// By group.
    assigned: Vec<Vec<(ParameterClass, String)>>,
    solutions: Vec<Vec<Vec<String>>>,
}

impl Search<'_> {
    fn assign(&mut self, parameters: &[(ParameterClass, String)]) {
        let Some((parameter @ (class, key), remaining)) = parameters.split_first() else {
            if self.assigned.iter().map(Vec::len).eq(self.groups.iter().map(Vec::len)) {
                let keys = self.assigned.iter().map(|group| group.iter().map(|(_, key)| key.clone()).collect());
                self.solutions.push(keys.collect());
            }
            return;
        };
        let Ok(view) = self.weights.get(key) else {
            return;
        };
        let class_group = self.assigned.iter().position(|group| group.iter().any(|(other, _)| other == class));
        for group in class_group.map_or(0..self.groups.len(), |group| group..group + 1) {
            if self.groups[group].get(self.assigned[group].len()) == Some(&&view.shape[..]) {
                self.assigned[group].push(parameter.clone());
                self.assign(remaining);
                self.assigned[group].pop();
            }
        }
    }
}
