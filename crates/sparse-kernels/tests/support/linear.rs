//! Seeded inputs for the sparse linear layer, and the expected results from dense products.

use nnue_sparse_kernels::SparseInput;
use rand::RngExt;
use rand::seq::SliceRandom;

pub struct Perspective {
    indices: Vec<i32>,
    values: Vec<f32>,
    width: usize,
    pub d_output: Vec<f32>,
}

pub struct Case {
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
    pub perspectives: [Perspective; 2],
}

impl Perspective {
    pub fn input(&self) -> SparseInput<'_> {
        SparseInput { indices: &self.indices, values: &self.values, width: self.width }
    }

    fn dense(&self, inputs: usize) -> Vec<Vec<f64>> {
        let densify = |(indices, values): (&[i32], &[f32])| {
            let mut dense = vec![0.0; inputs];
            for (&index, &value) in indices.iter().zip(values).filter(|(index, _)| **index >= 0) {
                dense[index as usize] += f64::from(value);
            }
            dense
        };
        self.indices.chunks(self.width).zip(self.values.chunks(self.width)).map(densify).collect()
    }
}

impl Case {
    /// Each vector has `active` entries and `padding` times -1, in any order.
    pub fn new(inputs: usize, outputs: usize, batch: usize, active: usize, padding: usize) -> Self {
        let mut rng = super::create_rng(7);
        let mut floats = |len: usize| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
        let width = active + padding;
        let perspectives = [8, 9].map(|seed| {
            let mut rng = super::create_rng(seed);
            let mut indices = vec![-1; batch * width];
            for vector in indices.chunks_mut(width) {
                vector[..active].fill_with(|| rng.random_range(0..inputs as i32));
                vector.shuffle(&mut rng);
            }
            Perspective { indices, values: floats(batch * width), width, d_output: floats(batch * outputs) }
        });
        Self { weight: floats(inputs * outputs), bias: floats(outputs), perspectives }
    }

    pub fn dense_forward(&self, side: usize) -> Vec<f32> {
        let outputs = self.bias.len();
        let mut result = Vec::new();
        for vector in self.perspectives[side].dense(self.weight.len() / outputs) {
            result.extend((0..outputs).map(|output| {
                let terms =
                    vector.iter().enumerate().map(|(input, x)| x * f64::from(self.weight[input * outputs + output]));
                (terms.sum::<f64>() + f64::from(self.bias[output])) as f32
            }));
        }
        result
    }

    /// The gradients of the weight and the bias, from the first `sides` perspectives.
    pub fn dense_backward(&self, sides: usize) -> [Vec<f32>; 2] {
        let outputs = self.bias.len();
        let (mut d_weight, mut d_bias) = (vec![0.0; self.weight.len()], vec![0.0; outputs]);
        for perspective in &self.perspectives[..sides] {
            for (vector, d_output) in
                perspective.dense(self.weight.len() / outputs).iter().zip(perspective.d_output.chunks(outputs))
            {
                for (output, &d) in d_output.iter().enumerate() {
                    d_bias[output] += f64::from(d);
                    for (input, x) in vector.iter().enumerate() {
                        d_weight[input * outputs + output] += x * f64::from(d);
                    }
                }
            }
        }
        [d_weight, d_bias].map(|sums| sums.into_iter().map(|sum| sum as f32).collect())
    }
}

pub fn assert_close(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= 1e-4, "element {index}: {actual}, expected {expected}");
    }
}
