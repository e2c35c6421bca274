//! Loss terms on the transformer's output `x`, which is the input of the first dense layer.
//!
//! Each backend evaluates them in one function: `reference/penalty.rs`, `cpu/penalty.rs` and `kernels/penalty.cuh`.

use crate::{Error, Topology};

/// The coefficients of the terms that training adds to the loss; 0 disables a term. `x` is in float units, and a mean
/// is over the positions of all ranks, whatever their weights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalties {
    /// The coefficient of `mean(x)`.
    pub activation: f32,
    /// The coefficient of `mean(max(x[4j..4j + 4]))`. Equal maxima share the gradient.
    pub block_sparsity: f32,
}

/// [`Penalties`] as factors on values in the engine's units, with the means' divisors included.
#[derive(Clone, Copy)]
pub(crate) struct PenaltyFactors {
    /// The factor on each input of the first dense layer.
    pub(crate) per_input: f32,
    /// The factor on the maximum of each block of inputs.
    pub(crate) per_block: f32,
}

impl Penalties {
    /// The number of inputs in a block of [`Self::block_sparsity`].
    pub const BLOCK_LEN: usize = 4;

    /// Checks that the terms are defined for `topology`.
    ///
    /// # Errors
    ///
    /// [`Error::Topology`] if `block_sparsity` is set and a block would span both perspectives.
    pub fn validate(self, topology: &Topology) -> Result<(), Error> {
        if self.block_sparsity != 0.0 && !topology.transformer.outputs().is_multiple_of(Self::BLOCK_LEN) {
            return Err(Error::Topology("the block sparsity penalty needs a multiple of 4 outputs per perspective"));
        }
        Ok(())
    }

    /// `None` if all terms are disabled. `position_count` is the size of the batch over all ranks.
    pub(crate) fn to_factors(self, topology: &Topology, position_count: f64) -> Option<PenaltyFactors> {
        let divisor = position_count * topology.count_inputs(0) as f64 * topology.stack.get_input_scale();
        (self != Self::default()).then(|| PenaltyFactors {
            per_input: (f64::from(self.activation) / divisor) as f32,
            per_block: (f64::from(self.block_sparsity) * Self::BLOCK_LEN as f64 / divisor) as f32,
        })
    }
}
