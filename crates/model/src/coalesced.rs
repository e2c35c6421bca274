//! Adding virtual rows and factorizers to the weights that a net holds.

use nnue_sparse_kernels::{Tensor, Topology};

use crate::{Error, Source};

/// The factors of one table, dense weight or bias.
#[derive(Default)]
pub(crate) struct Addends {
    /// A table's virtual rows, or the groups of stacks.
    pub(crate) factor_rows: Vec<f32>,
    /// What all stacks share.
    pub(crate) shared: Vec<f32>,
}

impl Addends {
    pub(crate) fn read(source: &dyn Source, tensor: Tensor) -> Result<Self, Error> {
        let topology = &source.model().shapes;
        let read_from = |tensor: Option<Tensor>, first_row: usize| {
            let Some(tensor) = tensor else {
                return Ok(Vec::new());
            };
            let [rows, columns] = topology.shape(tensor);
            let mut values = vec![0.0; (rows - first_row) * columns];
            if !values.is_empty() {
                source.read(tensor, first_row, &mut values)?;
            }
            Ok::<_, Error>(values)
        };
        let factor_rows = match tensor.table() {
            Some(_) => read_from(Some(tensor), topology.count_real_rows(tensor))?,
            None => read_from(topology.get_group_tensor(tensor), 0)?,
        };
        Ok(Self { factor_rows, shared: read_from(topology.get_shared_tensor(tensor), 0)? })
    }

    /// Adds to the real `rows` of `tensor`, from `first_row` on, in the order of the forward pass.
    pub(crate) fn add_to(&self, topology: &Topology, tensor: Tensor, first_row: usize, rows: &mut [f32]) {
        let [_, columns] = topology.shape(tensor);
        let get_values = |factorizer| match factorizer {
            Tensor::SharedWeight | Tensor::SharedBias => &self.shared[..],
            _ => &self.factor_rows[..],
        };
        if let Some(factorizers) = topology.get_factorizers(tensor, get_values) {
            factorizers.add_to(first_row * columns, rows);
        } else if let Some(table) = tensor.table() {
            for (row, sums) in (first_row..).zip(rows.chunks_exact_mut(columns)) {
                for &factor in topology.transformer.tables[table].factors.get_virtual_rows(row) {
                    let values = &self.factor_rows[factor as usize * columns..][..columns];
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                }
            }
        }
    }
}

/// A tensor as the forward pass sees it: each real row plus its virtual rows, or each stack plus its factorizers.
pub(crate) struct CoalescedTensor<'a> {
    source: &'a dyn Source,
    tensor: Tensor,
    addends: Addends,
}

impl<'a> CoalescedTensor<'a> {
    pub(crate) fn new(source: &'a dyn Source, tensor: Tensor) -> Result<Self, Error> {
        Ok(Self { source, tensor, addends: Addends::read(source, tensor)? })
    }

    /// As [`Source::read`], for real rows.
    pub(crate) fn read(&self, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        self.source.read(self.tensor, first_row, out)?;
        self.addends.add_to(&self.source.model().shapes, self.tensor, first_row, out);
        Ok(())
    }
}
