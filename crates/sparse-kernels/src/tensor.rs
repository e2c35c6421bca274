//! The tensors of a topology, and a set of values for them.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use crate::{Limits, Rounding, Tensor, Topology};

impl Topology {
    /// Every tensor, in the order of [`Tensor`].
    pub fn tensors(&self) -> Vec<Tensor> {
        let (tables, layers) = (self.transformer.tables.len(), self.stack.layer_count());
        let psqt_tables = if self.transformer.psqt_buckets > 0 { tables } else { 0 };
        let dense_tensors = (0..layers).map(Tensor::Weight).chain((0..layers).map(Tensor::Bias));
        (0..tables)
            .map(Tensor::Table)
            .chain((0..psqt_tables).map(Tensor::Psqt))
            .chain([Tensor::TransformerBias])
            .chain(dense_tensors.clone().filter_map(|tensor| self.get_shared_tensor(tensor)))
            .chain(dense_tensors.clone().filter_map(|tensor| self.get_group_tensor(tensor)))
            .chain(dense_tensors)
            .collect()
    }

    /// The rows and columns of one of [`Self::tensors`].
    pub fn shape(&self, tensor: Tensor) -> [usize; 2] {
        let Self { transformer, stack, .. } = self;
        let table_rows = |table: usize| {
            let table = &transformer.tables[table];
            table.rows + table.factors.count()
        };
        match tensor {
            Tensor::Table(table) => [table_rows(table), transformer.width],
            Tensor::Psqt(table) => [table_rows(table), transformer.psqt_buckets],
            Tensor::TransformerBias => [1, transformer.width],
            Tensor::SharedWeight => [stack.dense(0).outputs, self.count_inputs(0)],
            Tensor::SharedBias => [1, stack.dense(0).outputs],
            Tensor::GroupWeight(layer) => {
                [stack.factors.count() * stack.dense(layer).outputs, self.count_inputs(layer)]
            }
            Tensor::GroupBias(layer) => [1, stack.factors.count() * stack.dense(layer).outputs],
            Tensor::Weight(layer) => [stack.buckets * stack.dense(layer).outputs, self.count_inputs(layer)],
            Tensor::Bias(layer) => [1, stack.buckets * stack.dense(layer).outputs],
        }
    }

    /// The rows of a tensor that are not a table's virtual rows.
    pub fn count_real_rows(&self, tensor: Tensor) -> usize {
        tensor.table().map_or_else(|| self.shape(tensor)[0], |table| self.transformer.tables[table].rows)
    }

    /// The number of values in a tensor.
    pub fn len(&self, tensor: Tensor) -> usize {
        self.shape(tensor).iter().product()
    }

    /// The number of values in all tensors.
    pub fn parameter_count(&self) -> usize {
        self.tensors().into_iter().map(|tensor| self.len(tensor)).sum()
    }

    /// The factor that converts a tensor to the engine's units.
    pub fn scale(&self, tensor: Tensor) -> f32 {
        match tensor {
            Tensor::Table(_) | Tensor::TransformerBias => self.transformer.scale,
            Tensor::Psqt(_) => self.output_scale,
            Tensor::SharedWeight => self.stack.dense(0).weight_scale,
            Tensor::SharedBias => self.stack.dense(0).bias_scale,
            Tensor::Weight(layer) | Tensor::GroupWeight(layer) => self.stack.dense(layer).weight_scale,
            Tensor::Bias(layer) | Tensor::GroupBias(layer) => self.stack.dense(layer).bias_scale,
        }
    }

    /// The limits that a tensor is clipped to after each step.
    pub fn limits(&self, tensor: Tensor) -> Option<Limits> {
        match tensor {
            Tensor::Table(table) => self.transformer.tables[table].limits,
            Tensor::TransformerBias => self.transformer.bias_limits,
            Tensor::Weight(layer) => self.stack.dense(layer).limits,
            Tensor::Bias(layer) => self.stack.dense(layer).bias_limits,
            Tensor::Psqt(_)
            | Tensor::SharedWeight
            | Tensor::SharedBias
            | Tensor::GroupWeight(_)
            | Tensor::GroupBias(_) => None,
        }
    }

    /// Whether the forward pass rounds a tensor.
    pub fn rounding(&self, tensor: Tensor) -> Rounding {
        match tensor {
            Tensor::Weight(1..) | Tensor::Bias(_) | Tensor::SharedBias if self.stack.has_float_tail() => Rounding::None,
            _ => self.precision.weights,
        }
    }
}

/// Values for the tensors of a topology: weights, gradients or one kind of optimizer state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(BTreeMap<Tensor, Vec<f32>>);

impl Parameters {
    /// Zeros for every tensor.
    pub fn zeros(topology: &Topology) -> Self {
        let zeros = |tensor| (tensor, vec![0.0; topology.len(tensor)]);
        topology.tensors().into_iter().map(zeros).collect()
    }

    /// The tensors with their values, in the order of [`Tensor`].
    pub fn iter(&self) -> impl Iterator<Item = (Tensor, &[f32])> {
        self.0.iter().map(|(&tensor, values)| (tensor, values.as_slice()))
    }

    /// As [`Self::iter`], for writing.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Tensor, &mut [f32])> {
        self.0.iter_mut().map(|(&tensor, values)| (tensor, values.as_mut_slice()))
    }

    /// Moves one tensor's values out, so that they can change while others are read. Empty if there are none.
    pub(crate) fn remove(&mut self, tensor: Tensor) -> Vec<f32> {
        self.0.remove(&tensor).unwrap_or_default()
    }

    /// As [`Self::remove`], but returns `len` arbitrary values.
    pub(crate) fn take_allocation(&mut self, tensor: Tensor, len: usize) -> Vec<f32> {
        let mut values = self.remove(tensor);
        values.resize(len, 0.0);
        values
    }

    pub(crate) fn insert(&mut self, tensor: Tensor, values: Vec<f32>) {
        self.0.insert(tensor, values);
    }
}

impl FromIterator<(Tensor, Vec<f32>)> for Parameters {
    fn from_iter<I: IntoIterator<Item = (Tensor, Vec<f32>)>>(tensors: I) -> Self {
        Self(tensors.into_iter().collect())
    }
}

impl IntoIterator for Parameters {
    type Item = (Tensor, Vec<f32>);
    type IntoIter = std::collections::btree_map::IntoIter<Tensor, Vec<f32>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Index<Tensor> for Parameters {
    type Output = [f32];

    fn index(&self, tensor: Tensor) -> &[f32] {
        &self.0[&tensor]
    }
}

impl IndexMut<Tensor> for Parameters {
    fn index_mut(&mut self, tensor: Tensor) -> &mut [f32] {
        self.0.get_mut(&tensor).expect("the tensor belongs to the topology")
    }
}
