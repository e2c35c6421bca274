//! Float NNUE models: what a backend trains, and how that becomes a net.
//!
//! A [`Model`] is an architecture with its virtual rows. It provides a backend's topology, and
//! turns positions into batches. Weights come from a [`Source`], a few rows at a time, so that no
//! step needs a second copy of a model: [`Initial`] samples them, [`DequantizedWeights`] reads them
//! from a net, and [`Model::export`] rounds any source into a net.
//!
//! ```
//! use nnue_features::Position;
//! use nnue_format::{Architecture, Preset};
//! use nnue_model::{Initial, Model};
//! use nnue_sparse_kernels::{Backend, Batch, Buffer, Precision, Reference};
//!
//! let model = Model::factorised(Architecture { l1: 16, ..Preset::Sfnnv5.architecture() })?;
//! let weights = Initial::new(&model, 42);
//! let mut backend = Reference::new(model.topology(Precision::QUANTISED))?;
//! model.load(&weights, &mut backend, &[Buffer::Weights])?;
//!
//! let mut batch = Batch::default();
//! model.batcher().push(&mut batch, &Position::START, 25.0, 0.5);
//! assert_eq!(backend.evaluate(&batch, Buffer::Weights)?[0].psqt, 0.0);
//! assert_eq!(model.export(&weights)?.network.architecture().l1(), 16);
//! # Ok::<(), nnue_model::Error>(())
//! ```

mod batcher;
mod coalesced;
mod error;
mod export;
mod feature_tables;
mod fill;
mod float_model;
mod grow;
mod hidden_layer;
mod import;
mod initial;
mod model;
mod permuted;
mod refactor;
mod source;
mod stack_factors;
mod topology;

pub use batcher::Batcher;
pub use error::Error;
pub use export::Export;
pub use float_model::FloatModel;
pub use grow::Grown;
pub use import::DequantizedWeights;
pub use initial::Initial;
pub use model::Model;
pub use permuted::Permuted;
pub use source::Source;
pub use stack_factors::StackFactors;
