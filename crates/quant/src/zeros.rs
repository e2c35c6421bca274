//! Which of the transformer's outputs were zero, over many samples.

use crate::Permutation;

/// Engines skip fc0's inputs in aligned groups of this many.
pub(crate) const GROUP_LEN: usize = 4;

/// One bit for each output of each sample. A sample is one perspective of one position.
///
/// ```
/// use nnue_quant::{Permutation, ZeroSamples};
///
/// let mut samples = ZeroSamples::new(8);
/// samples.push(&[0, 9, 0, 9, 0, 9, 0, 9]);
/// assert_eq!(samples.zero_group_share(&Permutation::identity(8)), 0.0);
/// assert_eq!(samples.zero_group_share(&samples.best_order(|| {})), 0.5);
/// ```
#[derive(Clone, Debug)]
pub struct ZeroSamples {
    pub(crate) outputs: usize,
    sample_count: usize,
    /// `[64 samples][output]`; a bit is set for a zero, and clear beyond the last sample.
    pub(crate) words: Vec<u64>,
}

impl ZeroSamples {
    /// Creates an empty set. Panics unless `outputs` is a positive multiple of four, as
    /// one perspective's outputs are in every valid architecture.
    pub fn new(outputs: usize) -> Self {
        assert!(outputs > 0 && outputs.is_multiple_of(GROUP_LEN));
        Self { outputs, sample_count: 0, words: Vec::new() }
    }

    /// Adds the transformer's integer outputs for one or more perspectives.
    pub fn push(&mut self, outputs: &[u8]) {
        for sample in outputs.chunks_exact(self.outputs) {
            let (start, bit) = (self.sample_count / 64 * self.outputs, self.sample_count % 64);
            self.words.resize(start + self.outputs, 0);
            for (word, &output) in self.words[start..].iter_mut().zip(sample) {
                *word |= u64::from(output == 0) << bit;
            }
            self.sample_count += 1;
        }
    }

    /// The fraction of aligned groups of four that are all zero in this order.
    pub fn zero_group_share(&self, permutation: &Permutation) -> f64 {
        assert_eq!(permutation.order.len(), self.outputs);
        let mut zero_groups = 0;
        for words in self.words.chunks_exact(self.outputs) {
            for group in permutation.order.as_chunks::<GROUP_LEN>().0 {
                let zero_mask = group.iter().fold(u64::MAX, |all, &i| all & words[i]);
                zero_groups += u64::from(zero_mask.count_ones());
            }
        }
        zero_groups as f64 / (self.sample_count.max(1) * self.outputs / GROUP_LEN) as f64
    }
}
