//! The sparse layer with threads and SIMD.
//!
//! Both passes are weighted sums of rows, kept in registers: the forward pass sums rows of the
//! weight, and the backward pass, once the batch is transposed, rows of the output's gradient.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::SparseInput;
use crate::quantization;
use crate::simd::{LANES, unrolled};

/// Result rows per task.
const ROWS_PER_TASK: usize = 64;

/// A row and its coefficient.
type Term<'a> = (&'a [f32], f32);

pub(super) fn forward(level: Level, weight: &[f32], bias: &[f32], input: SparseInput<'_>, output: &mut [f32]) {
    let row = |index: usize| &weight[index * bias.len()..][..bias.len()];
    sum_terms(level, output, bias.len(), |vector, terms| {
        terms.push((bias, 1.0));
        terms.extend(input.entries(vector).map(|(index, value)| (row(index), value)));
    });
}

pub(super) fn backward(
    level: Level,
    perspectives: &[(SparseInput<'_>, &[f32])],
    d_weight: &mut [f32],
    d_bias: &mut [f32],
) {
    let outputs = d_bias.len();
    let inputs = d_weight.len() / outputs;
    let transpose =
        |&(input, d_output): &(SparseInput<'_>, &[f32])| Transposed::new(input, inputs, d_output.len() / outputs);
    let transposed: Vec<Transposed> = perspectives.par_iter().map(transpose).collect();
    sum_terms(level, d_weight, outputs, |index, terms| {
        for (transposed, (_, d_output)) in transposed.iter().zip(perspectives) {
            let entries_by_input = &transposed.entries_by_input[transposed.starts[index]..transposed.starts[index + 1]];
            terms.extend(
                entries_by_input.iter().map(|&(vector, value)| (&d_output[vector * outputs..][..outputs], value)),
            );
        }
    });

    let column_sums = |rows: &[f32]| {
        let mut sums = vec![0.0; outputs];
        rows.chunks_exact(outputs).for_each(|row| quantization::add(&mut sums, row));
        sums
    };
    d_bias.fill(0.0);
    for (_, d_output) in perspectives {
        for sums in d_output.par_chunks(ROWS_PER_TASK * outputs).map(column_sums).collect::<Vec<_>>() {
            quantization::add(d_bias, &sums);
        }
    }
}

/// For each input, the vectors that have it active and its value there.
struct Transposed {
    starts: Vec<usize>,
    entries_by_input: Vec<(usize, f32)>,
}

impl Transposed {
    fn new(input: SparseInput<'_>, inputs: usize, batch: usize) -> Self {
        // Counts are stored at `index + 2`, so that filling advances each start to its final offset.
        let mut starts = vec![0; inputs + 2];
        for (index, _) in (0..batch).flat_map(|vector| input.entries(vector)) {
            starts[index + 2] += 1;
        }
        for index in 2..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut entries_by_input = vec![(0, 0.0); starts[inputs + 1]];
        for vector in 0..batch {
            for (index, value) in input.entries(vector) {
                entries_by_input[starts[index + 1]] = (vector, value);
                starts[index + 1] += 1;
            }
        }
        Self { starts, entries_by_input }
    }
}

/// Sets each row of `result` to the sum of the terms that `list_terms` produces for it.
fn sum_terms<'a>(
    level: Level,
    result: &mut [f32],
    columns: usize,
    list_terms: impl Fn(usize, &mut Vec<Term<'a>>) + Sync,
) {
    result.par_chunks_mut(ROWS_PER_TASK * columns).enumerate().for_each_init(Vec::new, |terms, (task, rows)| {
        for (row, sums) in (task * ROWS_PER_TASK..).zip(rows.chunks_exact_mut(columns)) {
            terms.clear();
            list_terms(row, terms);
            sum_row(level, terms, sums);
        }
    });
}

fn sum_row(level: Level, terms: &[Term<'_>], sums: &mut [f32]) {
    if sums.len() < LANES {
        for (column, sum) in sums.iter_mut().enumerate() {
            *sum = terms.iter().map(|(row, factor)| row[column] * factor).sum();
        }
        return;
    }
    dispatch!(level, simd => sum_tiles(simd, terms, sums));
}

#[inline(always)]
fn sum_tiles<S: Simd>(simd: S, terms: &[Term<'_>], sums: &mut [f32]) {
    let mut start_column = 0;
    while start_column < sums.len() {
        start_column = match (sums.len() - start_column) / LANES {
            16.. if S::f32s::LEN == LANES => sum_tile::<S, 16>(simd, terms, sums, start_column),
            4.. => sum_tile::<S, 4>(simd, terms, sums, start_column),
            // The last vector overlaps the one before it.
            _ => sum_tile::<S, 1>(simd, terms, sums, start_column.min(sums.len() - LANES)),
        };
    }
}

/// Returns the end column of the tile.
#[inline(always)]
fn sum_tile<S: Simd, const VECTORS: usize>(simd: S, terms: &[Term<'_>], sums: &mut [f32], start: usize) -> usize {
    let end = start + VECTORS * LANES;
    let mut registers = [f32x16::splat(simd, 0.0); VECTORS];
    for &(row, factor) in terms {
        let (row, _) = row[start..][..VECTORS * LANES].as_chunks::<LANES>();
        registers = unrolled!(i < VECTORS => f32x16::load_array_ref(simd, &row[i]).mul_add(factor, registers[i]));
    }
    for (sums, register) in sums[start..end].chunks_exact_mut(LANES).zip(registers) {
        register.store_slice(sums);
    }
    end
}
