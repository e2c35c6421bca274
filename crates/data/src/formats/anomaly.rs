//! What decoders skip.

use crate::FormatError;

/// A part of a file that was skipped, or whose scores were.
pub(crate) struct Anomaly {
    /// In the decompressed file.
    pub(crate) offset: u64,
    pub(crate) skipped_bytes: u64,
    pub(crate) cause: Cause,
}

impl Anomaly {
    pub(crate) fn into_damage(self) -> Option<(u64, FormatError)> {
        match self.cause {
            Cause::FormatError(damage) => Some((self.offset, damage)),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    FormatError(#[from] FormatError),
    #[error("{0:?} is neither standard chess nor Chess960")]
    Variant(String),
    #[error("the first is {0:?}")]
    UnreadableScore(String),
    #[error("the first such game")]
    UnknownPointOfView,
}

/// A [`Cause`] without its details.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AnomalyKind {
    FormatError,
    Variant,
    UnreadableScore,
    UnknownPointOfView,
}

impl Cause {
    pub(crate) fn kind(&self) -> AnomalyKind {
        match self {
            Self::FormatError(_) => AnomalyKind::FormatError,
            Self::Variant(_) => AnomalyKind::Variant,
            Self::UnreadableScore(_) => AnomalyKind::UnreadableScore,
            Self::UnknownPointOfView => AnomalyKind::UnknownPointOfView,
        }
    }
}
