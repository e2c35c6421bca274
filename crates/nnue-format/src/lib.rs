//! Read, detect and write Stockfish NNUE files: those of releases 12 to 19 and of development
//! versions up to SFNNv20, and the same designs at any other width.
//!
//! A [`Network`] holds the integer tensors in file order, each on a 64-byte boundary, and the
//! [`Architecture`] that defines how to evaluate them. It comes from a path ([`Network::load`]),
//! from memory, as with `include_bytes!` ([`Network::from_bytes`]), or from any reader
//! ([`Network::from_reader`]). [`NetFile`] also reports the encoding and the releases that load a
//! file, and lets the caller specify the architecture.
//!
//! ```
//! use nnue_format::{Encoding, Network, Preset, Weights};
//!
//! let mut original = Network::zeroed(Preset::Small.architecture())?;
//! original.set_description("all zeros");
//! let bytes = original.to_bytes(Encoding::Leb128)?;
//!
//! let net = Network::from_bytes(&bytes)?;
//! assert_eq!(net.architecture().preset_name(), Some("small"));
//! let Weights::I16(weights) = net.tables()[0].weights() else { unreachable!() };
//! assert_eq!(weights.len(), 22528 * 128);
//!
//! let error = Network::from_bytes(b"<!DOCTYPE html>").unwrap_err();
//! assert!(error.to_string().contains("HTML"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Other engines' nets are in [`headerless`]. [`AnyNetwork`] is for tools that take both kinds.
//!
//! This crate does not depend on chess rules or training. The `serde` feature makes
//! [`Architecture`] serializable.

mod any;
mod block;
mod endian;
mod error;
mod file_format;
mod file_type;
pub mod headerless;
mod part;
pub mod spec;
mod stockfish;
mod tensor;
mod validate;

pub use any::{AnyArchitecture, AnyNetwork};
pub use block::{Block, BlockKind, Storage};
pub use error::{LoadError, ReadError, WriteError};
pub use file_format::FileFormat;
pub use file_type::DetectedFileType;
pub use part::{Part, ValueType, Values, ValuesMut};
pub use spec::{Accumulation, NetworkSpec, ValueRule};
pub use stockfish::architecture::{Activation, Architecture, Encoding, Head, Layer, Layout};
pub use stockfish::network::{Dense, FeatureTable, Network, Weights, WeightsMut};
pub use stockfish::preset::Preset;
pub use stockfish::read::NetFile;
pub use stockfish::scales::Scales;
pub use tensor::Tensor;
pub use validate::ArchitectureError;
