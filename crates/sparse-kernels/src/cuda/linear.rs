//! The sparse linear layer on a GPU.

use super::arguments::{self, Linear, VECTOR, VECTORS_PER_SUM};
use super::driver::{LaunchList, Memory, Shape as LaunchShape};
use super::{Gpu, Version};
use crate::linear::Shape;
use crate::{Error, SparseInput};

/// Kernels number their threads in 32 bits.
const MAX_OUTPUT_VALUES: usize = 1 << 31;

/// Floats on a GPU.
pub struct DeviceFloats(Memory<f32>);

impl DeviceFloats {
    /// Copies `values` to the GPU.
    ///
    /// # Errors
    ///
    /// If the GPU is out of memory, or fails.
    pub fn new(gpu: &Gpu, values: &[f32]) -> Result<Self, Error> {
        gpu.allocate(|allocator| allocator.copy_of(values)).map(Self)
    }

    /// `len` zeros.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`].
    pub fn zeros(gpu: &Gpu, len: usize) -> Result<Self, Error> {
        gpu.allocate(|allocator| allocator.zeros(len)).map(Self)
    }

    /// Replaces all values, after the work issued so far.
    ///
    /// # Errors
    ///
    /// If `values` has the wrong length, or the GPU fails.
    pub fn write(&mut self, values: &[f32]) -> Result<(), Error> {
        Error::check_length("the slice", values.len(), self.0.len())?;
        self.0.write(0, values)
    }

    /// Waits for the work issued so far, and copies the values out.
    ///
    /// # Errors
    ///
    /// If the GPU fails.
    pub fn to_vec(&self) -> Result<Vec<f32>, Error> {
        let mut values = vec![0.0; self.0.len()];
        self.0.read(0, &mut values)?;
        Ok(values)
    }

    /// The address in the device's primary context, for other kernels. Call [`Gpu::synchronize`] first.
    pub fn address(&self) -> u64 {
        self.0.start().0
    }
}

/// A checked [`SparseInput`] on a GPU, from [`CudaLinear::upload`].
pub struct DeviceInput {
    indices: Memory<i32>,
    values: Memory<f32>,
    width: usize,
    inputs: usize,
}

/// [`SparseLinear`](crate::SparseLinear) on a GPU. Both passes only queue their work.
///
/// ```no_run
/// use nnue_sparse_kernels::SparseInput;
/// use nnue_sparse_kernels::cuda::{CudaLinear, DeviceFloats, Gpu};
///
/// let gpu = Gpu::open(0)?;
/// let layer = CudaLinear::new(&gpu, 3, 2);
/// let weight = DeviceFloats::new(&gpu, &[1.0, 2.0, 10.0, 20.0, 100.0, 200.0])?;
/// let (bias, mut output) = (DeviceFloats::zeros(&gpu, 2)?, DeviceFloats::zeros(&gpu, 2)?);
/// let input = layer.upload(SparseInput { indices: &[0, 2], values: &[1.0, 1.0], width: 2 })?;
/// layer.forward(&weight, &bias, [(&input, &mut output)])?;
/// assert_eq!(output.to_vec()?, [101.0, 202.0]);
/// # Ok::<(), nnue_sparse_kernels::Error>(())
/// ```
#[derive(Clone)]
pub struct CudaLinear {
    gpu: Gpu,
    shape: Shape,
}

impl CudaLinear {
    /// A layer whose weight is `[inputs][outputs]`. All its arrays must come from the same `gpu`.
    pub fn new(gpu: &Gpu, inputs: usize, outputs: usize) -> Self {
        Self { gpu: gpu.clone(), shape: Shape { inputs, outputs } }
    }

    /// Checks a batch, and copies it to the GPU.
    ///
    /// # Errors
    ///
    /// If `input` is invalid for this layer, or the GPU is out of memory.
    pub fn upload(&self, input: SparseInput<'_>) -> Result<DeviceInput, Error> {
        self.shape.check_input(input)?;
        self.gpu.allocate(|allocator| {
            Ok(DeviceInput {
                indices: allocator.copy_of(input.indices)?,
                values: allocator.copy_of(input.values)?,
                width: input.width,
                inputs: self.shape.inputs,
            })
        })
    }

    /// Overwrites each perspective's `[batch][outputs]` matrix.
    ///
    /// # Errors
    ///
    /// If a length does not match the layer's shape, or a launch fails.
    pub fn forward<const N: usize>(
        &self,
        weight: &DeviceFloats,
        bias: &DeviceFloats,
        perspectives: [(&DeviceInput, &mut DeviceFloats); N],
    ) -> Result<(), Error> {
        let (kernel, columns) = match self.shape.outputs.is_multiple_of(VECTOR) {
            true => (arguments::LINEAR_FORWARD_4, VECTOR),
            false => (arguments::LINEAR_FORWARD_1, 1),
        };
        let mut list = LaunchList::default();
        for (input, output) in perspectives {
            let arguments = self.create_arguments(weight, bias, input, output)?;
            list.push(kernel, LaunchShape::from_thread_count(output.0.len() / columns), &arguments);
        }
        self.gpu.run(&list)
    }

    /// Overwrites the gradients of the weight and the bias, given that of each perspective's output.
    ///
    /// # Errors
    ///
    /// As for [`Self::forward`].
    pub fn backward<const N: usize>(
        &self,
        perspectives: [(&DeviceInput, &DeviceFloats); N],
        d_weight: &mut DeviceFloats,
        d_bias: &mut DeviceFloats,
    ) -> Result<(), Error> {
        let outputs = self.shape.outputs;
        let has_vector_atomics = self.gpu.properties().capability >= Version(9, 0);
        let (kernel, columns) = match has_vector_atomics && outputs.is_multiple_of(VECTOR) {
            true => (arguments::LINEAR_BACKWARD_4, VECTOR),
            false => (arguments::LINEAR_BACKWARD_1, 1),
        };
        let mut list = LaunchList::default();
        for (input, d_output) in perspectives {
            let arguments = self.create_arguments(d_weight, d_bias, input, d_output)?;
            list.push(kernel, LaunchShape::from_thread_count(d_output.0.len() / columns), &arguments);
            let sums = (arguments.vectors as usize).div_ceil(VECTORS_PER_SUM) * outputs;
            list.push(arguments::LINEAR_BIAS_GRADIENT, LaunchShape::from_thread_count(sums), &arguments);
        }
        d_weight.0.clear()?;
        d_bias.0.clear()?;
        self.gpu.run(&list)
    }

    fn create_arguments(
        &self,
        weight: &DeviceFloats,
        bias: &DeviceFloats,
        input: &DeviceInput,
        output: &DeviceFloats,
    ) -> Result<Linear, Error> {
        let vectors = input.indices.len() / input.width;
        self.shape.check_parameters(weight.0.len(), bias.0.len())?;
        Error::check_length("the sparse vector", input.inputs, self.shape.inputs)?;
        self.shape.check_output(vectors, output.0.len())?;
        Error::check_below("output count", output.0.len(), MAX_OUTPUT_VALUES)?;
        Ok(Linear {
            indices: input.indices.start(),
            values: input.values.start(),
            weight: weight.0.start(),
            bias: bias.0.start(),
            output: output.0.start(),
            vectors: vectors as u32,
            width: input.width as u32,
            outputs: self.shape.outputs as u32,
        })
    }
}
