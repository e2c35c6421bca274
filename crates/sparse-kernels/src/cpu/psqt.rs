//! The PSQT path: one scalar per active feature.

use std::ops::Range;

use rayon::prelude::*;

use super::head::PositionResult;
use super::row_sums;
use super::sort::sort_by_keys;
use crate::{Batch, Label, Parameters, Tensor, Topology};

/// Positions or rows per task.
const CHUNK_LEN: usize = 1024;

/// Each position's PSQT output, from weights in the engine's units.
pub(super) fn forward(topology: &Topology, weights: &Parameters, batch: &Batch) -> Vec<f64> {
    let buckets = topology.transformer.psqt_buckets;
    if buckets == 0 {
        return vec![0.0; batch.len()];
    }
    let tables: Vec<_> = (0..topology.transformer.tables.len()).map(|table| &weights[Tensor::Psqt(table)]).collect();
    let rows = tables.concat();
    let output = |(position, label): (usize, &Label)| {
        let column = &rows[usize::from(label.psqt_bucket)..];
        let sum = |side: usize| -> f64 {
            batch.active(2 * position + side).iter().map(|&row| f64::from(column[row as usize * buckets])).sum()
        };
        topology.precision.activations.trunc((sum(0) - sum(1)) / 2.0)
    };
    batch.labels().par_iter().enumerate().with_min_len(CHUNK_LEN).map(output).collect()
}

/// The gradient of each table's real rows, in the engine's units.
pub(super) fn backward(
    topology: &Topology,
    batch: &Batch,
    position_results: &[PositionResult],
) -> Vec<(Tensor, Vec<f32>)> {
    let buckets = topology.transformer.psqt_buckets;
    if buckets == 0 {
        return Vec::new();
    }
    let keys: Vec<u16> = batch.labels().iter().map(|label| label.psqt_bucket.into()).collect();
    let mut order = Vec::new();
    sort_by_keys(&keys, buckets, &mut order);
    let column = |bucket: usize| {
        let start = |bucket| order.partition_point(|&index| usize::from(keys[index as usize]) < bucket);
        let contributions = order[start(bucket)..start(bucket + 1)].iter().map(|&position| {
            let half = 0.5 * position_results[position as usize].derivative;
            (position as usize, [half, -half])
        });
        row_sums::sum_by_row(batch, topology.transformer.rows(), contributions)
    };
    let columns: Vec<_> = (0..buckets).into_par_iter().map(column).collect();

    let table = |(table, rows): (usize, Range<usize>)| {
        // Reserves capacity for the virtual rows, which are added later.
        let mut gradient = Vec::with_capacity(topology.len(Tensor::Psqt(table)));
        gradient.resize(rows.len() * buckets, 0.0);
        let chunks = gradient.par_chunks_mut(CHUNK_LEN * buckets).enumerate();
        chunks.for_each(|(chunk, gradient)| {
            for (bucket, column) in columns.iter().enumerate() {
                let sums = &column[rows.start + chunk * CHUNK_LEN..];
                for (row, &sum) in gradient.chunks_exact_mut(buckets).zip(sums) {
                    row[bucket] = sum;
                }
            }
        });
        (Tensor::Psqt(table), gradient)
    };
    topology.transformer.index_ranges().enumerate().map(table).collect()
}
