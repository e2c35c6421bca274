//! Stochastic weight averaging.

use nnue_model::{FloatModel, Source};
use nnue_sparse_kernels::{Backend, Buffer};
use rayon::prelude::*;

use crate::Error;

/// Makes `mean` the mean of `count` sets of weights, of which a backend's `buffer` is the last.
pub(crate) fn add_to_mean(
    mean: &mut FloatModel,
    count: u64,
    backend: &mut dyn Backend,
    buffer: Buffer,
) -> Result<(), Error> {
    const CHUNK_LEN: usize = 1 << 16;
    let model = mean.model().clone();
    let (mut scratch, factor) = (model.allocate_scratch(), (count as f32).recip());
    for tensor in model.tensors() {
        let weights = &mut scratch[..model.len(tensor)];
        backend.read(buffer, tensor, weights)?;
        let chunks = mean.tensor_mut(tensor).par_chunks_mut(CHUNK_LEN);
        chunks.zip(weights.par_chunks(CHUNK_LEN)).for_each(|(means, weights)| {
            for (mean, weight) in means.iter_mut().zip(weights) {
                *mean += factor * (weight - *mean);
            }
        });
    }
    Ok(())
}
