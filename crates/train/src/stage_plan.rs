//! A stage with its model and its open data files.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use nnue_data::{DataFile, Dataset, Filters, Format, Loader, LoaderOptions, SourceSurvey, Split};
use nnue_model::Model;
use nnue_ranks::Ranks;
use nnue_sparse_kernels::{Batch, Optimizer};

use crate::batch_builder::BatchBuilder;
use crate::checkpoint::InitialVersion;
use crate::teacher::{Teacher, TeacherNet};
use crate::{Error, FileRule, Recipe, RecipeError, SourceReport, Stage, StartFrom, ValidationData};

const DEFAULT_VALIDATION_SIZE: u64 = 1_000_000;
/// More passes over a file than this get a warning.
const MAX_EXPECTED_PASSES: f64 = 100.0;

pub(crate) type BatchLoader = Loader<Batch>;

pub(crate) struct StagePlan {
    pub(crate) index: usize,
    pub(crate) stage: Stage,
    pub(crate) model: Model,
    pub(crate) optimizer: Optimizer,
    pub(crate) data: Dataset,
    /// One for each file of `data`; empty if the stage has no step to take.
    pub(crate) surveys: Arc<[SourceSurvey]>,
    pub(crate) batch_builder: BatchBuilder,
    pub(crate) validation_data: Dataset,
    pub(crate) validation_batch_builder: BatchBuilder,
    pub(crate) validation_kind: ValidationData,
    pub(crate) data_seed: u64,
    pub(crate) initial_version: InitialVersion,
    pub(crate) ranks: Ranks,
    pub(crate) worker_count: NonZeroUsize,
}

/// Opens the files of a recipe's stages, and surveys them, once for all stages that share them.
pub(crate) struct StageOpener {
    /// The data of a stage that names none.
    sample: Option<Dataset>,
    initial_version: InitialVersion,
    datasets: Vec<(DatasetKey, Dataset)>,
    surveys: Vec<(SurveyKey, Arc<[SourceSurvey]>)>,
    teachers: Vec<(PathBuf, Arc<TeacherNet>)>,
    pub(crate) warnings: Vec<String>,
}

type DatasetKey = (Vec<PathBuf>, Option<Format>);
/// Each file's fingerprint, description and filters.
type SurveyKey = (Vec<u64>, String, Vec<Filters>);

impl Stage {
    pub(crate) fn validation_data(&self) -> ValidationData {
        if !self.validation.validation_datasets.is_empty() {
            ValidationData::Files
        } else if self.validation.validation_split > 0.0 {
            ValidationData::HeldOut
        } else {
            ValidationData::Training
        }
    }

    /// The number of batches in a validation; 0 if there is none.
    pub(crate) fn validation_batch_count(&self) -> u64 {
        let default_size = match self.validation_data() {
            ValidationData::Training => 0,
            _ => DEFAULT_VALIDATION_SIZE,
        };
        self.validation.validation_size.unwrap_or(default_size).div_ceil(self.data.batch_size)
    }

    /// The positions in a validation, if its data has enough.
    pub(crate) fn get_max_validation_positions(&self) -> u64 {
        self.validation_batch_count().saturating_mul(self.data.batch_size)
    }
}

