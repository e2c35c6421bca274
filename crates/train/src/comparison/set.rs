//! The pass over the data that evaluates all nets.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use nnue_data::{Dataset, Entry, FilterCounts, GameSlice, LoaderOptions, Split};
use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::Position;
use nnue_ranks::Ranks;
use rayon::prelude::*;

use super::chunk::{ChunkEvaluator, NetSums, WorstCandidate};
use super::recipe::ValidationRecipe;
use super::report::{Comparison, WorstPosition};
use super::worst::WorstPositions;
use crate::labeler::Labeler;
use crate::stage_plan::StageOpener;
use crate::teacher::Teacher;
use crate::validation::{SEED, find_trained_positions, fits_cache};
use crate::{Error, RecipeError};

/// A round of about a million entries has enough such tasks for many cores.
const MIN_CHUNK_LEN: usize = 4096;

/// Open data on which nets are compared. It has the positions and targets of a run's validation with the same
/// settings, apart from lambda's jitter.
///
/// ```
/// use nnue_eval::Evaluator;
/// use nnue_format::{Network, Preset};
/// use nnue_train::{Stage, ValidationRecipe, ValidationSet};
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/assets/sample.binpack");
///
/// // A program would use `Network::load`. The second net evaluates most positions as 1000.
/// let architecture = Preset::Small.architecture();
/// let (neutral, mut biased) = (Network::zeroed(architecture.clone())?, Network::zeroed(architecture.clone())?);
/// biased.stacks_mut().iter_mut().for_each(|stack| stack[2].bias_mut()[0] = 16_000);
///
/// let recipe = ValidationRecipe::from_stage(Stage::default(), architecture.into())?;
/// let set = ValidationSet::open(recipe.with_data(vec![path.into()]).with_limit(10_000))?;
/// let comparison = set.compare(&[Evaluator::new(neutral), Evaluator::new(biased)], 3, &mut |_count| {})?;
///
/// let total = comparison.nets[1].total;
/// let [low, _high] = total.difference.and_then(|difference| difference.interval).expect("there are many games");
/// assert!(low > 0.0, "the second net is significantly worse");
/// assert_eq!((total.positions, comparison.worst.len()), (10_000, 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ValidationSet {
    recipe: ValidationRecipe,
    data: Dataset,
    labeler: Labeler,
    teacher: Option<Teacher>,
    warnings: Vec<String>,
}

impl ValidationSet {
    /// Opens the data and the teacher of `recipe`.
    ///
    /// # Errors
    ///
    /// If `recipe` has no data or an invalid setting, or a file cannot be read.
    pub fn open(recipe: ValidationRecipe) -> Result<Self, Error> {
        if !recipe.has_data() {
            return Err(RecipeError::Conflict("the recipe has no validation data").into());
        }
        let (stage, mut opener) = (&recipe.stage, StageOpener::new(None, recipe.initial_version));
        stage.filters.validate().map_err(RecipeError::from)?;
        stage.teacher.validate()?;
        let data = opener.open_dataset(stage, recipe.get_paths())?;
        let teacher = opener.open_teacher(stage)?;
        let loss = stage.loss.loss(recipe.model.architecture().score_scale() as f32);
        let labeler = Labeler::new(stage, loss, &data)?;

        let mut warnings =
            [recipe.warnings.clone(), opener.warnings, data.get_filter_warnings(&stage.filters)].concat();
        warnings.extend(recipe.compare_with_saved_run(teacher.as_ref().map(Teacher::fingerprint)));
        let surveys = data.survey(&stage.filters)?;
        for (file, survey) in data.files().zip(&surveys) {
            survey.check_has_kept_entries(file.name)?;
        }
        warnings.extend(data.retain(|index| !surveys[index].has_games).map(|shuffled| {
            format!(
                "{}: no games can be found, as in shuffled data, so the positions count as independent; \
                 if several come from one game, the confidence intervals are too narrow",
                shuffled.names()
            )
        }));
        Ok(Self { recipe, data, labeler, teacher, warnings })
    }

    /// The settings.
    pub fn recipe(&self) -> &ValidationRecipe {
        &self.recipe
    }

    /// The files.
    pub fn dataset(&self) -> &Dataset {
        &self.data
    }

