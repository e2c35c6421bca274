//! Nets for engines other than Stockfish: consecutive tensors, after at most a header of fixed bytes.
//!
//! Such a file has no metadata, so reading one requires its [`Architecture`].
//!
//! ```
//! use nnue_format::headerless::{Architecture, Network};
//!
//! let architecture = Architecture::simple(128);
//! assert_eq!(architecture.to_string(), "(768 -> 128)x2 -> 1, SCReLU");
//!
//! let mut bytes = Vec::new();
//! Network::zeroed(architecture.clone())?.write(&mut bytes)?;
//! assert_eq!(bytes.len(), (2 * (768 * 128 + 128 + 256 + 1_usize)).next_multiple_of(64));
//! Network::from_reader(&bytes[..], architecture)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod activation;
mod architecture;
mod description;
mod inputs;
mod integer_head;
mod layout;
mod network;
mod segments;
mod storage;
mod to_spec;
mod validate;

pub use activation::Activation;
pub use architecture::{Architecture, Scales};
pub use description::{LayoutDescription, LayoutDescriptionError};
pub use inputs::{ClockBuckets, Inputs, KingBuckets, ThreatVictims};
pub use integer_head::IntegerLayer;
pub use layout::LayoutPreset;
pub use network::Network;
pub use storage::{Header, StoredTensor, Transposition};

/// Optional fields are not serialized at their defaults, so that they do not change a simple net's checkpoint.
#[cfg(feature = "serde")]
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
