//! Chess positions and NNUE feature sets.
//!
//! A [`FeatureSet`] turns a [`Position`] into the rows of the feature transformer that are active
//! for each side. [`Features`] holds the sets of a network, built-in [`Block`]s or your own.
//!
//! ```
//! use nnue_features::{Color, FeatureSet, FeatureSpec, Features, Position};
//!
//! let spec: FeatureSpec = "HalfKAv2_hm^".parse()?;
//! let features = Features::from(&spec);
//! let position: Position = "8/8/8/3k4/8/8/4P3/4K3 w - -".parse()?;
//!
//! let rows = features.active(&position, Color::White);
//! assert_eq!(rows, [21836, 22468, 22499]);
//! // In training, the pawn's row shares a virtual row with every other own pawn on e2.
//! assert_eq!(features.factors(rows[0]), [12]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocks;
mod custom_sets;
mod description;
mod factors;
mod feature_set;
mod index_tables;
mod joined;
mod position;
mod spec;
mod stack_keys;

pub use cozy_chess::{self, BitBoard, Color, File, Piece, Rank, Square};
pub use nnue_format::{Block, BlockKind};

pub use custom_sets::{CustomFeatureSets, MissingFeatureSetError};
pub use description::{FeatureDescription, Owner, PlacedPiece};
pub use factors::{Factors, VirtualTable};
pub use feature_set::FeatureSet;
pub use index_tables::{IndexTables, Orientations, PieceTables, ThreatTables};
pub use joined::Features;
pub use position::{FenError, IllegalPosition, Move, MoveKind, Position, PositionError};
pub use spec::{FeatureSpec, FeatureSpecError};
pub use stack_keys::{compute_raw_stack_index, compute_stack_key, select_psqt_bucket, select_stack};
