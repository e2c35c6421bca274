//! The gradient's L2 norm on the host.

use std::iter::Sum;
use std::ops::Add;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::quantization::get_chunk_len;
use crate::{ParameterGroup, Parameters, Topology, Update};

/// The squared L2 norm of a gradient, in two parts.
#[derive(Clone, Copy, Default)]
pub(crate) struct SquaredNorm {
    pub(crate) trainable: f64,
    pub(crate) frozen: f64,
}

impl SquaredNorm {
    /// The squared norm of some parameters in `group`.
    pub(crate) fn new(group: &ParameterGroup, squares: f64) -> Self {
        if group.frozen { Self { trainable: 0.0, frozen: squares } } else { Self { trainable: squares, frozen: 0.0 } }
    }

    /// The squared norm of `gradients`, bitwise equal at every SIMD level and thread count.
    pub(crate) fn compute(level: Level, topology: &Topology, update: &Update, gradients: &Parameters) -> Self {
        let mut chunks = Vec::new();
        for (tensor, gradient) in gradients.iter() {
            let [_, columns] = topology.shape(tensor);
            for (rows, group) in update.groups.split_rows(topology, tensor) {
                let values = &gradient[rows.start * columns..rows.end * columns];
                chunks.extend(values.chunks(get_chunk_len(topology, tensor)).map(|chunk| (group, chunk)));
            }
        }
        let compute_chunk =
            |(group, chunk): &(_, &[f32])| Self::new(group, dispatch!(level, _ => sum_of_squares(chunk)));
        chunks.par_iter().with_min_len(4).map(compute_chunk).collect::<Vec<_>>().into_iter().sum()
    }

    pub(crate) fn total(self) -> f64 {
        self.trainable + self.frozen
    }
}

impl Add for SquaredNorm {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { trainable: self.trainable + other.trainable, frozen: self.frozen + other.frozen }
    }
}

impl Sum for SquaredNorm {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// A sum of squares in sixteen lanes, which vectorizes and gives the same bits at every SIMD level.
#[derive(Default)]
pub(crate) struct SquareSum([f64; 16]);

impl SquareSum {
    #[inline(always)]
    pub(crate) fn add_squares(&mut self, values: &[f32]) {
        let (chunks, rest) = values.as_chunks::<16>();
        let mut add = |chunk: &[f32]| {
            for (lane, &value) in self.0.iter_mut().zip(chunk) {
                *lane += f64::from(value) * f64::from(value);
            }
        };
        for chunk in chunks {
            add(chunk);
        }
        add(rest);
    }

    #[inline(always)]
    pub(crate) fn total(&self) -> f64 {
        self.0.iter().sum()
    }
}

#[inline(always)]
pub(crate) fn sum_of_squares(values: &[f32]) -> f64 {
    let mut sum = SquareSum::default();
    sum.add_squares(values);
    sum.total()
}
