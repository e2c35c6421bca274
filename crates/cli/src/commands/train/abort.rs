//! Ending all ranks after an error that they cannot recover from.

use nnue_ranks::Ranks;

use crate::failure;

/// Reports `error` and aborts, for errors that leave the other ranks blocked in a collective.
pub(super) fn abort_with(ranks: &Ranks, error: anyhow::Error) -> ! {
    failure::report(&error.context(format!("rank {}", ranks.rank())));
    nnue_ranks::abort()
}
