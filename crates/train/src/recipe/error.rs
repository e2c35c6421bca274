//! Recipe errors.

/// Why a recipe was rejected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecipeError {
    /// The text is not TOML.
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    /// No setting has this name.
    #[error("unknown key `{key}`; {suggestion}")]
    UnknownKey {
        /// The key as written.
        key: String,
        /// A suggested correction.
        suggestion: String,
    },
    /// A setting has two spellings in one table.
    #[error("`{0}` is given twice, in different spellings")]
    DuplicateKey(String),
    /// A value has the wrong type or is out of range.
    #[error("{key} is {actual}: {problem}")]
    Value {
        /// The setting.
        key: String,
        /// Its value.
        actual: String,
        /// What was expected.
        problem: String,
    },
    /// Settings conflict.
    #[error("{0}")]
    Conflict(&'static str),
    /// The settings would change what a checkpoint's optimizer state means.
    #[error(
        "the checkpoint has {saved}, not {requested}; to keep only its weights, use \
         --resume-from-model, or `start-from = \"weights\"` in a stage"
    )]
    IncompatibleCheckpoint {
        /// What the checkpoint has.
        saved: String,
        /// What the recipe asks for.
        requested: String,
    },
    /// A run was to be resumed unchanged, but the settings differ.
    #[error(
        "this is not the run's own recipe ({0}); leave those settings out, or change the run \
         with --resume-from-checkpoint"
    )]
    RecipeChanged(String),
    /// A stage continues a checkpoint that has already reached its `max-epochs`.
    #[error(
        "max-epochs is {max_epochs}, so this stage would train nothing: with `start-from = \
         \"checkpoint\"` it also counts the {finished_epochs} earlier epochs. Raise it in the \
         recipe; --max-epochs sets it in every stage"
    )]
    EmptyStage {
        /// The stage's `max-epochs`.
        max_epochs: u64,
        /// That of the stage before.
        finished_epochs: u64,
    },
    /// A filter is out of range.
    #[error(transparent)]
    Filters(#[from] nnue_data::Error),
    /// The settings describe no model, or none that fits the starting weights.
    #[error(transparent)]
    Model(#[from] nnue_model::Error),
    /// The error is in one stage of several.
    #[error("stage {stage}: {error}")]
    InStage {
        /// The stage, from 0.
        stage: usize,
        /// The error.
        error: Box<Self>,
    },
}

impl RecipeError {
    /// Whether the starting weights cannot grow into the model with the same evaluations.
    pub fn is_inexact_growth(&self) -> bool {
        match self {
            Self::InStage { error, .. } => error.is_inexact_growth(),
            _ => matches!(self, Self::Model(nnue_model::Error::Growth { .. })),
        }
    }

    /// Names the stage, if there are several.
    pub(crate) fn in_stage(self, stage: usize, stages: usize) -> Self {
        if stages == 1 {
            return self;
        }
        let error = Box::new(self);
        Self::InStage { stage, error }
    }
}
