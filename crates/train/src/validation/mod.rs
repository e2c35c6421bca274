//! The loss on a fixed set of positions, which are at most one pass over the validation data.

mod cache;
mod reading;

use nnue_data::{Dataset, Split};
use nnue_sparse_kernels::{Backend, Batch, Lambda, Loss};
use rayon::prelude::*;

pub(crate) use self::cache::find_trained_positions;
use self::cache::{CachedBatch, PositionCache};
pub(crate) use self::reading::{Interruptible, SEED, StopCheck};
use crate::schedule::Jitter;
use crate::stage_plan::StagePlan;
use crate::{Error, Event};

/// About 200 MB. A larger validation reads its data each time.
const MAX_CACHED_POSITIONS: u64 = 1 << 21;
/// Validation data up to this size takes a moment to read, so its errors are found before training.
pub(crate) const MAX_PRELOAD_BYTES: u64 = 16 << 20;
/// The cached batches whose features are computed in parallel, and held in memory together.
const PARALLEL_BATCH_COUNT: usize = 8;

impl StagePlan {
    /// The games for training, and those for validation.
    pub(crate) fn get_splits(&self) -> (Split, Split) {
        self.initial_version.get_splits(self.stage.validation.validation_split)
    }

    /// The loss on `batch`, this rank's shard of the first training batch, as a validation would measure it.
    pub(crate) fn measure_first_batch(&self, backend: &mut dyn Backend, batch: &Batch) -> Result<f64, Error> {
        let mut sums = LossSums::new(self, self.batch_builder.loss(), backend, 0);
        sums.add_batch(0, batch, self.get_shard())?;
        let [errors, weights, _] = sums.totals;
        Ok(errors / weights)
    }
}

/// Whether a validation of up to `max_position_count` positions of `data` is kept in memory.
pub(crate) fn fits_cache(data: &Dataset, max_position_count: u64) -> bool {
    // An uncompressed entry takes more than a byte.
    let has_few_entries =
        data.size() <= MAX_CACHED_POSITIONS && data.files().all(|file| file.description.compression.is_none());
    has_few_entries || max_position_count <= MAX_CACHED_POSITIONS
}

/// Runs the validations of one stage.
pub(crate) struct Validator<'a> {
    plan: &'a StagePlan,
    cache: Option<PositionCache>,
    has_reported_size: bool,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(plan: &'a StagePlan) -> Self {
        Self { plan, cache: None, has_reported_size: false }
    }

    /// Caches the positions now if the data is small, and fails if there are none.
    pub(crate) fn preload_small_data(&mut self) -> Result<(), Error> {
        let data = &self.plan.validation_data;
        if self.plan.stage.validation_batch_count() > 0 && self.fits_cache() && data.size() <= MAX_PRELOAD_BYTES {
            self.cache = PositionCache::read(self.plan, &|| None)?.ok();
        }
        if self.cache.as_ref().is_some_and(|cache| cache.position_count == 0) {
            let (names, purpose) = (data.names(), "validation");
            return Err(nnue_data::Error::NoGames { names, purpose }.into());
        }
        Ok(())
    }

    /// Whether the next validation reads files, which can take long.
    pub(crate) fn needs_to_read_data(&self) -> bool {
        self.cache.is_none()
    }

    fn fits_cache(&self) -> bool {
        fits_cache(&self.plan.validation_data, self.plan.stage.get_max_validation_positions())
    }

    /// The loss of the weights that would be exported, with the lambda of `step`; `None` if the
    /// data has no position to validate on.
    pub(crate) fn validate(
        &mut self,
        backend: &mut dyn Backend,
        step: u64,
        should_stop: &StopCheck<'_>,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Interruptible<Option<f64>>, Error> {
        let plan = self.plan;
        if self.cache.is_none() && self.fits_cache() {
            match PositionCache::read(plan, should_stop)? {
                Ok(cache) => self.cache = Some(cache),
                Err(stop_reason) => return Ok(Err(stop_reason)),
            }
        }
        let mut sums = LossSums::new(plan, plan.validation_batch_builder.loss(), backend, step);
        let completion = match &self.cache {
            Some(cache) => sums.add_cached_batches(&cache.batches, should_stop)?,
            None => plan.read_validation_batches(
                plan.validation_batch_builder.to_function(),
                should_stop,
                |index, batch| sums.add_batch(index, batch, plan.get_shard().take(batch.len())),
            )?,
        };
        if let Err(stop_reason) = completion {
            return Ok(Err(stop_reason));
        }
        let [errors, weights, position_count] = sums.totals;
        if !std::mem::replace(&mut self.has_reported_size, true) {
            observer(Event::ValidationLoaded {
                position_count: position_count as u64,
                overlap_count: self.cache.as_ref().map_or(0, |cache| cache.overlap_count),
            });
        }
        Ok(Ok((position_count > 0.0).then(|| errors / weights)))
    }
}

struct LossSums<'a> {
    plan: &'a StagePlan,
    loss: &'a Loss,
    backend: &'a mut dyn Backend,
    step: u64,
    jitter: Jitter,
    /// The errors, the weights and the positions of all ranks.
    totals: [f64; 3],
}

impl<'a> LossSums<'a> {
    fn new(plan: &'a StagePlan, loss: &'a Loss, backend: &'a mut dyn Backend, step: u64) -> Self {
        Self { plan, loss, backend, step, jitter: Jitter::default(), totals: [0.0; 3] }
    }

    /// `slots` are the indices that the positions have in the whole batch of all ranks.
    fn add_batch(&mut self, index: u64, batch: &Batch, slots: impl Iterator<Item = usize>) -> Result<(), Error> {
        let (stage, mut local_sums) = (&self.plan.stage, [0.0; 3]);
        if !batch.is_empty() {
            let outputs = self.backend.evaluate(batch, self.plan.optimizer.saved_buffer())?;
            let lambda = self.jitter.sample_validation_lambdas(stage, self.step, index);
            let lambdas: Vec<_> = slots.map(|slot| lambda.get(slot)).collect();
            let (loss, topology) = (self.loss, self.backend.topology());
            let [errors, weights] = loss.compute_sums(topology, batch, &outputs, Lambda::PerPosition(&lambdas))?;
            local_sums = [errors, weights, batch.len() as f64];
        }
        for (total, sum) in self.totals.iter_mut().zip(self.plan.ranks.total(local_sums)?) {
            *total += sum;
        }
        Ok(())
    }

    fn add_cached_batches(
        &mut self,
        cached: &[CachedBatch],
        should_stop: &StopCheck<'_>,
    ) -> Result<Interruptible<()>, Error> {
        let (builder, mut indices) = (&self.plan.validation_batch_builder, 0..);
        let mut batches = vec![Batch::default(); PARALLEL_BATCH_COUNT];
        for group in cached.chunks(PARALLEL_BATCH_COUNT) {
            batches.par_iter_mut().zip(group).for_each(|(batch, cached)| {
                let (entries, file_indices): (Vec<_>, Vec<_>) =
                    cached.iter().map(|cached| (cached.entry, cached.file_index)).unzip();
                builder.build(&entries, &file_indices, batch);
            });
            for ((cached, batch), index) in group.iter().zip(&batches).zip(&mut indices) {
                if let Some(stop_reason) = crate::distributed::reduce_stop_request(&self.plan.ranks, should_stop())? {
                    return Ok(Err(stop_reason));
                }
                self.add_batch(index, batch, cached.iter().map(|cached| cached.slot as usize))?;
            }
        }
        Ok(Ok(()))
    }
}
