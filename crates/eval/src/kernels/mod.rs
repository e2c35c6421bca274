//! The vector arithmetic, written once for 512 bits and split by `fearless_simd` where the CPU has
//! fewer. Only the byte dot product, the search for non-zero inputs and the sum of byte rows use intrinsics.

mod activate;
mod byte_input;
mod byte_rows;
mod dense;
#[cfg(target_arch = "aarch64")]
mod neon;
mod simd;
mod update;

pub(crate) use activate::{HiddenActivation, TransformerActivation};
pub(crate) use byte_input::ByteInput;
pub(crate) use byte_rows::ByteRows;
pub(crate) use dense::{PackedLayer, dot};
pub use simd::SimdLevel;
pub(crate) use simd::{BYTES, LANES};
pub(crate) use update::{add_sums, replace_sums, update};
