//! Stockfish's `.nnue` files: their architectures, presets and codec.

pub(crate) mod architecture;
pub(crate) mod description;
mod detect;
mod hash;
mod leb128;
pub(crate) mod network;
mod notation;
pub(crate) mod preset;
pub(crate) mod read;
mod reader;
pub(crate) mod scales;
mod section;
mod stack_selection;
mod stack_table;
mod tensors;
mod to_spec;
mod validate;
mod write;
