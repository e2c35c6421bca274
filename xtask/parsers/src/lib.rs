//! Invariants that must hold for any input to each parser.
//!
//! The property tests of this package and the fuzz targets in `xtask/fuzz` run the same checks.

mod checkpoint;
mod data;
mod data_position;
mod headerless;
mod layout_description;
mod leb128;
mod mutation;
mod npy;
mod pytorch;
mod recipe;
mod stockfish;
mod support;
mod target;

pub use checkpoint::CHECKPOINT;
pub use data::{
    BIN, BINPACK, BULLET_TEXT, BULLETFORMAT, CSV, FEN, LICHESS_EVALS, MARLINFORMAT, PGN, PLAIN, VIRIFORMAT,
};
pub use data_position::DATA_POSITION;
pub use headerless::HEADERLESS_NET;
pub use layout_description::LAYOUT_DESCRIPTION;
pub use leb128::LEB128;
pub use npy::NPY;
pub use pytorch::PYTORCH;
pub use recipe::RECIPE;
pub use stockfish::STOCKFISH_NET;
pub use target::{CheckResult, Rejection, Target};

/// Every target.
pub const TARGETS: [Target; 20] = [
    BIN,
    BINPACK,
    BULLET_TEXT,
    BULLETFORMAT,
    CHECKPOINT,
    CSV,
    DATA_POSITION,
    FEN,
    HEADERLESS_NET,
    LAYOUT_DESCRIPTION,
    LEB128,
    LICHESS_EVALS,
    MARLINFORMAT,
    NPY,
    PGN,
    PLAIN,
    PYTORCH,
    RECIPE,
    STOCKFISH_NET,
    VIRIFORMAT,
];
