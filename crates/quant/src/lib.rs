//! Quantization of float weights, and its inverse.
//!
//! [`TensorLimits`] gives the scale and limits of each tensor, for training and export alike.
//! A [`Quantiser`] holds one tensor's scale and clip limits. It rounds half to even, clamps and
//! counts values beyond the clip limits, and rejects values that cannot be stored, so nothing
//! wraps. A [`Permutation`] reorders a net's neurons, and [`ZeroSamples`] finds the order that
//! engines run fastest.
//!
//! ```
//! use nnue_format::{Part, Preset};
//! use nnue_quant::{Quantiser, WeightRange};
//!
//! let architecture = Preset::Sfnnv5.architecture();
//! let fc0 = Quantiser::stockfish(&architecture, Part::LayerWeights(0), WeightRange::Usual);
//! let mut integers = [0i8; 3];
//! let clamped = fc0.quantise(&[0.5, -0.0234375, 3.0], &mut integers)?;
//! assert_eq!((integers, clamped), ([32, -2, 127], 1));
//! # Ok::<(), nnue_quant::Unfit>(())
//! ```

mod error;
mod finite;
mod limits;
mod npy;
mod permutation;
mod quantizer;
mod scales;
mod search;
mod zeros;

pub use error::Unfit;
pub use finite::check_finite;
pub use limits::{ClipTarget, RowKind, TensorLimits, WeightRange};
pub use permutation::{Permutation, PermutationError};
pub use quantizer::{Integer, Quantiser};
pub use scales::{ScaleError, check_scales};
pub use zeros::ZeroSamples;
