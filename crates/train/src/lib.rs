//! NNUE training: recipes, schedules, the loop and checkpoints.
//!
//! A [`Recipe`] says what to train. A [`Plan`] checks it against its files, and runs it on any
//! backend in a [`RunFolder`]. The [`Checkpoint`]s that it leaves there resume to the same bytes.
//! A [`ValidationSet`] compares the losses of finished nets.
//!
//! ```
//! use nnue_data::Dataset;
//! use nnue_sparse_kernels::Reference;
//! use nnue_train::{Plan, Recipe, RunFolder, WeightsFile};
//! # let mut bytes = Vec::new();
//! # let mut writer = nnue_data::binpack::Writer::new(&mut bytes);
//! # let (position, mv) = (nnue_features::Position::START, nnue_features::Move::NONE);
//! # writer.write(&nnue_data::Entry { position, mv, score: 30, ply: 0, result: nnue_data::Outcome::Draw })?;
//! # writer.finish()?;
//! # let temporary = tempfile::tempdir()?;
//! # let out = temporary.path();
//!
//! let text = "l1 = 8\nmax-epochs = 1\nepoch-size = 64\nbatch-size = 16\nno-filters = true";
//! let recipe = Recipe::default().with_toml(text, ".".as_ref())?;
//! let plan = Plan::new(recipe, None, Some(Dataset::from_bytes("games", bytes)?))?;
//! let directory = RunFolder::at(out, None)?;
//! plan.run(&directory, &mut |topology, _batch_size| Ok(Box::new(Reference::new(topology)?)), &mut |_event| {})?;
//!
//! let net = WeightsFile::open(&directory.last_checkpoint(), None)?.into_export(None)?.network;
//! assert_eq!(net.architecture().l1(), 8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod average;
mod batch_builder;
mod benchmark;
mod checkpoint;
mod checkpoint_writer;
mod comparison;
mod data_position;
mod digest;
mod directory;
mod distributed;
mod dry_run;
mod error;
mod event;
mod growth;
mod labeler;
mod memory_estimate;
mod metrics_logger;
mod metrics_reader;
mod plan;
mod provenance;
mod recipe;
mod resume;
mod run_files;
mod run_summary;
mod schedule;
mod stack_table;
mod stage_plan;
mod teacher;
mod tensorboard;
mod torch_checkpoint;
mod trainer;
mod validation;
mod weights_file;

pub use atomic::write_atomically;
pub use benchmark::TrainingSpeed;
pub use checkpoint::{Checkpoint, CheckpointError, State, save_weights, save_weights_with_provenance};
pub use comparison::{
    Comparison, LossDifference, LossEstimate, NetLosses, ScaleDrift, ValidationRecipe, ValidationSet, WorstPosition,
};
pub use digest::{compute_file_digest, format_hex, hash_stream};
pub use directory::RunFolder;
pub use dry_run::{SourcePreview, StagePreview};
pub use error::Error;
pub use event::{Event, Metrics, PositionTotals, SourceReport, StopReason, TrainingResult, ValidationData};
pub use memory_estimate::MemoryEstimate;
pub use metrics_reader::{MetricsFormatError, MetricsHistory};
pub use plan::Plan;
pub use provenance::{ParentNet, Provenance};
pub use recipe::{
    AnchorScope, ConfigOverrides, DataSettings, DecayShape, EngineSettings, FileLossSettings, FileRule,
    HiddenActivation, IntegerHeadSettings, LambdaSettings, LearningRateSchedule, LearningRateSettings, LossName,
    LossSettings, ModelSettings, OptimizerName, OptimizerSettings, ParameterRule, ParameterSettings, PerFileSettings,
    QuantizationSettings, Recipe, RecipeError, SavingSettings, ScaleSettings, SessionSettings, Setting, SettingGroup,
    SettingKind, StackSettings, Stage, StartFrom, StartSettings, TargetMode, TeacherSettings, TensorChanges,
    ValidationSettings, parse_integer, path_to_toml,
};
pub use run_summary::{DifferingSetting, RunStatus, RunSummary, find_run_directories};
pub use trainer::BackendFactory;
pub use weights_file::{
    WeightsFile, format_layout_description, get_layout_description_path, is_torch_file, save_layout_description,
    save_net,
};
