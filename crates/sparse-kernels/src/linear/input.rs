//! The input of the sparse layer.

/// A batch of sparse vectors, as two `[batch][width]` matrices.
#[derive(Clone, Copy, Debug)]
pub struct SparseInput<'a> {
    /// The active inputs of each vector, padded with -1. An index may repeat.
    pub indices: &'a [i32],
    /// Their values. Those of padding are ignored.
    pub values: &'a [f32],
    /// Entries per vector, padding included.
    pub width: usize,
}

impl<'a> SparseInput<'a> {
    /// The index and value of each non-padding entry of `vector`.
    #[inline(always)]
    pub(super) fn entries(self, vector: usize) -> impl Iterator<Item = (usize, f32)> + 'a {
        let range = vector * self.width..(vector + 1) * self.width;
        let entries = self.indices[range.clone()].iter().zip(&self.values[range]);
        entries.filter_map(|(&index, &value)| Some((usize::try_from(index).ok()?, value)))
    }
}
