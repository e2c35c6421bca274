//! Optimizer settings that differ between parameters.

use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Tensor, Topology};

/// The optimizer settings of some parameters. They hold for every [`Method`](crate::Method).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParameterGroup {
    /// The factor on the learning rate, and so also on the weight decay and the anchor.
    pub learning_rate_multiplier: f32,
    /// Decoupled weight decay.
    pub weight_decay: f32,
    /// L2-SP: after the gradient and before clipping, `w += learning_rate * anchor_strength * (w0 - w)`, where `w0` is
    /// in [`Buffer::Anchor`](crate::Buffer::Anchor).
    pub anchor_strength: f32,
    /// Whether steps leave the weights and their optimizer state unchanged. Their gradient still counts in the norm
    /// that [`Optimizer::max_gradient_norm`](crate::Optimizer::max_gradient_norm) limits.
    pub frozen: bool,
}

impl Default for ParameterGroup {
    fn default() -> Self {
        Self { learning_rate_multiplier: 1.0, weight_decay: 0.0, anchor_strength: 0.0, frozen: false }
    }
}

impl ParameterGroup {
    /// The default group, with `weight_decay`.
    pub fn from_weight_decay(weight_decay: f32) -> Self {
        Self { weight_decay, ..Self::default() }
    }
}

/// A set of parameters. A table's rows include their PSQT weights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParameterSelector {
    /// The real and virtual rows of all tables.
    Tables,
    /// Each stack's own weights, in all dense layers.
    DenseWeights,
    /// The shared weight and the group weights of all dense layers.
    FactorizerWeights,
    /// All biases, those of the transformer and of factorizers included.
    Biases,
    /// One whole tensor.
    Tensor(Tensor),
    /// The real rows of the table with this index.
    RealRows(usize),
    /// A range of the virtual rows, numbered from 0, of the table with this index.
    VirtualRows(usize, Range<usize>),
}

impl ParameterSelector {
    /// The selected rows of `tensor`.
    fn get_rows(&self, topology: &Topology, tensor: Tensor) -> Range<usize> {
        let all_rows_if = |is_selected: bool| 0..if is_selected { topology.shape(tensor)[0] } else { 0 };
        match self {
            Self::Tables => all_rows_if(tensor.table().is_some()),
            Self::DenseWeights => all_rows_if(matches!(tensor, Tensor::Weight(_))),
            Self::FactorizerWeights => all_rows_if(matches!(tensor, Tensor::SharedWeight | Tensor::GroupWeight(_))),
            Self::Biases => all_rows_if(tensor.is_bias()),
            Self::Tensor(selected) => all_rows_if(*selected == tensor),
            Self::RealRows(table) | Self::VirtualRows(table, _) if tensor.table() != Some(*table) => 0..0,
            Self::RealRows(table) => 0..topology.transformer.tables[*table].rows,
            Self::VirtualRows(table, rows) => {
                let real_rows = topology.transformer.tables[*table].rows;
                real_rows + rows.start..real_rows + rows.end
            }
        }
    }
}

/// The [`ParameterGroup`] of every parameter: that of the last selector that contains it, or else the default one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParameterGroups(Arc<Vec<(ParameterSelector, ParameterGroup)>>);

impl ParameterGroups {
    /// Assigns `group` to the parameters of `selector`, in place of any earlier assignment.
    pub fn assign(&mut self, selector: ParameterSelector, group: ParameterGroup) {
        // Leaving out an assignment without effect keeps the value equal to the default.
        if !self.0.is_empty() || group != ParameterGroup::default() {
            Arc::make_mut(&mut self.0).push((selector, group));
        }
    }

    /// The group of one row of `tensor`. Only tables have rows in different groups.
    pub fn get(&self, topology: &Topology, tensor: Tensor, row: usize) -> ParameterGroup {
        let assignment = self.0.iter().rfind(|(selector, _)| selector.get_rows(topology, tensor).contains(&row));
        assignment.map_or_else(ParameterGroup::default, |&(_, group)| group)
    }

    /// Whether any group has an anchor.
    pub fn has_anchor(&self) -> bool {
        self.0.iter().any(|(_, group)| group.anchor_strength != 0.0)
    }

    /// Consecutive ranges that cover the rows of `tensor`, each in one group. The first has exactly the real rows.
    pub(crate) fn split_rows(&self, topology: &Topology, tensor: Tensor) -> Vec<(Range<usize>, ParameterGroup)> {
        let mut bounds = vec![0, topology.count_real_rows(tensor), topology.shape(tensor)[0]];
        for (selector, _) in &*self.0 {
            let rows = selector.get_rows(topology, tensor);
            bounds.extend([rows.start, rows.end]);
        }
        bounds.sort_unstable();
        bounds.dedup();
        bounds.windows(2).map(|pair| (pair[0]..pair[1], self.get(topology, tensor, pair[0]))).collect()
    }

    /// Checks that `topology` has every tensor, table and virtual row that a selector names.
    pub(crate) fn validate(&self, topology: &Topology) -> Result<(), Error> {
        let check_exists =
            |tensor| topology.tensors().contains(&tensor).then_some(()).ok_or(Error::NoSuchTensor(tensor));
        self.0.iter().try_for_each(|(selector, _)| match selector {
            ParameterSelector::Tensor(tensor) => check_exists(*tensor),
            ParameterSelector::RealRows(table) => check_exists(Tensor::Table(*table)),
            ParameterSelector::VirtualRows(table, rows) => {
                check_exists(Tensor::Table(*table))?;
                let limit = topology.transformer.tables[*table].factors.count() + 1;
                Error::check_below("virtual row bound", rows.start.max(rows.end), limit)
            }
            _ => Ok(()),
        })
    }
}

impl FromIterator<(ParameterSelector, ParameterGroup)> for ParameterGroups {
    fn from_iter<I: IntoIterator<Item = (ParameterSelector, ParameterGroup)>>(assignments: I) -> Self {
        let mut groups = Self::default();
        for (selector, group) in assignments {
            groups.assign(selector, group);
        }
        groups
    }
}
