//! Converts stored parameters to the engine's units by merging and rounding, and converts gradients back.

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::simd::{as_floats, as_floats_mut};
use crate::{Clipping, Factors, Parameters, Rounding, Tensor, Topology};

/// Scales the merged values of one tensor, and rounds them if the topology says so.
#[derive(Clone, Copy)]
pub(crate) struct Quantizer {
    pub(crate) scale: f32,
    pub(crate) rounding: Rounding,
    pub(crate) min: f32,
    pub(crate) max: f32,
}

impl Quantizer {
    pub(crate) fn new(topology: &Topology, tensor: Tensor) -> Self {
        let (mut min, mut max) = match tensor {
            Tensor::Table(_) | Tensor::TransformerBias => (i16::MIN.into(), i16::MAX.into()),
            _ => (f32::NEG_INFINITY, f32::INFINITY),
        };
        let table = tensor.table().map(|table| &topology.transformer.tables[table]);
        let limits_bind_terms =
            table.is_some_and(|table| table.factors.count() > 0 && table.clipping == Clipping::EachRow);
        if let Some(limits) = topology.limits(tensor).filter(|_| !limits_bind_terms) {
            (min, max) = (min.max(limits.min.round_ties_even()), max.min(limits.max.round_ties_even()));
        }
        Self { scale: topology.scale(tensor), rounding: topology.rounding(tensor), min, max }
    }

    #[inline(always)]
    pub(crate) fn apply(self, merged: &mut [f32]) {
        for value in merged {
            *value *= self.scale;
            if self.rounding == Rounding::Engine {
                *value = clamp(value.round_ties_even(), self.min, self.max);
            }
        }
    }
}

/// The weights that the forward pass uses: `weights` with virtual rows and factorizers merged in, in the engine's
/// units. Reuses the allocations of `recycled`.
pub(crate) fn quantize_weights(
    level: Level,
    topology: &Topology,
    weights: &Parameters,
    mut recycled: Parameters,
) -> Parameters {
    let merge = |(tensor, values): (Tensor, &[f32])| {
        let [_, columns] = topology.shape(tensor);
        let factors = tensor.table().map(|table| &topology.transformer.tables[table].factors);
        let factorizers = topology.get_factorizers(tensor, |tensor| &weights[tensor]);
        let (quantizer, chunk_len) = (Quantizer::new(topology, tensor), get_chunk_len(topology, tensor));
        let (real, virtual_rows) = values.split_at(topology.count_real_rows(tensor) * columns);
        let mut merged = recycled.take_allocation(tensor, real.len());
        merged.par_chunks_mut(chunk_len).enumerate().for_each(|(chunk, merged)| {
            let offset = chunk * chunk_len;
            merged.copy_from_slice(&real[offset..][..merged.len()]);
            dispatch!(level, _ => {
                if let Some(factors) = factors.filter(|_| !virtual_rows.is_empty()) {
                    add_virtual_rows(factors, virtual_rows, columns, offset / columns, merged);
                }
                if let Some(factorizers) = factorizers {
                    factorizers.add_to(offset, merged);
                }
                quantizer.apply(merged);
            });
        });
        (tensor, merged)
    };
    weights.iter().filter(|(tensor, _)| !tensor.is_factorizer()).map(merge).collect()
}

/// Adds to each row of `sums`, which start at real row `first_row`, its rows among `virtual_rows`.
#[inline(always)]
pub(crate) fn add_virtual_rows(
    factors: &Factors,
    virtual_rows: &[f32],
    columns: usize,
    first_row: usize,
    sums: &mut [f32],
) {
    for (row, sums) in (first_row..).zip(sums.chunks_exact_mut(columns)) {
        for &factor in factors.get_virtual_rows(row) {
            add(sums, &virtual_rows[factor as usize * columns..][..columns]);
        }
    }
}

/// The number of a tensor's values per task, which is a whole number of rows.
pub(crate) fn get_chunk_len(topology: &Topology, tensor: Tensor) -> usize {
    const TARGET_LEN: usize = 1 << 14;
    TARGET_LEN.next_multiple_of(topology.shape(tensor)[1])
}

/// Turns the gradients of what [`quantize_weights`] returns into those of the stored parameters.
pub(crate) fn to_stored_gradients(level: Level, topology: &Topology, gradients: Parameters) -> Parameters {
    let mut stored = Parameters::default();
    for (tensor, mut gradient) in gradients {
        let scale = topology.scale(tensor);
        gradient.par_chunks_mut(get_chunk_len(topology, tensor)).for_each(|chunk| {
            dispatch!(level, _ => for value in chunk {
                *value *= scale;
            });
        });
        if let Some(table) = tensor.table() {
            let (table, [rows, columns]) = (&topology.transformer.tables[table], topology.shape(tensor));
            gradient.resize(rows * columns, 0.0);
            let (real, virtual_rows) = gradient.split_at_mut(table.rows * columns);
            dispatch!(level, _ => for (row, real) in real.chunks_exact(columns).enumerate() {
                for &factor in table.factors.get_virtual_rows(row) {
                    add(&mut virtual_rows[factor as usize * columns..][..columns], real);
                }
            });
        }
        let stacks = 0..topology.stack.buckets;
        if let Some(shared) = topology.get_shared_tensor(tensor) {
            stored.insert(shared, sum_stacks(level, &gradient, stacks.len(), &[stacks.clone().collect()]));
        }
        if let Some(group_tensor) = topology.get_group_tensor(tensor) {
            let mut members = vec![Vec::new(); topology.stack.factors.count()];
            for stack in stacks.clone() {
                for &group in topology.stack.factors.get_virtual_rows(stack) {
                    members[group as usize].push(stack);
                }
            }
            stored.insert(group_tensor, sum_stacks(level, &gradient, stacks.len(), &members));
        }
        stored.insert(tensor, gradient);
    }
    stored
}

/// For each list of stacks in `members`, the sum of their parts of `gradient`, added in order.
fn sum_stacks(level: Level, gradient: &[f32], stack_count: usize, members: &[Vec<usize>]) -> Vec<f32> {
    /// The sums of one task fit the first-level cache.
    const TASK_LEN: usize = 4096;
    let stack_len = gradient.len() / stack_count;
    let mut sums = vec![0.0; members.len() * stack_len];
    sums.par_chunks_mut(stack_len).zip(members).for_each(|(sums, stacks)| {
        sums.par_chunks_mut(TASK_LEN).enumerate().for_each(|(task, sums)| {
            dispatch!(level, _ => for stack in stacks {
                add(sums, &gradient[stack * stack_len + task * TASK_LEN..]);
            });
        });
    });
    sums
}

/// As `f32::clamp`, which would panic on the NaN bounds of a diverged run.
#[inline(always)]
pub(crate) fn clamp(value: f32, min: f32, max: f32) -> f32 {
    let value = if value < min { min } else { value };
    if value > max { max } else { value }
}

#[inline(always)]
pub(crate) fn add(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// The element-wise sum of equally long vectors, added in order.
pub(crate) fn sum_vectors<T: Pod>(parts: Vec<Vec<T>>) -> Vec<T> {
    let accumulate = |mut total: Vec<T>, part: Vec<T>| {
        add(as_floats_mut(&mut total), as_floats(&part));
        total
    };
    parts.into_iter().reduce(accumulate).unwrap_or_default()
}
