//! A linear layer over sparse inputs, for use outside the fused step.

mod cpu;
mod input;
mod reference;

pub use self::input::SparseInput;
use crate::{Error, SimdLevel};

/// The implementation that a [`SparseLinear`] uses.
#[derive(Clone, Copy, Debug)]
enum Implementation {
    Reference,
    Simd(SimdLevel),
}

/// The layer `output = bias + sum of value * weight[index]`, for any number of perspectives that
/// share the weights. The caller owns all memory.
///
/// It runs on the current rayon pool, and its results do not depend on the number of threads.
///
/// ```
/// use nnue_sparse_kernels::{SparseInput, SparseLinear};
///
/// let layer = SparseLinear::new(3, 2);
/// let (weight, bias) = ([1.0, 2.0, 10.0, 20.0, 100.0, 200.0], [0.5, 0.5]);
/// let white = SparseInput { indices: &[0, 2], values: &[1.0, 1.0], width: 2 };
/// let black = SparseInput { indices: &[1, -1], values: &[2.0, 0.0], width: 2 };
///
/// let (mut ours, mut theirs) = ([0.0; 2], [0.0; 2]);
/// layer.forward(&weight, &bias, [(white, &mut ours), (black, &mut theirs)])?;
/// assert_eq!((ours, theirs), ([101.5, 202.5], [20.5, 40.5]));
///
/// let (mut d_weight, mut d_bias) = ([0.0; 6], [0.0; 2]);
/// layer.backward([(white, &[1.0, 0.0]), (black, &[0.0, 1.0])], &mut d_weight, &mut d_bias)?;
/// assert_eq!((d_weight, d_bias), ([1.0, 0.0, 0.0, 2.0, 1.0, 0.0], [1.0, 1.0]));
/// # Ok::<(), nnue_sparse_kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SparseLinear {
    shape: Shape,
    implementation: Implementation,
}

/// The size of a layer's weight, which is `[inputs][outputs]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl SparseLinear {
    /// A layer whose weight is `[inputs][outputs]`, on the fastest instruction set.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        Self::with_simd(inputs, outputs, SimdLevel::best())
    }

    /// As [`Self::new`], on a chosen instruction set.
    pub fn with_simd(inputs: usize, outputs: usize, simd: SimdLevel) -> Self {
        Self { shape: Shape { inputs, outputs }, implementation: Implementation::Simd(simd) }
    }

    /// As [`Self::new`], but with the scalar, single-threaded reference implementation.
    pub fn reference(inputs: usize, outputs: usize) -> Self {
        Self { shape: Shape { inputs, outputs }, implementation: Implementation::Reference }
    }

    /// Overwrites each perspective's `[batch][outputs]` matrix.
    ///
    /// # Errors
    ///
    /// If a length does not match the layer's shape, or an index is out of range.
    pub fn forward<const N: usize>(
        &self,
        weight: &[f32],
        bias: &[f32],
        perspectives: [(SparseInput<'_>, &mut [f32]); N],
    ) -> Result<(), Error> {
        self.shape.check(weight, bias, perspectives.iter().map(|(input, output)| (*input, &**output)))?;
        for (input, output) in perspectives {
            match self.implementation {
                Implementation::Reference => reference::forward(weight, bias, input, output),
                Implementation::Simd(simd) => cpu::forward(simd.level, weight, bias, input, output),
            }
        }
        Ok(())
    }

    /// Overwrites the gradients of the weight and the bias, given that of each perspective's output.
    ///
    /// # Errors
    ///
    /// As for [`Self::forward`].
    pub fn backward<const N: usize>(
        &self,
        perspectives: [(SparseInput<'_>, &[f32]); N],
        d_weight: &mut [f32],
        d_bias: &mut [f32],
    ) -> Result<(), Error> {
        self.shape.check(d_weight, d_bias, perspectives)?;
        match self.implementation {
            Implementation::Reference => reference::backward(&perspectives, d_weight, d_bias),
            Implementation::Simd(simd) => cpu::backward(simd.level, &perspectives, d_weight, d_bias),
        }
        Ok(())
    }
}

impl Shape {
    /// Checks the lengths and indices of either pass.
    fn check<'a>(
        self,
        weight: &[f32],
        bias: &[f32],
        perspectives: impl IntoIterator<Item = (SparseInput<'a>, &'a [f32])>,
    ) -> Result<(), Error> {
        self.check_parameters(weight.len(), bias.len())?;
        for (input, output) in perspectives {
            self.check_input(input)?;
            self.check_output(input.indices.len() / input.width, output.len())?;
        }
        Ok(())
    }

    pub(crate) fn check_parameters(self, weight: usize, bias: usize) -> Result<(), Error> {
        if self.outputs == 0 {
            return Err(Error::Topology("a layer needs at least one output"));
        }
        Error::check_length("the weight", weight, self.inputs.saturating_mul(self.outputs))?;
        Error::check_length("the bias", bias, self.outputs)
    }

    pub(crate) fn check_output(self, batch: usize, output: usize) -> Result<(), Error> {
        Error::check_length("the output", output, batch.saturating_mul(self.outputs))
    }

    pub(crate) fn check_input(self, input: SparseInput<'_>) -> Result<(), Error> {
        let SparseInput { indices, values, width } = input;
        if width == 0 {
            return Err(Error::Topology("a sparse vector needs a width of at least one entry"));
        }
        let batch = indices.len().div_ceil(width);
        Error::check_length("the index matrix", indices.len(), batch * width)?;
        Error::check_length("the value matrix", values.len(), indices.len())?;
        let (min_index, max_index) =
            indices.iter().fold((-1, -1), |(low, high), &index| (index.min(low), index.max(high)));
        if min_index < -1 || i64::from(max_index) >= self.inputs as i64 {
            return Err(Error::SparseIndex {
                actual: if min_index < -1 { min_index } else { max_index },
                inputs: self.inputs,
            });
        }
        Ok(())
    }
}
