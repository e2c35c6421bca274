//! Every setting but those of the model. Names and defaults are those of nnue-pytorch 9f72946.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use nnue_sparse_kernels::{
    AdamW, Batch, Lookahead, Loss, Method, Optimizer, ParameterGroup, ParameterSelector, Penalties, Remap, WinModel,
};

use super::group::KeyClass::{self, ForLoss, ForOptimizers, ForSchedules, MutableOnResume, SinceFormat2};
use super::group::settings;
use super::value::{AT_LEAST_ONE, FRACTION, NON_NEGATIVE, POSITIVE, RangeConstraint};
use super::{DecayShape, LearningRateSchedule, LossName, OptimizerName, RecipeError, StartFrom};

const BATCH_SIZE: RangeConstraint =
    RangeConstraint(|size| (1.0..=Batch::MAX_POSITIONS as f64).contains(&size), "1 to 1048576 positions");
const PAWN_VALUE: RangeConstraint =
    RangeConstraint(|value| (1.0..=10_000.0).contains(&value), "a number from 1 to 10000");
const BELOW_ONE: RangeConstraint =
    RangeConstraint(|x| (0.0..1.0).contains(&(x as f32)), "a fraction from 0 to below 1");
const THREADS: RangeConstraint = RangeConstraint(|count| count <= 1024.0, "at most 1024");

/// The schedule-free optimizer has no schedule.
const SCHEDULED: KeyClass = ForOptimizers(&[OptimizerName::RangerLite, OptimizerName::Ranger21, OptimizerName::AdamW]);
const RANGER_LITE: KeyClass = ForOptimizers(&[OptimizerName::RangerLite]);
const ADAMW: KeyClass = ForOptimizers(&[OptimizerName::AdamW]);
const STEP: KeyClass = ForSchedules(&[LearningRateSchedule::Step]);
const CYCLIC: KeyClass = ForSchedules(&[LearningRateSchedule::OneCycle, LearningRateSchedule::Wsd]);
const WSD: KeyClass = ForSchedules(&[LearningRateSchedule::Wsd]);
const WIN_MODEL: KeyClass = ForLoss(LossName::WinModel);

settings! {
    /// What is trained on, and for how long.
    DataSettings, "Data and length" {
        /// Data files and directories, mixed by size; PATH:2 doubles a weight, PATH:FORMAT names a
        /// format, and PATH:KEY=VALUE states a unit, a point of view or missing fields [default: a
        /// built-in sample and the quick-start recipe]
        data: Vec<PathBuf> = Vec::new();
        /// The format of the training and validation data, such as binpack, bulletformat,
        /// viriformat or pgn [default: by extension]
        format: Option<nnue_data::Format> = None;
        /// A pawn in the net's score units, to which data in centipawns is converted [default: 361;
        /// 208 for sfnnv1 to sfnnv4; 100 with --inputs]
        pawn_value: Option<f64> = None, PAWN_VALUE => SinceFormat2;
        /// Epochs to train; 0 only saves the starting weights
        max_epochs: u64 = 800 => MutableOnResume;
        /// Positions in an epoch, rounded down to whole batches
        epoch_size: u64 = 100_000_000, AT_LEAST_ONE;
        /// Positions in a step
        batch_size: u64 = 16384, BATCH_SIZE;
        /// Decides the initial weights, the order of the data and the jitter
        seed: u64 = 42;
        /// Decides the initial weights instead [default: --seed]
        init_seed: Option<u64> = None;
        /// Report the positions decoded and kept so far, and estimate how many of those are unique
        count_unique_positions: bool = false;
    }
}

impl DataSettings {
    pub(crate) fn get_init_seed(&self) -> u64 {
        self.init_seed.unwrap_or(self.seed)
    }

    pub(crate) fn steps_per_epoch(&self) -> u64 {
        (self.epoch_size / self.batch_size).max(1)
    }
}

settings! {
    /// Where a stage's first weights come from.
    StartSettings, "Starting point" {
        /// Start from the weights of this net or checkpoint, with a new optimizer and schedule; a smaller
        /// one grows into the architecture
        resume_from_model: Option<PathBuf> = None;
        /// What a recipe's later stages take from the one before: weights; optimizer, which also
        /// keeps its moments; or checkpoint, which also keeps the schedules and the epoch count
        start_from: StartFrom = StartFrom::Weights;
    }
}

settings! {
    /// A net that scores the positions while they are loaded.
    TeacherSettings, "Teacher" {
        /// Replace each position's score with the evaluation of this net, checkpoint or run; the filters see the
        /// old scores
        teacher: Option<PathBuf> = None;
        /// The fraction of the teacher's evaluation in a score, the rest being the data's score; 0 for no
        /// teacher [default: 1]
        teacher_weight: Option<f64> = None, FRACTION;
        /// A pawn in the teacher's units, which are then converted to --pawn-value [default: no conversion]
        teacher_pawn_value: Option<f64> = None, PAWN_VALUE;
    }
}

