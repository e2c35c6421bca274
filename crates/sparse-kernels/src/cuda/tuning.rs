//! Times the launch choices on a real batch.

use std::time::{Duration, Instant};

use super::LaunchChoices;
use super::launch_choices::LaunchConfig;
use super::pass::Pass;
use crate::{Error, Phase, PhaseTimes};

/// With fewer positions the launches are too short for the choice to matter.
const MIN_POSITIONS: usize = 2048;
const REPETITIONS: usize = 3;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// The fastest values of those that `pinned` leaves open. The network's state does not change.
pub(super) fn find_fastest_config(pass: Pass<'_>, pinned: &LaunchChoices) -> Result<LaunchConfig, Error> {
    let (network, list_count) = (pass.network, pass.get_list_count());
    let forward = pinned.get_forward_candidates(network, list_count);
    let backward = pinned.get_backward_candidates(network, list_count);
    let (mut best, trial_count) = (pinned.get_default_config(network, list_count), forward.len().max(backward.len()));
    if trial_count == 1 || list_count < 2 * MIN_POSITIONS {
        return Ok(best);
    }

    // The two directions are independent, so each pass tries a candidate for both.
    let (start, mut best_forward, mut best_backward) = (Instant::now(), Duration::MAX, Duration::MAX);
    for trial in (0..REPETITIONS * trial_count).take_while(|_| start.elapsed() < TIME_LIMIT) {
        let config =
            LaunchConfig { forward: forward[trial % forward.len()], backward: backward[trial % backward.len()] };
        let mut times = PhaseTimes::default();
        network.gpu.time(&Pass { config, ..pass }.record_gradient(|_| {}), &mut times)?;
        let get_time = |phase| times.get(phase).unwrap_or_default();
        let (forward_time, backward_time) =
            (get_time(Phase::Forward), get_time(Phase::Sort) + get_time(Phase::Backward));
        if forward_time < best_forward {
            (best.forward, best_forward) = (config.forward, forward_time);
        }
        if backward_time < best_backward {
            (best.backward, best_backward) = (config.backward, backward_time);
        }
    }
    network.clear_gradient()?;
    Ok(best)
}
