//! Reordering the transformer's outputs, which changes no evaluation.

use nnue_format::{AnyNetwork, NetworkSpec, Part, ValuesMut};
use rayon::prelude::*;

/// A new order of one perspective's outputs: output `j` becomes what output `order[j]` was.
///
/// ```
/// let permutation = nnue_quant::Permutation::new(&[2, 0, 1])?;
/// let mut halves = [10, 11, 12, 20, 21, 22];
/// permutation.reorder(&mut halves);
/// assert_eq!(halves, [12, 10, 11, 22, 20, 21]);
/// # Ok::<(), nnue_quant::PermutationError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permutation {
    pub(crate) order: Vec<usize>,
}

/// Why a list is not a usable permutation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PermutationError {
    /// The file is not a NumPy array of integers.
    #[error("expected {0}, as numpy.save writes for a permutation")]
    Format(&'static str),
    /// An entry is out of range or a duplicate.
    #[error("entry {index} is {value}; expected each number below {len} exactly once")]
    Entry {
        /// Its zero-based index.
        index: usize,
        /// Its value.
        value: i64,
        /// The number of entries.
        len: usize,
    },
    /// The length does not match the net's width.
    #[error("the permutation has {actual} entries, but this net of L1 {l1} needs {expected}")]
    Length {
        /// The number of entries.
        actual: usize,
        /// The outputs of one perspective.
        expected: usize,
        /// The net's width.
        l1: usize,
    },
}

impl Permutation {
    /// Checks that `order` holds each of its indices once.
    ///
    /// # Errors
    ///
    /// Returns an error if `order` is empty, or an entry is out of range or a duplicate.
    pub fn new(order: &[i64]) -> Result<Self, PermutationError> {
        let len = order.len();
        if len == 0 {
            return Err(PermutationError::Format("at least one entry"));
        }
        let mut seen = vec![false; len];
        let check = |(index, &value): (usize, &i64)| {
            usize::try_from(value)
                .ok()
                .filter(|&old| old < len && !std::mem::replace(&mut seen[old], true))
                .ok_or(PermutationError::Entry { index, value, len })
        };
        let order: Result<_, _> = order.iter().enumerate().map(check).collect();
        Ok(Self { order: order? })
    }

    /// The identity permutation of `len` outputs.
    pub fn identity(len: usize) -> Self {
        Self { order: (0..len).collect() }
    }

    /// Checks the length against the outputs of one perspective.
    ///
    /// # Errors
    ///
    /// Returns [`PermutationError::Length`] if the length does not match `spec`.
    pub fn check_len(&self, spec: &NetworkSpec) -> Result<(), PermutationError> {
        let (actual, expected, l1) = (self.order.len(), spec.transformer.outputs(), spec.transformer.width);
        if actual == expected {
            return Ok(());
        }
        Err(PermutationError::Length { actual, expected, l1 })
    }

    /// Reorders each chunk of the permutation's length. This applies to whole rows of the
    /// transformer, its bias and fc0 alike: a chunk is a perspective, or one factor of the pairwise
    /// products.
    pub fn reorder<T: Copy>(&self, values: &mut [T]) {
        let mut old = Vec::new();
        for chunk in values.chunks_exact_mut(self.order.len()) {
            chunk.clone_into(&mut old);
            for (value, &source) in chunk.iter_mut().zip(&self.order) {
                *value = old[source];
            }
        }
    }

    /// Reorders a net in place.
    ///
    /// # Errors
    ///
    /// Returns [`PermutationError::Length`] if the length does not match `network`.
    pub fn apply(&self, network: &mut AnyNetwork) -> Result<(), PermutationError> {
        let spec = network.to_spec();
        self.check_len(&spec)?;
        for part in spec.parts() {
            if matches!(part, Part::Table(_) | Part::TransformerBias | Part::LayerWeights(0)) {
                network.fill(part, |values| match values {
                    ValuesMut::I8(values) => self.reorder_in_parallel(values),
                    ValuesMut::I16(values) => self.reorder_in_parallel(values),
                    ValuesMut::I32(values) => self.reorder_in_parallel(values),
                    ValuesMut::F32(values) => self.reorder_in_parallel(values),
                });
            }
        }
        Ok(())
    }

    fn reorder_in_parallel<T: Copy + Send>(&self, values: &mut [T]) {
        const CHUNKS_PER_TASK: usize = 256;
        values.par_chunks_mut(CHUNKS_PER_TASK * self.order.len()).for_each(|chunks| self.reorder(chunks));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_duplicate_and_out_of_range_entries() {
        for value in [1, 3, -1] {
            let (index, len) = (2, 3);
            let expected = PermutationError::Entry { index, value, len };
            assert_eq!(Permutation::new(&[1, 0, value]), Err(expected));
        }
        assert!(Permutation::new(&[]).is_err());
    }
}