impl TeacherSettings {
    /// The fraction of the teacher's evaluation in a score; 0 without a teacher.
    pub fn get_weight(&self) -> f64 {
        self.teacher_weight.unwrap_or(self.teacher.is_some().into())
    }

    pub(crate) fn validate(&self) -> Result<(), RecipeError> {
        match self.teacher.is_none() && (self.get_weight() > 0.0 || self.teacher_pawn_value.is_some()) {
            true => Err(RecipeError::Conflict("teacher-weight and teacher-pawn-value need a teacher")),
            false => Ok(()),
        }
    }
}

settings! {
    /// The learning rate's schedule.
    LearningRateSettings, "Learning rate" {
        /// The first rate, or the peak of one cycle
        lr: f64 = 8.75e-4, NON_NEGATIVE;
        /// How it changes: step; linear or cosine over all epochs; onecycle; or wsd, which warms up,
        /// stays at lr and decays
        lr_schedule: LearningRateSchedule = LearningRateSchedule::Step => SCHEDULED;
        /// step: the rate is multiplied by this every --lr-step-epochs
        gamma: f64 = 0.992, POSITIVE => SCHEDULED, STEP;
        /// step: epochs between two drops
        lr_step_epochs: u64 = 1, AT_LEAST_ONE => SCHEDULED, STEP;
        /// linear and cosine: the rate of the last step [default: a hundredth of --lr]
        final_lr: Option<f64> = None, NON_NEGATIVE => SCHEDULED, ForSchedules(&[LearningRateSchedule::Linear, LearningRateSchedule::Cosine]);
        /// Steps in which the rate rises to that of its schedule
        lr_warmup_steps: u64 = 0 => SCHEDULED;
        /// The length of onecycle and wsd, or 0 for all steps; with any other schedule, it selects onecycle
        one_cycle_steps: u64 = 0 => SCHEDULED;
        /// The fraction of the cycle in which the rate rises
        one_cycle_warmup_pct: f64 = 0.2, FRACTION => SCHEDULED, CYCLIC;
        /// The cycle starts at lr divided by this
        one_cycle_start_div: f64 = 25.0, POSITIVE => SCHEDULED, CYCLIC;
        /// The cycle ends at its start divided by this, and stays there
        one_cycle_final_div: f64 = 50.0, POSITIVE => SCHEDULED, CYCLIC;
        /// wsd: the fraction of the cycle in which the rate decays
        wsd_decay_pct: f64 = 0.25, FRACTION => SCHEDULED, WSD;
        /// wsd: the shape of the decay: cosine, sqrt or linear
        wsd_shape: DecayShape = DecayShape::Cosine => SCHEDULED, WSD;
        /// Move the rate and lambda's ramp once an epoch, each to its end in its last epoch, as bullet does
        schedule_by_epoch: bool = false;
    }
}

impl LearningRateSettings {
    /// The schedule in effect, since `one_cycle_steps` alone selects one cycle.
    pub(crate) fn get_schedule(&self) -> LearningRateSchedule {
        match self.lr_schedule {
            schedule if schedule.is_cyclic() || self.one_cycle_steps == 0 => schedule,
            _ => LearningRateSchedule::OneCycle,
        }
    }
}

settings! {
    /// The optimizer.
    OptimizerSettings, "Optimizer" {
        /// rangerlite, ranger21, adamw, or schedulefree, which keeps lr constant
        optimizer_name: OptimizerName = OptimizerName::RangerLite;
        /// Scale a gradient with a larger L2 norm down to this; 0 for never
        max_gradient_norm: f64 = 2.0, NON_NEGATIVE;
        /// Weight decay of the feature transformer
        ft_weight_decay: f64 = 0.0, NON_NEGATIVE;
        /// Weight decay of the dense layers
        dense_weight_decay: f64 = 0.0, NON_NEGATIVE;
        /// Weight decay of the dense weights that several stacks share
        factorized_weight_decay: f64 = 0.0, NON_NEGATIVE;
        /// Weight decay of all biases
        bias_weight_decay: f64 = 0.0, NON_NEGATIVE;
        /// adamw: correct the bias of both moments, as PyTorch does and bullet does not [default:
        /// on, but off with --inputs]
        adamw_bias_correction: Option<bool> = None => ADAMW, SinceFormat2;
        /// adamw: the decay of the momentum
        adamw_beta1: f64 = 0.9, BELOW_ONE => ADAMW;
        /// adamw: the decay of the variance
        adamw_beta2: f64 = 0.999, BELOW_ONE => ADAMW;
        /// adamw: what is added to the denominator
        adamw_eps: f64 = 1e-8, POSITIVE => ADAMW;
        /// rangerlite: divide weight decay by the root mean variance of all parameters
        ranger_stable_weight_decay: bool = true => RANGER_LITE;
        /// rangerlite: use positive-negative momentum, not Adam's
        pnm_active: bool = true => RANGER_LITE;
        /// rangerlite: the factor of positive-negative momentum
        pnm_momentum: f64 = 1.0 => RANGER_LITE;
        /// rangerlite: the fraction of the way from the slow weights that lookahead keeps
        lookahead_alpha: f64 = 0.5, FRACTION => RANGER_LITE;
        /// rangerlite: steps between two lookahead syncs; 0 for no lookahead
        lookahead_steps: u64 = 5 => RANGER_LITE;
        /// schedulefree: steps in which the rate rises to lr
        warmup_steps: u64 = 10_000 => ForOptimizers(&[OptimizerName::ScheduleFree]);
        /// Steps between two clippings of one-byte tables that have virtual rows; 0 for an epoch's steps
        table_clipping_interval: u64 = 0;
        /// Export the mean of the weights at the end of this epoch and of all later ones
        /// [default: no averaging]
        swa_start_epoch: Option<u64> = None;
    }
}

