//! Tests of the public API.

mod blocks;
mod factors;
mod fen;
mod play;
mod spec;
