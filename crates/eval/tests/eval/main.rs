//! The fixtures hold what Stockfish's own code printed for nets that [`synthetic`] rebuilds.

mod docs;
mod games;
mod headerless;
mod incremental;
mod synthetic;
mod vectors;
