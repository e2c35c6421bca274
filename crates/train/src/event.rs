//! Events and results that a run reports to its caller.

use nnue_data::{DataFile, FilterCounts, PositionCounts, SourceSurvey};
use nnue_model::Model;
use nnue_sparse_kernels::Tensor;
use serde::{Deserialize, Serialize};

/// Something that happened in a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// A stage is about to take its first step.
    StageStarted {
        /// Its number, from 0.
        stage: usize,
        /// The number of stages.
        stages: usize,
        /// What it trains.
        model: &'a Model,
        /// The backend, described.
        device: &'a str,
        /// The data, described.
        data: &'a str,
        /// The steps that it has yet to take.
        steps: u64,
    },
    /// Follows `StageStarted` if the stage has steps to take: its training files, in order.
    SourcesSurveyed(&'a [SourceReport<'a>]),
    /// The stage's validation positions have been read for the first time.
    ValidationLoaded {
        /// The positions in each validation.
        position_count: u64,
        /// Held-out positions that were left out because they also occur in training games.
        overlap_count: u64,
    },
    /// A fine-tune has measured the loss of its starting weights, before its first step.
    StartingLossMeasured {
        /// The loss, without penalties.
        loss: f64,
        /// What it was measured on; `None` for the first training batch.
        validation_data: Option<ValidationData>,
    },
    /// Precedes `EpochEnded`: for each training file, the passes that the run has made over it.
    PassesCounted(&'a [f64]),
    /// A step was issued.
    Stepped {
        /// The mean loss of the epoch's finished steps.
        loss: Option<f64>,
    },
    /// An epoch ended, or the run stops within it.
    EpochEnded {
        /// Its line of `metrics.jsonl`.
        metrics: &'a Metrics,
        /// What the filters have done since the stage started or resumed.
        filters: FilterCounts,
    },
    /// A one-line warning for the user.
    Warning(&'a str),
}

/// A training file, and what a sample of it shows.
#[derive(Debug)]
pub struct SourceReport<'a> {
    /// Its name, description and score scale.
    pub file: DataFile<'a>,
    /// Its fraction of the batches and its pass rate.
    pub survey: &'a SourceSurvey,
}

/// One line of `metrics.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The stage, from 0.
    pub stage: usize,
    /// The epoch, from 0.
    pub epoch: u64,
    /// Steps taken so far.
    pub step: u64,
    /// Positions trained on so far.
    pub positions: u64,
    /// The learning rate of the epoch's last step.
    pub lr: f64,
    /// The lambda of that step, without jitter.
    pub lambda: f64,
    /// The mean loss of the epoch's steps.
    pub train_loss: f64,
    /// The loss of the weights that would be exported, if they were validated.
    pub val_loss: Option<f64>,
    /// What they were validated on.
    pub val_data: Option<ValidationData>,
    /// By the wall clock, with the loader and without saving and validation.
    pub positions_per_second: f64,
    /// The fraction of that time spent waiting for the loader.
    pub data_wait_share: f64,
    /// With `count-unique-positions`, the totals so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position_counts: Option<PositionTotals>,
}

/// How much data a stage has read, with the stages whose checkpoint it continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PositionTotals {
    /// The entries decoded.
    pub decoded: u64,
    /// Those that the filters kept.
    pub kept: u64,
    /// The distinct positions among those, estimated to about 0.1%.
    pub unique: u64,
}

impl From<&PositionCounts> for PositionTotals {
    fn from(counts: &PositionCounts) -> Self {
        Self { decoded: counts.decoded, kept: counts.kept, unique: counts.unique.estimate() }
    }
}

/// Where validation positions come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValidationData {
    /// Files of their own.
    Files,
    /// Games of the training files that training never sees.
    HeldOut,
    /// The training games, which measures memorization.
    Training,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// Its last epoch is done.
    Finished,
    /// `max-time` has passed.
    TimeLimit,
    /// The flag passed to [`Plan::with_stop_flag`](crate::Plan::with_stop_flag) was set.
    Interrupted,
}

/// The result of a run. Its directory has a checkpoint and a net, whatever the stop reason.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingResult {
    /// Why it ended.
    pub stop_reason: StopReason,
    /// The model of the net.
    pub model: Model,
    /// The weights that its export clamped.
    pub clamped: Vec<(Tensor, u64)>,
}
