//! The data position at which a stage starts.

use nnue_data::{DataPosition, Loader, PositionCounts, StreamOptions};
use nnue_sparse_kernels::Batch;

use crate::checkpoint::InitialVersion;
use crate::stage_plan::{BatchLoader, StagePlan};
use crate::{Error, Stage, StartFrom, State};

/// The stage that wrote the checkpoint from which another starts or resumes, and its state then.
pub(crate) struct Predecessor {
    pub(crate) stage: Stage,
    pub(crate) state: State,
}

impl StagePlan {
    /// How the stage's files differ from those with which it saved `state`, if they do.
    pub(crate) fn describe_data_change(&self, state: &State) -> Result<Option<String>, Error> {
        let change = state.data.as_ref().map(|position| position.describe_file_change(&self.data));
        if let Some(change) = change.transpose()?.flatten() {
            return Ok(Some(change));
        }
        if let Some(change) = self.describe_teacher_change(state) {
            return Ok(Some(change));
        }
        let has_changed = match (&state.validation_files, self.compute_validation_fingerprints()?) {
            (Some(saved), Some(current)) => *saved != current,
            _ => false,
        };
        Ok(has_changed.then(|| format!("the validation data {} has changed", self.validation_data.names())))
    }

    /// How the stage's teacher differs from the one with which it saved `state`, if both have one.
    pub(crate) fn describe_teacher_change(&self, state: &State) -> Option<String> {
        let path = self.stage.teacher.teacher.as_ref()?;
        (state.teacher? != self.get_teacher_fingerprint()?)
            .then(|| format!("the teacher {} has changed", path.display()))
    }

    /// `None` if the stage has no validation files.
    pub(crate) fn compute_validation_fingerprints(&self) -> Result<Option<Vec<u64>>, Error> {
        let has_files = !self.stage.validation.validation_datasets.is_empty();
        Ok(has_files.then(|| self.validation_data.compute_fingerprints()).transpose()?)
    }

    /// The loader of the training data, which continues where that of `predecessor` stopped. With `is_packed`, it
    /// leaves the features to the backend if the model has tables for them.
    pub(crate) fn start_loader(
        &self,
        predecessor: Option<&Predecessor>,
        position_counts: Option<PositionCounts>,
        is_packed: bool,
        notify: &mut dyn FnMut(&str),
    ) -> Result<BatchLoader, Error> {
        let options = self.create_loader_options(self.get_splits().0, self.data_seed);
        let tables = is_packed.then(|| self.model.build_feature_tables()).flatten();
        let start_at = |position: Option<DataPosition>| {
            let stream = StreamOptions {
                start_at: position.as_ref(),
                position_counts: position_counts.clone(),
                ..StreamOptions::default()
            };
            let (tables, build) = (tables.clone(), self.batch_builder.to_function());
            Loader::start_stream(&self.ranks, &self.data, &options, stream, move |entries, files, batch: &mut Batch| {
                batch.reset(tables.clone());
                build(entries, files, batch);
            })
        };
        let position = predecessor.map(|predecessor| self.continue_position(predecessor, notify));
        let first_position = self.initial_version.get_first_position(&self.data)?;
        match start_at(position.transpose()?.flatten().or(first_position.clone())) {
            Err(nnue_data::Error::DatasetMismatch { .. }) => {
                notify("the saved position does not fit the data, which is read from its start");
                Ok(start_at(first_position)?)
            }
            loader => Ok(loader?),
        }
    }

    fn continue_position(
        &self,
        predecessor: &Predecessor,
        notify: &mut dyn FnMut(&str),
    ) -> Result<Option<DataPosition>, Error> {
        let Some(position) = &predecessor.state.data else {
            return Ok(None);
        };
        let is_same_stage = predecessor.state.stage == self.index;
        let change = position.describe_file_change(&self.data)?;
        if let Some(change) = change.as_ref().filter(|_| is_same_stage) {
            notify(&format!(
                "the data is not that of the checkpoint ({change}), so new files are read from their start"
            ));
        }
        if self.initial_version == InitialVersion::V1 {
            let continues = is_same_stage || self.stage.start.start_from == StartFrom::Checkpoint;
            return Ok((continues && change.is_none()).then(|| position.clone()));
        }
        // A round's length suits the pass rate of the filters that it was planned with.
        let has_same_filters = self.data.files().all(|file| {
            let [saved, current] = [&predecessor.stage, &self.stage]
                .map(|stage| stage.per_file.resolve_filters(file.name, &stage.filters));
            saved == current
        });
        Ok(Some(match change.is_none() && has_same_filters {
            true => position.clone(),
            false => position.transfer_to(&self.data, self.data_seed)?,
        }))
    }
}
