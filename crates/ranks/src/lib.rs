//! Collective communication between the ranks of a data-parallel run.
//!
//! A [`Collective`] transports the messages: MPI between processes, or [`Ranks::on_threads`] within one. [`Ranks`]
//! adds the guarantee that a rank which exits leaves no other rank blocked. [`LauncherInfo`] connects the
//! processes of `mpirun`, which needs the `mpi` feature, and [`RankContext`] places each rank on its host.
//!
//! ```
//! use nnue_ranks::Ranks;
//!
//! let totals = Ranks::on_threads(3, |ranks| ranks.total([ranks.rank() as f64]));
//! assert_eq!(totals, [Ok([3.0]), Ok([3.0]), Ok([3.0])]);
//! ```

mod context;
mod error;
mod launcher;
#[cfg_attr(not(feature = "mpi"), path = "no_mpi.rs")]
mod mpi;
mod ranks;
mod threads;

pub use context::RankContext;
pub use error::LaunchError;
pub use launcher::{LauncherInfo, abort, reject_torchrun};
pub use ranks::{RankExitedError, Ranks};

/// One rank's endpoint in a process group. Every rank makes the same calls in the same order.
///
/// No call can fail: an implementation that loses a rank ends the process, as MPI does.
pub trait Collective: Send {
    /// This rank's index, from 0, and the number of ranks.
    fn get_rank_and_world_size(&self) -> (usize, usize);

    /// Sends one message to each rank, itself included, and returns the one from each.
    fn all_to_all(&mut self, messages: Vec<Vec<u8>>) -> Vec<Vec<u8>>;

    /// Replaces each value by its sum over the ranks, bitwise equal on all of them.
    fn all_reduce_sum(&mut self, values: &mut [f32]);

    /// A second group of the same ranks, which another thread may use at the same time.
    fn duplicate(&mut self) -> Box<dyn Collective>;
}
