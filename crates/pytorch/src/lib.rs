//! Reads the `.ckpt` and `.pt` files of nnue-pytorch, from 2022 to commit 5441e7a, without Python.
//!
//! Such a file is a zip archive of a pickle and raw tensors. The pickle is read as plain data:
//! nothing that it names is looked up or called. A [`TorchFile`] infers the architecture from the
//! tensors' shapes, and is a [`Source`](nnue_model::Source) that reads rows on demand.
//!
//! ```
//! use nnue_format::AnyNetwork;
//! use nnue_model::Source;
//! use nnue_pytorch_import::TorchFile;
//!
//! fn convert(path: &str) -> Result<AnyNetwork, Box<dyn std::error::Error>> {
//!     let file = TorchFile::open(path.as_ref())?;
//!     Ok(file.model().export(&file)?.network)
//! }
//!
//! let error = convert("Cargo.toml").unwrap_err();
//! assert!(error.to_string().starts_with("Cargo.toml: expected a whole zip archive"));
//! ```

mod archive;
mod error;
mod file;
mod layout;
mod names;
mod optimizer;
mod parameter_order;
mod pickle;
mod selection;
mod stacks;
mod tensors;
mod transformer;
mod values;

pub use error::{Error, ImportErrorKind};
pub use file::{AdamWState, TorchFile};
pub use stacks::StackOptions;