impl OptimizerSettings {
    /// The optimizer as the kernels take it, without what [`Stage::build_optimizer`](super::Stage::build_optimizer) adds.
    pub fn optimizer(&self) -> Optimizer {
        let method = match self.optimizer_name {
            OptimizerName::RangerLite => Method::RangerLite {
                pnm_momentum: self.pnm_active.then_some(self.pnm_momentum as f32),
                lookahead: Lookahead { alpha: self.lookahead_alpha as f32, steps: self.lookahead_steps },
                stable_weight_decay: self.ranger_stable_weight_decay,
            },
            OptimizerName::AdamW => Method::AdamW(AdamW {
                bias_correction: self.adamw_bias_correction == Some(true),
                beta1: self.adamw_beta1,
                beta2: self.adamw_beta2,
                epsilon: self.adamw_eps as f32,
            }),
            OptimizerName::Ranger21 => Method::Ranger21,
            OptimizerName::ScheduleFree => Method::ScheduleFree { warmup_steps: self.warmup_steps },
        };
        let weight_decays = [
            (ParameterSelector::Tables, self.ft_weight_decay),
            (ParameterSelector::DenseWeights, self.dense_weight_decay),
            (ParameterSelector::FactorizerWeights, self.factorized_weight_decay),
            (ParameterSelector::Biases, self.bias_weight_decay),
        ];
        let groups = weight_decays.map(|(selector, decay)| (selector, ParameterGroup::from_weight_decay(decay as f32)));
        Optimizer {
            method,
            groups: groups.into_iter().collect(),
            table_clipping_interval: self.table_clipping_interval.max(1),
            max_gradient_norm: Some(self.max_gradient_norm as f32).filter(|&norm| norm > 0.0),
        }
    }
}

settings! {
    /// The loss.
    LossSettings, "Loss" {
        /// What gives expected results: winmodel, or sigmoid, which needs no offsets and scalings
        loss_name: LossName = LossName::WinModel;
        /// The net's evaluation at which a win is as likely as not
        in_offset: f64 = 270.0 => WIN_MODEL;
        /// How slowly that likelihood follows the evaluation
        in_scaling: f64 = 340.0, POSITIVE => WIN_MODEL;
        /// The data's score at which a win is as likely as not
        out_offset: f64 = 270.0 => WIN_MODEL;
        /// How slowly that likelihood follows the score
        out_scaling: f64 = 380.0, POSITIVE => WIN_MODEL;
        /// The power of the error
        pow_exp: f64 = 2.5, AT_LEAST_ONE;
        /// How much more an evaluation that is too high costs, as a fraction
        qp_asymmetry: f64 = 0.0, RangeConstraint(|x| x >= -1.0, "-1 or more");
        /// A position weighs 1 + (2^w1 - 1) * ((p - 1/2)^2 * p * (1 - p))^w2, p being its score's
        /// expected result
        w1: f64 = 0.0;
        /// See --w1
        w2: f64 = 0.5, NON_NEGATIVE;
        /// Mate and tablebase scores become base + scale * decay^plies
        tb_remap_base: f64 = 4000.0 => WIN_MODEL;
        /// See --tb-remap-base
        tb_remap_scale: f64 = 4000.0 => WIN_MODEL;
        /// See --tb-remap-base
        tb_remap_decay: f64 = 0.85, FRACTION => WIN_MODEL;
        /// Add this times the mean of the feature transformer's outputs to the training loss
        activation_penalty: f64 = 0.0, NON_NEGATIVE;
        /// Add this times the mean maximum of each block of four of those outputs
        sparsity_penalty: f64 = 0.0, NON_NEGATIVE;
    }
}

