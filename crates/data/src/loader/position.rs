//! The saved position of a loader.

use serde::{Deserialize, Serialize};

use super::plan::RoundStart;
use crate::{Dataset, Error};

/// A position in a loader's stream, to be saved with a checkpoint. It takes a few hundred bytes and
/// some 200 for each file, all of them integers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataPosition {
    pub(super) round: RoundStart,
    /// Entries of that round's shuffle buffer that have been used.
    pub(super) used: usize,
}

impl DataPosition {
    /// The round in which a loader starts, and the number of its entries that are already used.
    pub(super) fn resolve_start(
        start_at: Option<&Self>,
        dataset: &Dataset,
        seed: u64,
    ) -> Result<(RoundStart, usize), Error> {
        Ok(match start_at {
            Some(position) => (position.round.validate_against(dataset)?, position.used),
            None => (RoundStart::first(dataset, Some(seed))?, 0),
        })
    }

    /// The start of a stream that reads each file from its start to its end, not in a seeded order.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if a file of `dataset` cannot be read.
    pub fn start_in_file_order(dataset: &Dataset) -> Result<Self, Error> {
        Ok(Self { round: RoundStart::first(dataset, None)?, used: 0 })
    }

    /// How the files of `dataset` differ from those of this position, if they do.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if a file of `dataset` cannot be read.
    pub fn describe_file_change(&self, dataset: &Dataset) -> Result<Option<String>, Error> {
        self.round.describe_file_change(dataset)
    }

    /// A position for other files or other filters. Each file that has been read continues from
    /// the start of the current round, and any other starts in the order of `seed`.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if a file of `dataset` cannot be read.
    pub fn transfer_to(&self, dataset: &Dataset, seed: u64) -> Result<Self, Error> {
        Ok(Self { round: self.round.transfer_to(dataset, Some(seed))?, used: 0 })
    }
}
