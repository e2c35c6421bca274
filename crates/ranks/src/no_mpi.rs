//! Replaces `mpi.rs` in a build without the `mpi` feature.

use crate::{LaunchError, Ranks};

pub(crate) fn run<T>(
    processes: usize,
    variable: &'static str,
    _: impl FnOnce(Ranks, &str) -> T,
) -> Result<T, LaunchError> {
    Err(LaunchError::MpiDisabled { processes, variable })
}

pub(crate) fn abort() {}
