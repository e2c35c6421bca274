//! Reading another model's weights into this model's tensors, and uploading them to a backend.

use nnue_quant::check_finite;
use nnue_sparse_kernels::{Backend, Buffer, Tensor};
use rayon::prelude::*;

use crate::coalesced::CoalescedTensor;
use crate::source::rows_per_task;
use crate::{Error, Model, Source};

impl Model {
    /// Fills `out` with one whole tensor of `source`, which may have other factors than this model. Those it lacks
    /// are zero, and virtual rows that this model lacks are added to their real rows. If both have factors and those
    /// differ, all are merged and split again. In each case the exported net stays the same.
    ///
    /// # Errors
    ///
    /// Returns an error if `source` is incompatible with this model or cannot be read.
    pub fn fill(&self, source: &dyn Source, tensor: Tensor, out: &mut [f32]) -> Result<(), Error> {
        self.check_compatible(source.model())?;
        if self.needs_refactoring(source.model()) {
            return self.fill_refactored(source, tensor, out);
        }
        if !source.model().tensors().contains(&tensor) {
            out.fill(0.0);
            return Ok(());
        }
        let ([rows, columns], [source_rows, _]) = (self.shape(tensor), source.model().shape(tensor));
        let coalesced = (source_rows > rows).then(|| CoalescedTensor::new(source, tensor)).transpose()?;
        let (existing, missing) = out.split_at_mut(rows.min(source_rows) * columns);
        missing.fill(0.0);
        let task_rows = rows_per_task(columns);
        let tasks = existing.par_chunks_mut(task_rows * columns).enumerate();
        tasks.try_for_each(|(task, out)| match &coalesced {
            Some(coalesced) => coalesced.read(task * task_rows, out),
            None => source.read(tensor, task * task_rows, out),
        })
    }

    /// Writes `source` to each of a backend's `buffers`, as [`fill`](Self::fill) reads it.
    ///
    /// # Errors
    ///
    /// Returns an error if [`fill`](Self::fill) or `backend` fails, or a weight is not finite.
    pub fn load(&self, source: &dyn Source, backend: &mut dyn Backend, buffers: &[Buffer]) -> Result<(), Error> {
        let mut scratch = self.allocate_scratch();
        for tensor in self.tensors() {
            let values = &mut scratch[..self.len(tensor)];
            self.fill(source, tensor, values)?;
            check_finite(values).map_err(|value| Error::Quantization { tensor, value })?;
            for &buffer in buffers {
                backend.write(buffer, tensor, values)?;
            }
        }
        Ok(())
    }

    /// Allocates a buffer that fits the largest tensor.
    pub fn allocate_scratch(&self) -> nnue_format::Tensor<f32> {
        let lengths = self.tensors().into_iter().map(|tensor| self.len(tensor));
        nnue_format::Tensor::zeroed(lengths.max().unwrap_or(0))
    }
}
