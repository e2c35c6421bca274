//! The identifier of a trainable tensor.

use std::fmt;

/// One trainable tensor. All are row-major; [`Topology::shape`](crate::Topology::shape) gives rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tensor {
    /// A table's weights: `[real rows, then virtual rows][width]`.
    Table(usize),
    /// A table's PSQT weights: `[real rows, then virtual rows][PSQT buckets]`.
    Psqt(usize),
    /// The transformer's bias: `[1][width]`.
    TransformerBias,
    /// The part of the first layer's weight that all buckets share: `[outputs][inputs]`.
    SharedWeight,
    /// The part of the first layer's bias that all buckets share: `[1][outputs]`.
    SharedBias,
    /// A dense layer's weight for each group of stacks: `[groups * outputs][inputs]`.
    GroupWeight(usize),
    /// A dense layer's bias for each group of stacks: `[1][groups * outputs]`.
    GroupBias(usize),
    /// A dense layer's weight: `[buckets * outputs][inputs]`.
    Weight(usize),
    /// A dense layer's bias: `[1][buckets * outputs]`.
    Bias(usize),
}

impl Tensor {
    /// The index of the table whose rows it holds.
    pub fn table(self) -> Option<usize> {
        match self {
            Self::Table(table) | Self::Psqt(table) => Some(table),
            _ => None,
        }
    }

    /// Whether it is a bias.
    pub fn is_bias(self) -> bool {
        matches!(self, Self::TransformerBias | Self::SharedBias | Self::GroupBias(_) | Self::Bias(_))
    }

    /// Whether it is a shared or a group tensor, which exists in training only.
    pub fn is_factorizer(self) -> bool {
        matches!(self, Self::SharedWeight | Self::SharedBias | Self::GroupWeight(_) | Self::GroupBias(_))
    }

    /// Whether it belongs to the feature transformer.
    pub fn is_in_transformer(self) -> bool {
        self.table().is_some() || self == Self::TransformerBias
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(table) => write!(f, "ft.{table}.weight"),
            Self::Psqt(table) => write!(f, "ft.{table}.psqt"),
            Self::TransformerBias => f.write_str("ft.bias"),
            Self::SharedWeight => f.write_str("fc0.shared.weight"),
            Self::SharedBias => f.write_str("fc0.shared.bias"),
            Self::GroupWeight(layer) => write!(f, "fc{layer}.group.weight"),
            Self::GroupBias(layer) => write!(f, "fc{layer}.group.bias"),
            Self::Weight(layer) => write!(f, "fc{layer}.weight"),
            Self::Bias(layer) => write!(f, "fc{layer}.bias"),
        }
    }
}