    /// One-line warnings for the user about the settings and the files.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Evaluates each of `nets` on every position, on rayon's threads, whose number does not change the result.
    /// It keeps the `worst_count` worst positions of the last net, and calls `on_progress` with the number of
    /// positions that it has read since the last call.
    ///
    /// # Errors
    ///
    /// If `nets` is empty, the data cannot be read, or it has no position to validate on.
    pub fn compare(
        &self,
        nets: &[Evaluator],
        worst_count: usize,
        on_progress: &mut dyn FnMut(u64),
    ) -> Result<Comparison, Error> {
        if nets.is_empty() {
            return Err(RecipeError::Conflict("a comparison needs a net").into());
        }
        let evaluator = ChunkEvaluator {
            nets,
            labeler: &self.labeler,
            teacher: self.teacher.as_ref(),
            lambda: self.recipe.stage.lambda.lambda as f32,
            excluded: &self.find_overlap()?,
        };
        let create_stacks = || Vec::from_iter(nets.iter().map(|net| AccumulatorStack::new(net, &Position::START)));
        let mut totals: Vec<_> = nets.iter().map(|net| NetSums::new(net.spec(), self.data.files().len())).collect();
        let (mut worst, mut overlap_count) = (WorstPositions::new(worst_count), 0);
        let filter_counts = self.read_slices(|slices| {
            let chunks: Vec<_> = slices.iter().flat_map(|slice| slice.split_between_games(MIN_CHUNK_LEN)).collect();
            let threshold = worst.threshold();
            let results: Vec<_> = chunks
                .par_iter()
                .map_init(create_stacks, |stacks, &chunk| evaluator.evaluate(chunk, stacks, threshold))
                .collect();
            for (&GameSlice { entries, file_index, .. }, result) in chunks.iter().zip(results) {
                totals.iter_mut().zip(result.nets).for_each(|(total, sums)| total.merge_chunk(sums, file_index));
                overlap_count += result.excluded_count;
                for WorstCandidate { index, score, loss } in result.worst_candidates {
                    let entry = Entry { score: score.round() as i16, ..entries[index as usize] };
                    worst.add(WorstPosition { entry, file_index, loss, evaluations: Vec::new() });
                }
                on_progress(entries.len() as u64);
            }
        })?;
        let losses = totals.iter().enumerate().map(|(index, sums)| sums.to_losses(index == 0));
        Ok(Comparison {
            nets: losses.collect::<Option<_>>().ok_or_else(|| self.to_empty_error(filter_counts))?,
            game_count: totals[0].sum_files().game_count(),
            overlap_count,
            filter_counts,
            worst: worst.finish(nets),
        })
    }

    fn to_empty_error(&self, counts: FilterCounts) -> nnue_data::Error {
        match (self.data.names(), counts.seen() > 0 && counts.kept() == 0) {
            (names, true) => nnue_data::Error::AllFiltered { names, counts: Box::new(counts) },
            (names, false) => nnue_data::Error::NoGames { names, purpose: "validation" },
        }
    }

    fn get_splits(&self) -> (Split, Split) {
        self.recipe.initial_version.get_splits(self.recipe.stage.validation.validation_split)
    }

    fn create_loader_options(&self, split: Split) -> LoaderOptions {
        let threads = NonZeroUsize::new(rayon::current_num_threads()).unwrap_or(NonZeroUsize::MIN);
        LoaderOptions { seed: SEED, filters: self.recipe.stage.filters.clone(), split, threads, ..Default::default() }
    }

    fn read_slices(&self, mut visit: impl FnMut(&[GameSlice<'_>])) -> Result<FilterCounts, Error> {
        let options = self.create_loader_options(self.get_splits().1);
        let start_at = self.recipe.initial_version.get_first_position(&self.data)?;
        self.data.read_single_pass(&options, start_at.as_ref(), self.recipe.get_max_position_count(), |slices| {
            visit(slices);
            Ok(())
        })
    }

    /// The hashes of the held-out positions that a run leaves out because its training games have them.
    fn find_overlap(&self) -> Result<HashSet<u64>, Error> {
        let training_split = self.get_splits().0;
        if !matches!(training_split, Split::Training(_))
            || !fits_cache(&self.data, self.recipe.get_max_position_count())
        {
            return Ok(HashSet::new());
        }
        let mut held_out = HashSet::new();
        self.read_slices(|slices| {
            held_out.extend(slices.iter().flat_map(|slice| slice.entries).map(Entry::compute_position_hash));
        })?;
        let (ranks, options) = (Ranks::single_process(), self.create_loader_options(training_split));
        let trained = find_trained_positions(&ranks, &self.data, options, held_out, &|| None)?;
        Ok(trained.expect("nothing requests a stop"))
    }
}