impl LossSettings {
    /// The loss as the kernels take it, for a net whose output of 1 is the score `score_scale`.
    pub fn loss(&self, score_scale: f32) -> Loss {
        let model = |offset: f64, scaling: f64| match self.loss_name {
            LossName::WinModel => WinModel { offset: offset as f32, scaling: scaling as f32 },
            LossName::Sigmoid => WinModel { offset: 0.0, scaling: score_scale },
        };
        Loss {
            evaluation: model(self.in_offset, self.in_scaling),
            score: model(self.out_offset, self.out_scaling),
            exponent: self.pow_exp as f32,
            asymmetry: self.qp_asymmetry as f32,
            weight_gain: self.w1 as f32,
            weight_exponent: self.w2 as f32,
            remap: (self.loss_name == LossName::WinModel).then_some(Remap {
                base: self.tb_remap_base as f32,
                scale: self.tb_remap_scale as f32,
                decay: self.tb_remap_decay as f32,
            }),
            penalties: Penalties {
                activation: self.activation_penalty as f32,
                block_sparsity: self.sparsity_penalty as f32,
            },
            variants: Vec::new(),
        }
    }
}

settings! {
    /// The schedule of lambda, the fraction of the score in a position's target.
    LambdaSettings, "Lambda" {
        /// The fraction of the score in the target: 1 trains on scores, 0 on game results
        lambda: f64 = 1.0, FRACTION;
        /// Lambda at the first step [default: --lambda]
        start_lambda: Option<f64> = None, FRACTION;
        /// Lambda at the end of its schedule [default: --lambda]
        end_lambda: Option<f64> = None, FRACTION;
        /// The fraction of the game's result in the target: another way to give 1 - lambda
        wdl: Option<f64> = None, FRACTION;
        /// The same for the first step
        start_wdl: Option<f64> = None, FRACTION;
        /// The same for the end of the schedule
        end_wdl: Option<f64> = None, FRACTION;
        /// The length of lambda's ramp and cycle [default: a ramp over all epochs, and no cycle]
        lambda_schedule_steps: Option<u64> = None;
        /// What the cycle adds to lambda at its peak
        lambda_cycle_delta: f64 = 0.0;
        /// The fraction of the cycle that lies before its peak
        lambda_cycle_warmup_pct: f64 = 0.3, FRACTION;
        /// Let the jitter rise and fall with the cycle
        lambda_cycle_jitter: bool = false;
        /// The standard deviation of noise on each position's lambda
        jitter_lambda_sample: f64 = 0.0, NON_NEGATIVE;
        /// The standard deviation of noise on each batch's lambda
        jitter_lambda_batch: f64 = 0.0, NON_NEGATIVE;
        /// The fraction of a batch's noise that carries over to the next
        jitter_decay_lambda_batch: f64 = 0.0, FRACTION;
    }
}

settings! {
    /// Validation.
    ValidationSettings, "Validation" {
        /// Files and directories to validate on [default: the training data]
        validation_datasets: Vec<PathBuf> = Vec::new();
        /// Hold out this fraction of the training games, and validate on them
        validation_split: f64 = 0.0, BELOW_ONE;
        /// Positions in a validation; 0 for none [default: 1000000 with validation files or a split,
        /// else 0]
        validation_size: Option<u64> = None;
        /// Epochs between validations
        check_val_every_n_epoch: u64 = 1, AT_LEAST_ONE;
    }
}

settings! {
    /// When checkpoints are written.
    SavingSettings, "Saving" {
        /// Epochs between the checkpoints that are kept; 0 for none
        network_save_period: u64 = 20 => MutableOnResume;
        /// Of those that this command writes in a stage, keep only this many, the newest [default: all]
        save_top_k: Option<u64> = None => MutableOnResume;
        /// Write last.safetensors and its net after every epoch; if false, only at each save
        /// period and at the end
        save_last_network: bool = true => MutableOnResume;
    }
}

settings! {
    /// Per-process settings that change no result. They are not saved with a run.
    SessionSettings, "This machine" {
        /// Stop at the next step after this long, with a checkpoint
        max_time: Duration = Duration::from_secs(30 * 86400);
        /// Threads that compute on the CPU [default: one for each core]
        threads: Option<u64> = None, THREADS;
        /// Threads that read data [default: --threads]
        num_workers: Option<u64> = None, THREADS;
    }
}

impl SessionSettings {
    /// The number of computing threads.
    pub fn thread_count(&self) -> NonZeroUsize {
        self.threads
            .and_then(|count| (count as usize).try_into().ok())
            .or_else(|| std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(crate) fn worker_count(&self) -> NonZeroUsize {
        self.num_workers.and_then(|count| (count as usize).try_into().ok()).unwrap_or_else(|| self.thread_count())
    }
}
