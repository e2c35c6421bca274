//! Plays several games in parallel, with the same result as playing them sequentially.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;

/// Queued results per worker. A game may take less time than the consuming thread waits for a core.
const QUEUED_RESULTS_PER_WORKER: usize = 64;

/// Runs `play` for each of the `jobs`, with one thread per worker, and passes the results to `consume` in the order
/// of the jobs, until that breaks or a job fails.
///
/// The flag that `play` receives is set when no more results are needed. It may then return `None`.
///
/// # Errors
///
/// The first error that `play` returns.
pub fn play_in_order<Worker: Send, Job, T: Send, E: Send, B>(
    workers: Vec<Worker>,
    jobs: impl Iterator<Item = Job> + Send,
    play: impl Fn(&mut Worker, Job, &AtomicBool) -> Result<Option<T>, E> + Sync,
    mut consume: impl FnMut(T) -> ControlFlow<B>,
) -> Result<ControlFlow<B>, E> {
    let (jobs, stop, play) = (&Mutex::new(jobs.enumerate()), &AtomicBool::new(false), &play);
    let next_job = || jobs.lock().ok()?.next();
    thread::scope(|scope| {
        let (sender, finished) = mpsc::sync_channel(workers.len() * QUEUED_RESULTS_PER_WORKER);
        for mut worker in workers {
            let sender = sender.clone();
            scope.spawn(move || {
                while let Some((index, job)) = next_job()
                    && let Some(result) = play(&mut worker, job, stop).transpose()
                {
                    let failed = result.is_err();
                    if sender.send((index, result)).is_err() || failed {
                        break;
                    }
                }
            });
        }
        drop(sender);
        // Leaving the loop closes the channel, which unblocks any thread that waits to send.
        let consume_in_order = || {
            let (mut pending, mut next_index) = (BTreeMap::new(), 0);
            for (index, result) in finished {
                pending.insert(index, result?);
                while let Some(result) = pending.remove(&next_index) {
                    next_index += 1;
                    if let end @ ControlFlow::Break(_) = consume(result) {
                        return Ok(end);
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let end = consume_in_order();
        stop.store(true, Ordering::Relaxed);
        end
    })
}
