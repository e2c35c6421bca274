//! Starting the ranks of a run, and coordinating their exit.
//!
//! A launcher such as `mpirun` makes each rank a process. Otherwise each GPU has a thread.

use std::panic::{self, AssertUnwindSafe};

use anyhow::Result;
use nnue_ranks::{LauncherInfo, RankContext, Ranks};

use super::abort::abort_with;
use super::gpu;
use crate::{failure, progress};

/// Runs this process's ranks: one under a launcher, else `threads`. Rank 0 reports for all.
pub(super) fn run(
    threads: impl FnOnce() -> Result<usize>,
    train: impl Fn(&RankContext) -> Result<()> + Sync,
) -> Result<()> {
    if let Some(launcher) = LauncherInfo::detect() {
        return launcher.run_rank(|ranks, host| run_rank(&RankContext::create(ranks, host, 1)?, &train))?;
    }
    nnue_ranks::reject_torchrun().map_err(|error| {
        failure::usage(format!("{error}; start one process with --gpus 0,1,..., or several with mpirun"))
    })?;
    match threads()? {
        1 => train(&RankContext::create(Ranks::single_process(), "", 1)?),
        count => Ranks::on_threads(count, |ranks| run_rank(&RankContext::create(ranks, "", count)?, &train))
            .into_iter()
            .collect(),
    }
}

fn run_rank(context: &RankContext, train: impl Fn(&RankContext) -> Result<()>) -> Result<()> {
    let ranks = &context.ranks;
    if ranks.rank() > 0 {
        progress::mute_this_thread();
    }
    // The panic has printed its message.
    let result = panic::catch_unwind(AssertUnwindSafe(|| train(context))).unwrap_or_else(|_| nnue_ranks::abort());
    let result = result.map_err(|error| match gpu::can_deadlock_ranks(&error) {
        true => abort_with(ranks, error),
        false => error,
    });
    let reason = result.as_ref().err().map(|error| format!("{error:#}"));
    match (ranks.leave(reason.as_deref()), ranks.rank()) {
        // A launcher kills the others when one fails, so only rank 0 may fail, once it has saved.
        (_, 1..) => Ok(()),
        (Some(exited), 0) if exited.rank > 0 => Err(exited.into()),
        (_, 0) => result,
    }
}
