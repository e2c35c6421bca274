//! One pass over a data set that all ranks can interrupt together.

use std::time::Duration;

use nnue_data::{Entry, Loader, StreamOptions};
use nnue_ranks::Ranks;

use crate::stage_plan::StagePlan;
use crate::{Error, StopReason, distributed};

/// Not the run's seed, so that runs with different seeds are measured on the same positions.
pub(crate) const SEED: u64 = u64::MAX;
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Gives this rank's reason to stop, if it has one.
pub(crate) type StopCheck<'a> = dyn Fn() -> Option<StopReason> + 'a;
/// A result, or the reason for which all ranks stopped before they had it.
pub(crate) type Interruptible<T> = Result<T, StopReason>;

impl StagePlan {
    /// Calls `visit` with the index of each validation batch, and this rank's shard of it.
    pub(super) fn read_validation_batches<B: Default + Send + 'static>(
        &self,
        build: impl Fn(&[Entry], &[u32], &mut B) + Send + Sync + 'static,
        should_stop: &StopCheck<'_>,
        visit: impl FnMut(u64, &mut B) -> Result<(), Error>,
    ) -> Result<Interruptible<()>, Error> {
        let (data, options) = (&self.validation_data, self.create_loader_options(self.get_splits().1, SEED));
        let start_at = self.initial_version.get_first_position(data)?;
        let stream = StreamOptions { start_at: start_at.as_ref(), is_single_pass: true, ..StreamOptions::default() };
        let loader = Loader::start_stream(&self.ranks, data, &options, stream, build)?;
        drain_loader(&self.ranks, loader, self.stage.validation_batch_count(), should_stop, visit)
    }
}

/// Visits up to `max_batch_count` batches. A small split can take minutes to fill one, so the
/// wait for each is interruptible too.
pub(super) fn drain_loader<B: Default + Send + 'static>(
    ranks: &Ranks,
    mut loader: Loader<B>,
    max_batch_count: u64,
    should_stop: &StopCheck<'_>,
    mut visit: impl FnMut(u64, &mut B) -> Result<(), Error>,
) -> Result<Interruptible<()>, Error> {
    for index in 0..max_batch_count {
        loop {
            let is_waiting = !loader.wait_for_batch(STOP_POLL_INTERVAL);
            if let Some(stop_reason) = distributed::reduce_stop_request(ranks, should_stop())? {
                return Ok(Err(stop_reason));
            }
            if ranks.total([f64::from(is_waiting)])? == [0.0] {
                break;
            }
        }
        match loader.next_batch() {
            Err(nnue_data::Error::EndOfData) => break,
            batch => visit(index, batch?)?,
        }
    }
    Ok(Ok(()))
}
