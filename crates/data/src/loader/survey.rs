//! What each file would contribute to a loader's batches, estimated from a sample of it.

use rayon::prelude::*;

use super::cursor::Cursor;
use super::options::LoaderOptions;
use super::plan::{ROUND_UNITS, SHUFFLE_BUFFER_ENTRIES};
use super::split::Split;
use super::task::TaskContext;
use crate::dataset::{ChunkFinder, InputFile, MIN_TASK_UNITS};
use crate::filter::{FileFilters, FilterState, RandomSkipping};
use crate::{Dataset, Error, FilterCounts, Filters};

/// The sample of all files together, unless that leaves one less than a task.
const TOTAL_SAMPLE_UNITS: u64 = 1 << 22;
/// A sample without kept entries grows to four passes, but within these limits.
const MIN_EMPTY_UNITS: u64 = 1 << 16;
const MAX_EMPTY_UNITS: u64 = 1 << 25;
/// Shuffled positions seem to form games of up to about two entries, by chance.
const MIN_MEAN_GAME_LENGTH: f64 = 2.5;

/// The result of [`Dataset::survey`] for one file.
#[derive(Clone, Debug)]
pub struct SourceSurvey {
    /// The file's fraction of the entries in a batch.
    pub batch_fraction: f64,
    /// The entries of the whole file that pass the filters, estimated from the sample.
    pub kept_entry_count: f64,
    /// What the filters did to the sample.
    pub counts: FilterCounts,
    /// Whether consecutive entries form games, as a [`Split`] needs.
    pub has_games: bool,
}

impl SourceSurvey {
    /// Fails if no entry of the file, which is called `name`, passes the filters.
    ///
    /// # Errors
    ///
    /// [`Error::NoGames`] if the sample is empty, or [`Error::AllFiltered`] if no entry is kept.
    pub fn check_has_kept_entries(&self, name: &str) -> Result<(), Error> {
        let names = name.to_owned();
        match (self.counts.seen(), self.counts.kept()) {
            (0, _) => Err(Error::NoGames { names, purpose: "training" }),
            (_, 0) => Err(Error::AllFiltered { names, counts: Box::new(self.counts) }),
            _ => Ok(()),
        }
    }
}

impl Dataset {
    /// Filters a sample of each file, on rayon's threads.
    ///
    /// # Errors
    ///
    /// If `filters` is invalid, or a file has no scores or cannot be read.
    pub fn survey(&self, filters: &Filters) -> Result<Vec<SourceSurvey>, Error> {
        let mut surveys = self.sample_files(filters, RandomSkipping::ScaleBuffer)?;
        if self.has_shares() {
            let factors = self.compute_share_factors(&list_amounts(&surveys));
            surveys.iter_mut().zip(factors).for_each(|(survey, factor)| survey.batch_fraction *= factor);
        }
        let total: f64 = list_amounts(&surveys).iter().sum();
        for survey in surveys.iter_mut().filter(|_| total > 0.0) {
            survey.batch_fraction /= total;
        }
        Ok(surveys)
    }

    /// About how many entries each shuffle buffer of a loader holds, given the [`survey`](Self::survey) with `filters`.
    ///
    /// # Errors
    ///
    /// If `filters` is invalid.
    pub fn estimate_shuffle_buffer_len(&self, filters: &Filters, surveys: &[SourceSurvey]) -> Result<f64, Error> {
        let buffer_scale = FileFilters::new(self.resolve_filters(filters)?, RandomSkipping::ScaleBuffer).buffer_scale;
        let kept_entry_count: f64 = surveys.iter().map(|survey| survey.kept_entry_count).sum();
        let max_passes_per_round = (ROUND_UNITS.end as f64 / self.unit_count() as f64).min(1.0);
        Ok((kept_entry_count * max_passes_per_round).min((SHUFFLE_BUFFER_ENTRIES * u64::from(buffer_scale)) as f64))
    }

    /// The same files, with the weights that give each path its stated share after `filters`.
    pub(crate) fn resolve_shares(&self, filters: &Filters) -> Result<Self, Error> {
        if !self.has_shares() {
            return Ok(self.clone());
        }
        let surveys = self.sample_files(filters, RandomSkipping::Drop)?;
        for (source, survey) in self.sources().iter().zip(&surveys) {
            survey.check_has_kept_entries(&source.name)?;
        }
        let factors = self.compute_share_factors(&list_amounts(&surveys));
        // A loader rounds weighted lengths to integers, so no factor is below 1.
        let min_factor = factors.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(self.with_weights(
            self.sources().iter().zip(factors).map(|(source, factor)| source.weight * factor / min_factor),
        ))
    }

    /// Each `batch_fraction` of the result is the file's kept entries times its weight.
    fn sample_files(&self, filters: &Filters, random_skipping: RandomSkipping) -> Result<Vec<SourceSurvey>, Error> {
        let options = LoaderOptions {
            filters: filters.clone(),
            // Holds out nothing, but finds the games also in formats without plies.
            split: Split::Training(0.0),
            ..LoaderOptions::default()
        };
        let context = TaskContext::new(self, &options, random_skipping)?;
        let sample_units = (TOTAL_SAMPLE_UNITS / self.sources().len() as u64).max(MIN_TASK_UNITS);
        let files = self.sources().par_iter().enumerate();
        let results: Vec<_> = files.map(|file| survey_file(&context, file, sample_units)).collect();
        results.into_iter().collect()
    }
}

fn list_amounts(surveys: &[SourceSurvey]) -> Vec<f64> {
    surveys.iter().map(|survey| survey.batch_fraction).collect()
}

/// The `batch_fraction` of the result is not yet normalized.
fn survey_file(
    context: &TaskContext,
    (file, source): (usize, &InputFile),
    sample_units: u64,
) -> Result<SourceSurvey, Error> {
    let unit_bytes = source.format.bytes_per_unit();
    let max_empty_units = source.unit_count().saturating_mul(4).clamp(MIN_EMPTY_UNITS, MAX_EMPTY_UNITS);
    let task_bytes = source.unit_count().min(MIN_TASK_UNITS) * unit_bytes;
    let (mut cursor, mut finder) = (Cursor::new(source, 0, Some(context.seed)), ChunkFinder::default());
    let (mut filter_state, mut counts) = (FilterState::default(), FilterCounts::default());
    let (mut read_bytes, mut kept_count, mut game_count, mut reused_buffer) = (0, 0, 0, Vec::new());
    while read_bytes / unit_bytes
        < match counts.kept() {
            0 => max_empty_units,
            _ => sample_units.min(source.unit_count()),
        }
    {
        let mut slices = Vec::new();
        cursor.take_slices((file, source), &mut finder, task_bytes, false, |slice, _| slices.push(slice))?;
        let (kept_entries, summary) = context.run_task(&slices, filter_state, reused_buffer)?;
        if let Some((slice, &end)) = slices.last().zip(summary.ends.last())
            && slice.range.end < slice.chunk.payload.end
        {
            cursor.advance(&slice.chunk, end);
        }
        kept_count += kept_entries.len();
        (filter_state, reused_buffer) = (summary.filter_state, kept_entries);
        counts += summary.counts;
        game_count += summary.game_count;
        read_bytes += task_bytes;
    }
    let kept_per_byte = kept_count as f64 / read_bytes as f64;
    let kept_entry_count = kept_per_byte * (source.unit_count() * unit_bytes) as f64;
    Ok(SourceSurvey {
        batch_fraction: kept_entry_count * source.weight,
        kept_entry_count,
        counts,
        has_games: counts.seen() as f64 >= MIN_MEAN_GAME_LENGTH * game_count as f64,
    })
}
