//! Accumulators and their incremental updates.

use nnue_features::{Color, FeatureSet, Position};
use nnue_format::{NetworkSpec, Tensor, Weights};

/// One perspective's PSQT sum for each bucket.
pub(crate) type Psqt = [i32; NetworkSpec::MAX_PSQT_BUCKETS];

/// Whether a row or an accumulator is added or subtracted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    Add,
    Subtract,
}

/// The transformer's sums for one perspective.
#[derive(Clone)]
pub(crate) struct Accumulator {
    pub(crate) values: Tensor<i16>,
    pub(crate) psqt: Psqt,
}

impl Accumulator {
    pub(crate) fn zeroed(l1: usize) -> Self {
        Self { values: Tensor::zeroed(l1), psqt: Psqt::default() }
    }

    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.values.copy_from_slice(&other.values);
        self.psqt = other.psqt;
    }
}

/// A feature set with its weights and PSQT values.
#[derive(Clone, Copy)]
pub(crate) struct FeatureBlock<'net> {
    pub(crate) set: &'net dyn FeatureSet,
    pub(crate) weights: Weights<'net>,
    pub(crate) psqt: &'net [i32],
    pub(crate) psqt_buckets: usize,
}

impl FeatureBlock<'_> {
    #[inline]
    pub(crate) fn refresh_key(&self, position: &Position, perspective: Color) -> usize {
        self.set.refresh_key(position, perspective)
    }
}

/// The rows of one block that an update adds and subtracts.
pub(crate) struct Delta<'net> {
    pub(crate) feature_block: FeatureBlock<'net>,
    /// Both are indexed by [`Sign`].
    buffers: [Vec<u32>; 2],
    counts: [usize; 2],
}

impl<'net> Delta<'net> {
    pub(crate) fn new(feature_block: FeatureBlock<'net>) -> Self {
        Self { feature_block, buffers: [(); 2].map(|()| vec![0; feature_block.set.max_active()]), counts: [0; 2] }
    }

    /// The buffer that a feature set writes rows to; [`set_count`](Self::set_count) records how many.
    #[inline(always)]
    pub(crate) fn buffer_mut(&mut self, sign: Sign) -> &mut [u32] {
        &mut self.buffers[sign as usize]
    }

    #[inline(always)]
    pub(crate) fn set_count(&mut self, sign: Sign, count: usize) {
        self.counts[sign as usize] = count;
    }

    #[inline(always)]
    pub(crate) fn rows(&self, sign: Sign) -> &[u32] {
        &self.buffers[sign as usize][..self.counts[sign as usize]]
    }
}