impl StageOpener {
    pub(crate) fn new(sample: Option<Dataset>, initial_version: InitialVersion) -> Self {
        Self {
            sample,
            initial_version,
            datasets: Vec::new(),
            surveys: Vec::new(),
            teachers: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn has_sample(&self) -> bool {
        self.sample.is_some()
    }

    pub(crate) fn open_stage(
        &mut self,
        recipe: &Recipe,
        index: usize,
        model: Model,
        has_steps: bool,
    ) -> Result<StagePlan, Error> {
        let stage = recipe.stages[index].clone();
        let mut data = self.open_dataset(&stage, &stage.data.data)?;
        let mut validation_kind = stage.validation_data();
        let validation_data = match validation_kind {
            ValidationData::Files => self.open_dataset(&stage, &stage.validation.validation_datasets)?,
            _ => data.clone(),
        };
        if validation_kind == ValidationData::Files {
            (data, validation_kind) = self.exclude_validation_files(data, &validation_data)?;
        }
        let mut surveys = Arc::default();
        if has_steps {
            surveys = self.survey_dataset(&data, &stage.filters)?;
            match validation_kind {
                _ if stage.validation_batch_count() == 0 => {}
                ValidationData::Files => drop(self.survey_dataset(&validation_data, &stage.filters)?),
                ValidationData::HeldOut => self.warn_if_shuffled(&data, &surveys),
                ValidationData::Training => {}
            }
        }
        let fresh_starts = recipe.stages[1..=index].iter().filter(|stage| stage.start.start_from == StartFrom::Weights);
        let data_seed = match self.initial_version {
            InitialVersion::V1 => stage.data.seed ^ (fresh_starts.count() as u64).reverse_bits(),
            InitialVersion::V2 => stage.data.seed,
        };
        self.warn_if_rule_is_unused(&stage, [&data, &validation_data]);
        let teacher = self.open_teacher(&stage)?;
        let in_stage = |error: RecipeError| error.in_stage(index, recipe.stages.len());
        Ok(StagePlan {
            optimizer: stage.build_optimizer(&model).map_err(in_stage)?,
            batch_builder: BatchBuilder::new(&stage, &model, &data, teacher.clone()).map_err(in_stage)?,
            validation_batch_builder: BatchBuilder::new(&stage, &model, &validation_data, teacher).map_err(in_stage)?,
            index,
            model,
            data,
            surveys,
            validation_data,
            validation_kind,
            data_seed,
            initial_version: self.initial_version,
            ranks: Ranks::single_process(),
            worker_count: recipe.session.worker_count(),
            stage,
        })
    }

    /// Opens `paths` with their scores in the net's units, and with each file's filters.
    pub(crate) fn open_dataset(&mut self, stage: &Stage, paths: &[PathBuf]) -> Result<Dataset, Error> {
        let key = (paths.to_vec(), stage.data.format);
        let cached = self.datasets.iter().find(|(other, _)| *other == key).map(|(_, dataset)| dataset);
        let dataset = match cached.or(self.sample.as_ref().filter(|_| paths.is_empty())) {
            Some(dataset) => dataset.clone(),
            None => {
                let dataset = Dataset::open_as(paths, stage.data.format)?;
                self.datasets.push((key, dataset.clone()));
                dataset
            }
        };
        let dataset = stage.data.pawn_value.map_or(dataset.clone(), |value| dataset.with_pawn_value(value));
        let get_filters = |file: DataFile<'_>| stage.per_file.resolve_filters(file.name, &stage.filters);
        let file_filters =
            dataset.files().map(|file| Some(get_filters(file)).filter(|filters| *filters != stage.filters));
        Ok(dataset.with_file_filters(file_filters.collect()))
    }

    /// `None` if `stage` trains on the data's own scores.
    pub(crate) fn open_teacher(&mut self, stage: &Stage) -> Result<Option<Teacher>, Error> {
        let Some(path) = stage.teacher.teacher.as_ref().filter(|_| stage.teacher.get_weight() > 0.0) else {
            return Ok(None);
        };
        let net = match self.teachers.iter().find(|(other, _)| other == path) {
            Some((_, net)) => net.clone(),
            None => {
                let net = Arc::new(TeacherNet::load(path, &stage.own_sets)?);
                self.teachers.push((path.clone(), net.clone()));
                net
            }
        };
        let teacher = Teacher::new(net, stage);
        teacher.describe_unit_mismatch(stage).into_iter().for_each(|warning| self.add_warning(warning));
        Ok(Some(teacher))
    }

    fn warn_if_rule_is_unused(&mut self, stage: &Stage, datasets: [&Dataset; 2]) {
        for pattern in stage.per_file.file_settings.iter().map(FileRule::get_pattern) {
            if !datasets.iter().flat_map(|dataset| dataset.files()).any(|file| file.name.contains(pattern)) {
                self.add_warning(format!("file-settings: no path of the stage's data contains `{pattern}`"));
            }
        }
    }

    fn survey_dataset(&mut self, dataset: &Dataset, filters: &Filters) -> Result<Arc<[SourceSurvey]>, Error> {
        let descriptions = format!("{:?}", dataset.files().collect::<Vec<_>>());
        let key = (dataset.compute_fingerprints()?, descriptions, dataset.resolve_filters(filters)?);
        if let Some((_, surveys)) = self.surveys.iter().find(|(other, _)| *other == key) {
            return Ok(surveys.clone());
        }
        let surveys: Arc<[_]> = dataset.survey(filters)?.into();
        for (file, survey) in dataset.files().zip(surveys.iter()) {
            match (survey.check_has_kept_entries(file.name), self.initial_version) {
                // A stored run cannot change its list of files.
                (Err(error), InitialVersion::V1) => self.add_warning(error.to_string()),
                (result, _) => result?,
            }
        }
        self.surveys.push((key, surveys.clone()));
        Ok(surveys)
    }

    /// Takes the validation files, and copies of them, out of `data`. Where that is not possible,
    /// the validation counts as one on training data.
    fn exclude_validation_files(
        &mut self,
        data: Dataset,
        validation_data: &Dataset,
    ) -> Result<(Dataset, ValidationData), Error> {
        let (fingerprints, excluded) = (data.compute_fingerprints()?, validation_data.compute_fingerprints()?);
        let is_excluded = |index: usize| excluded.contains(&fingerprints[index]);
        let Some(overlap) = data.retain(is_excluded) else {
            return Ok((data, ValidationData::Files));
        };
        let names = overlap.names();
        match data.retain(|index| !is_excluded(index)).filter(|_| self.initial_version == InitialVersion::V2) {
            Some(rest) => {
                self.add_warning(format!("{names}: excluded from training, since it is validation data"));
                Ok((rest, ValidationData::Files))
            }
            None => {
                self.add_warning(format!(
                    "{names}: both training and validation data, so the validation loss is labelled `training`"
                ));
                Ok((data, ValidationData::Training))
            }
        }
    }

    fn warn_if_shuffled(&mut self, data: &Dataset, surveys: &[SourceSurvey]) {
        if let Some(shuffled) = data.retain(|index| !surveys[index].has_games) {
            self.add_warning(format!(
                "{}: no games can be found, as in shuffled data, so validation-split holds out single \
                 positions whose games are trained on. The validation loss is optimistic; for an \
                 unbiased one, give other games to validation-datasets",
                shuffled.names()
            ));
        }
    }

    /// Warns if `plan` validates on data that one of the `earlier` stages trains on.
    pub(crate) fn warn_if_trained_earlier(&mut self, plan: &StagePlan, earlier: &[StagePlan]) -> Result<(), Error> {
        if plan.validation_kind == ValidationData::Training || plan.stage.validation_batch_count() == 0 {
            return Ok(());
        }
        let validated = plan.validation_data.compute_fingerprints()?;
        for other in earlier.iter().filter(|other| other.stage.data.max_epochs > 0) {
            let holds_out_the_same_games = plan.validation_kind == ValidationData::HeldOut
                && other.stage.validation.validation_split >= plan.stage.validation.validation_split;
            if !holds_out_the_same_games
                && other.data.compute_fingerprints()?.iter().any(|file| validated.contains(file))
            {
                self.add_warning(format!(
                    "stage {} trains on validation data of stage {}, whose validation loss is therefore optimistic",
                    other.index, plan.index
                ));
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn add_warning(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl StagePlan {
    /// This rank's positions in each batch.
    pub(crate) fn get_shard(&self) -> Range<usize> {
        self.ranks.get_local_shard(self.stage.data.batch_size as usize)
    }

    pub(crate) fn get_teacher_fingerprint(&self) -> Option<u32> {
        self.batch_builder.teacher.as_ref().map(Teacher::fingerprint)
    }

    /// The training files; empty if the stage has no step to take.
    pub(crate) fn list_sources(&self) -> Vec<SourceReport<'_>> {
        self.data.files().zip(self.surveys.iter()).map(|(file, survey)| SourceReport { file, survey }).collect()
    }

    /// The passes over each training file that `position_count` positions take.
    pub(crate) fn estimate_passes(&self, position_count: u64) -> impl Iterator<Item = f64> {
        let training_fraction = match self.validation_kind {
            ValidationData::HeldOut => 1.0 - self.stage.validation.validation_split,
            ValidationData::Files | ValidationData::Training => 1.0,
        };
        self.surveys.iter().map(move |survey| {
            position_count as f64 * survey.batch_fraction / (training_fraction * survey.kept_entry_count).max(1.0)
        })
    }

    /// A warning if `position_count` positions repeat a file so often that the net will memorize it.
    pub(crate) fn describe_excess_passes(&self, position_count: u64) -> Option<String> {
        let files = self.estimate_passes(position_count).zip(self.data.files());
        let (passes, file) = files.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let is_sample = self.stage.data.data.is_empty();
        (passes > MAX_EXPECTED_PASSES && !is_sample).then(|| {
            format!(
                "stage {} makes about {passes:.0} passes over {}, and may overfit; lower max-epochs or epoch-size, \
                 or add data",
                self.index, file.name
            )
        })
    }

    pub(crate) fn create_loader_options(&self, split: Split, seed: u64) -> LoaderOptions {
        LoaderOptions {
            batch_size: self.stage.data.batch_size as usize,
            seed,
            filters: self.stage.filters.clone(),
            split,
            threads: self.worker_count,
        }
    }
}
