//! All per-element arithmetic of NNUE training: a fused step behind the [`Backend`] trait, and a
//! stand-alone [`SparseLinear`] layer. The crate knows no chess.
//!
//! A [`Topology`] describes a network, a [`Batch`] holds positions as feature indices, and an
//! [`Optimizer`] gives each step's coefficients. [`Cpu`] is the fast backend, and [`Reference`]
//! the plain one that it is tested against.
//!
//! ```
//! use nnue_sparse_kernels::*;
//!
//! let topology = Topology {
//!     transformer: Transformer {
//!         tables: vec![Table::new(768)],
//!         width: 32,
//!         scale: 255.0,
//!         max: 255,
//!         bias_limits: None,
//!         pooling: Pooling::None,
//!         psqt_buckets: 1,
//!     },
//!     stack: Stack {
//!         buckets: 1,
//!         shared: false,
//!         factors: Factors::default(),
//!         hidden: vec![],
//!         output: Dense {
//!             outputs: 1,
//!             weight_scale: 64.0,
//!             bias_scale: 16320.0,
//!             limits: None,
//!             bias_limits: None,
//!         },
//!         output_divisor: 1.0,
//!         output_inputs: OutputInputs::Last,
//!         skip: Skip::None,
//!     },
//!     output_scale: 16320.0,
//!     score_scale: 400.0,
//!     precision: Precision::QUANTISED,
//! };
//! let mut backend = Cpu::new(topology, 2)?;
//!
//! let mut batch = Batch::default();
//! batch.push(&[3, 70], &[451, 510], Label { score: 250.0, result: 1.0, ..Label::default() });
//!
//! let (optimizer, mut progress) = (Optimizer::default(), Progress::default());
//! for _ in 0..20 {
//!     let update = optimizer.advance(&mut progress, 0.01);
//!     backend.train(&batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update })?;
//! }
//! let reports = backend.reports(Wait::ForAll)?;
//! assert!(reports[19].loss < reports[0].loss);
//! # Ok::<(), Error>(())
//! ```

mod backend;
mod batch;
mod clip;
mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod deferral;
mod error;
mod factorizers;
mod linear;
mod loss;
mod norm;
mod optimizer;
mod output;
mod packed;
mod parameter_group;
mod penalty;
mod phase;
mod quantization;
mod readout;
mod reference;
mod simd;
mod tensor;
mod tensor_id;
mod topology;
mod update;

pub use backend::{Backend, Step, StepReport, Wait};
pub use batch::{Batch, Label};
pub use cpu::{Cpu, CpuFootprint};
pub use error::Error;
pub use factorizers::Factorizers;
pub use linear::{SparseInput, SparseLinear};
pub use loss::{Lambda, Loss, LossVariant, Remap, Target, WinModel};
pub use optimizer::{AdamW, Buffer, Lookahead, Method, Optimizer, Progress, Rule, Update};
pub use output::Output;
pub use packed::{
    BlockRows, Classifier, FeatureTables, KingTable, PackedPosition, PairRow, PairRows, PieceCounter, PieceRows,
};
pub use parameter_group::{ParameterGroup, ParameterGroups, ParameterSelector};
pub use penalty::Penalties;
pub use phase::{Phase, PhaseTimes};
pub use reference::{PytorchCompatibility, Reference};
pub use simd::SimdLevel;
pub use tensor::Parameters;
pub use tensor_id::Tensor;
pub use topology::{
    ActivationFunction, Arithmetic, Branch, Clipping, Dense, Factors, Hidden, Limits, OutputInputs, Pooling, Precision,
    Rounding, Shifts, Skip, Stack, Table, Topology, Transformer,
};
