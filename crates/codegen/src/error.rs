//! Why code cannot be generated for a net.

use nnue_features::MissingFeatureSetError;

/// The net is of a kind that the generator does not cover.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The net is in Stockfish's format.
    #[error(
        "code is generated for headerless nets, but this one is in Stockfish's format; a recipe with `inputs` trains one"
    )]
    HasHeader,
    /// The net has a custom feature set.
    #[error(transparent)]
    CustomFeatureSet(#[from] MissingFeatureSetError),
    /// The net uses a mechanism that the templates do not implement.
    #[error("the generated code does not implement {0}")]
    Unsupported(String),
}
