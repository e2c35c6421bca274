//! Coordination between the ranks of a distributed run.

use std::ffi::OsString;
use std::path::PathBuf;

use nnue_ranks::Ranks;

use crate::stage_plan::StagePlan;
use crate::{Error, RunFolder, State, StopReason};

/// Checks that all ranks have the same version, state, recipe and data; otherwise they would silently diverge.
pub(crate) fn check_same_start(plan: &StagePlan, recipe_text: &str, state: &State) -> Result<(), Error> {
    if plan.ranks.world_size() == 1 {
        return Ok(());
    }
    let data = [plan.data.compute_fingerprints()?, plan.validation_data.compute_fingerprints()?];
    for (property, local) in [
        ("version of this program", env!("CARGO_PKG_VERSION").into()),
        ("teacher", format!("{:?}", plan.get_teacher_fingerprint())),
        ("checkpoint", format!("{state:?}")),
        ("recipe", recipe_text.to_owned()),
        ("data", format!("{data:?}")),
    ] {
        let all = plan.ranks.all_gather(local.as_bytes())?;
        if let Some(rank) = all.iter().position(|other| *other != all[0]) {
            return Err(Error::RanksDiffer { rank, property });
        }
    }
    Ok(())
}

/// Combines `stop_request` over all ranks: the run stops if any rank requests it.
pub(crate) fn reduce_stop_request(
    ranks: &Ranks,
    stop_request: Option<StopReason>,
) -> Result<Option<StopReason>, Error> {
    let reasons = [StopReason::Interrupted, StopReason::TimeLimit];
    let votes = ranks.total(reasons.map(|reason| f64::from(stop_request == Some(reason))))?;
    let mut reasons = reasons.into_iter().zip(votes);
    Ok(reasons.find_map(|(reason, votes)| (votes > 0.0).then_some(reason)))
}

/// Broadcasts rank 0's checkpoint path, which also waits for rank 0 to finish writing it.
pub(crate) fn broadcast_checkpoint_path(ranks: &Ranks, directory: Option<&RunFolder>) -> Result<PathBuf, Error> {
    let path = directory.map(RunFolder::last_checkpoint).unwrap_or_default();
    let local = serde_json::to_vec(path.as_os_str()).expect("a path is plain data");
    let first: OsString = serde_json::from_slice(&ranks.all_gather(&local)?[0]).unwrap_or_default();
    Ok(first.into())
}
