//! Reading and comparing the tensors that nnue-pytorch produced.

use nnue_sparse_kernels::Tensor;
use safetensors::{Dtype, SafeTensors};

use crate::paths::conformance_file;

/// nnue-pytorch's names for the dense tensors.
pub(crate) const DENSE_TENSORS: [(&str, Tensor); 8] = [
    ("layer_stacks.l1.linear.weight", Tensor::Weight(0)),
    ("layer_stacks.l1.linear.bias", Tensor::Bias(0)),
    ("layer_stacks.l1.factorized_linear.weight", Tensor::SharedWeight),
    ("layer_stacks.l1.factorized_linear.bias", Tensor::SharedBias),
    ("layer_stacks.l2.linear.weight", Tensor::Weight(1)),
    ("layer_stacks.l2.linear.bias", Tensor::Bias(1)),
    ("layer_stacks.output.linear.weight", Tensor::Weight(2)),
    ("layer_stacks.output.linear.bias", Tensor::Bias(2)),
];

pub(crate) struct TestVectors(Vec<u8>);

impl TestVectors {
    pub(crate) fn open(name: &str) -> Self {
        let path = conformance_file(&format!("vectors/training/step/{name}.safetensors"));
        Self(std::fs::read(path).unwrap())
    }

    pub(crate) fn floats(&self, key: &str) -> Vec<f32> {
        let tensor = SafeTensors::deserialize(&self.0).unwrap().tensor(key).unwrap();
        let (words, long_words) = (tensor.data().as_chunks().0, tensor.data().as_chunks().0);
        match tensor.dtype() {
            Dtype::F32 => words.iter().map(|&b| f32::from_le_bytes(b)).collect(),
            Dtype::I32 => words.iter().map(|&b| i32::from_le_bytes(b) as f32).collect(),
            Dtype::F64 => long_words.iter().map(|&b| f64::from_le_bytes(b) as f32).collect(),
            other => panic!("{key} has the type {other}"),
        }
    }

    /// Padding becomes `usize::MAX`.
    pub(crate) fn indices(&self, key: &str) -> Vec<usize> {
        self.floats(key).iter().map(|&index| index as isize as usize).collect()
    }
}

pub(crate) fn compute_absolute_errors(actual: impl IntoIterator<Item = f32>, expected: &[f32]) -> Vec<f32> {
    let actual: Vec<f32> = actual.into_iter().collect();
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).collect()
}

/// The largest magnitude, or a NaN if there is one.
pub(crate) fn max_magnitude(values: &[f32]) -> f32 {
    values.iter().map(|value| value.abs()).max_by(f32::total_cmp).expect("there are values")
}

pub(crate) fn assert_within(label: &str, errors: &[f32], tolerance: f32) {
    let error = max_magnitude(errors);
    println!("{label}: {error:e} of {tolerance:e}");
    assert!(error <= tolerance, "{label}: {error:e} > {tolerance:e}");
}
