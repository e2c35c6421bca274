//! Splitting coalesced weights into other factors, without changing the net.

use nnue_features::Piece;
use nnue_sparse_kernels::{Factors, Tensor};
use rayon::prelude::*;

use crate::coalesced::{Addends, CoalescedTensor};
use crate::model::to_part;
use crate::source::rows_per_task;
use crate::{Error, Model, Source};

/// Passes over overlapping factors, each of which moves every group's mean residual into its row.
const SWEEPS: usize = 3;
/// The fraction of an integer step that moves a value off a rounding boundary.
const BOUNDARY_OFFSET: f32 = 1.0 / 1024.0;

impl Model {
    /// Whether `other` has factors that neither equal this model's nor can simply be left zero or merged.
    pub(crate) fn needs_refactoring(&self, other: &Self) -> bool {
        let mut tables = self.shapes.transformer.tables.iter().zip(&other.shapes.transformer.tables);
        let (stack, other_stack) = (&self.shapes.stack, &other.shapes.stack);
        tables.any(|(a, b)| a.factors.count() != b.factors.count() && a.factors.count().min(b.factors.count()) > 0)
            || (other_stack.factors.count() > 0 && stack.factors != other_stack.factors)
            || (other_stack.shared && !stack.shared)
    }

    /// Fills `out` with `tensor`, after coalescing `source` and splitting it into this model's factors.
    pub(crate) fn fill_refactored(&self, source: &dyn Source, tensor: Tensor, out: &mut [f32]) -> Result<(), Error> {
        let base = match tensor {
            Tensor::SharedWeight => Tensor::Weight(0),
            Tensor::SharedBias => Tensor::Bias(0),
            Tensor::GroupWeight(layer) => Tensor::Weight(layer),
            Tensor::GroupBias(layer) => Tensor::Bias(layer),
            _ => tensor,
        };
        let coalesced = CoalescedTensor::new(source, base)?;
        let [_, columns] = self.shape(base);
        let real_len = self.shapes.count_real_rows(base) * columns;
        if base != tensor {
            let mut residuals = vec![0.0; real_len];
            coalesced.read(0, &mut residuals)?;
            let Addends { factor_rows, shared } = self.extract_factors(base, &mut residuals);
            out.copy_from_slice(if self.shapes.get_shared_tensor(base) == Some(tensor) {
                &shared
            } else {
                &factor_rows
            });
            return Ok(());
        }
        let (real, virtual_rows) = out.split_at_mut(real_len);
        coalesced.read(0, real)?;
        let addends = self.extract_factors(base, real);
        virtual_rows.copy_from_slice(&addends.factor_rows[..virtual_rows.len()]);

        // The new sums differ from the old ones in their last bits, which must not change an integer.
        let scale = to_part(base).map_or(1.0, |part| self.quantizer(part).scale);
        let is_integer = to_part(base).and_then(|part| self.network_spec().get_integer_scale(part)).is_some();
        let task_rows = rows_per_task(columns);
        real.par_chunks_mut(task_rows * columns).enumerate().filter(|_| is_integer).try_for_each(|(task, rows)| {
            let (mut old, mut new) = (vec![0.0; rows.len()], rows.to_vec());
            coalesced.read(task * task_rows, &mut old)?;
            addends.add_to(&self.shapes, base, task * task_rows, &mut new);
            for (weight, (old, new)) in rows.iter_mut().zip(old.iter().zip(&new)) {
                let error = (old * scale).round_ties_even() - (new * scale).round_ties_even();
                if error != 0.0 {
                    *weight += old - new + error.signum() * BOUNDARY_OFFSET / scale;
                }
            }
            Ok(())
        })
    }

    /// Moves group means from the coalesced `values` of `tensor` into its factors.
    fn extract_factors(&self, tensor: Tensor, values: &mut [f32]) -> Addends {
        let topology = &self.shapes;
        if let Some(table) = tensor.table() {
            let set = self.features.feature_sets().nth(table);
            // A king's row is in effect the bias of its bucket, which other buckets have no reason to share.
            let is_king = |row: usize| matches!(set.and_then(|set| set.material(row as u32)), Some((_, Piece::King)));
            let rows: Vec<usize> = (0..topology.count_real_rows(tensor)).filter(|&row| !is_king(row)).collect();
            let factors = &topology.transformer.tables[table].factors;
            return Addends {
                factor_rows: extract_means(values, self.shape(tensor)[1], &rows, factors),
                shared: Vec::new(),
            };
        }
        let stacks: Vec<usize> = (0..topology.stack.buckets).collect();
        let mut extract = |factorizer: Option<Tensor>, factors: &Factors| match factorizer {
            Some(_) => extract_means(values, values.len() / stacks.len(), &stacks, factors),
            None => Vec::new(),
        };
        let shared = extract(topology.get_shared_tensor(tensor), &Factors::new(1, stacks.iter().map(|_| [0])));
        Addends { factor_rows: extract(topology.get_group_tensor(tensor), &topology.stack.factors), shared }
    }
}

/// Returns the factor rows, and leaves the residuals in those `rows` of `values`.
fn extract_means(values: &mut [f32], columns: usize, rows: &[usize], factors: &Factors) -> Vec<f32> {
    let mut totals = vec![0.0; factors.count() * columns];
    let slot_count = rows.iter().map(|&row| factors.get_virtual_rows(row).len()).max().unwrap_or(0);
    let sweeps = if slot_count > 1 { SWEEPS } else { 1 };
    let mut means = totals.clone();
    for slot in (0..sweeps).flat_map(|_| 0..slot_count) {
        let members = rows.iter().filter_map(|&row| Some((row, *factors.get_virtual_rows(row).get(slot)? as usize)));
        let mut counts = vec![0.0_f32; factors.count()];
        members.clone().for_each(|(_, factor)| counts[factor] += 1.0);
        means.fill(0.0);
        for (row, factor) in members.clone() {
            add_scaled(&mut means[factor * columns..][..columns], &values[row * columns..], counts[factor].recip());
        }
        for (row, factor) in members {
            add_scaled(&mut values[row * columns..][..columns], &means[factor * columns..], -1.0);
        }
        add_scaled(&mut totals, &means, 1.0);
    }
    totals
}

fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor);
}
