//! The sparse layer in plain loops.

use super::SparseInput;

pub(super) fn forward(weight: &[f32], bias: &[f32], input: SparseInput<'_>, output: &mut [f32]) {
    for (vector, output) in output.chunks_exact_mut(bias.len()).enumerate() {
        output.copy_from_slice(bias);
        for (index, value) in input.entries(vector) {
            add_scaled(output, value, &weight[index * bias.len()..]);
        }
    }
}

pub(super) fn backward(perspectives: &[(SparseInput<'_>, &[f32])], d_weight: &mut [f32], d_bias: &mut [f32]) {
    d_weight.fill(0.0);
    d_bias.fill(0.0);
    for (input, d_output) in perspectives {
        for (vector, d_output) in d_output.chunks_exact(d_bias.len()).enumerate() {
            add_scaled(d_bias, 1.0, d_output);
            for (index, value) in input.entries(vector) {
                add_scaled(&mut d_weight[index * d_bias.len()..], value, d_output);
            }
        }
    }
}

fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
