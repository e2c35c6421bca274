//! Mixing by stated shares: the fractions of the kept entries that the files of a path provide.

use std::collections::BTreeMap;

use super::{Dataset, InputFile};
use crate::Error;

/// Shares such as three times 0.334 are accepted.
const MAX_SHARE_SUM: f64 = 1.01;

impl Dataset {
    /// Whether the path of any file states a `share`.
    pub fn has_shares(&self) -> bool {
        self.sources().iter().any(|source| source.share.is_some())
    }

    /// Fails if the shares exceed 1, or leave nothing for the files without one.
    pub(super) fn validate_shares(&self) -> Result<(), Error> {
        let actual = self.sum_shares();
        let expected = match self.sources().iter().all(|source| source.share.is_some()) {
            true if actual > MAX_SHARE_SUM => "at most 1",
            false if actual >= 1.0 => "less than 1, so that the files without a share get the rest",
            _ => return Ok(()),
        };
        Err(Error::Option { option: "the sum of the shares".to_owned(), actual, expected })
    }

    fn sum_shares(&self) -> f64 {
        let shares = self.sources().iter().filter_map(|source| source.share);
        shares.map(|share| (share.path_index, share.fraction)).collect::<BTreeMap<_, _>>().values().sum()
    }

    /// For each file, the factor on its weight that gives every path its share, if `amounts` are the kept entries
    /// of the files at their present weights. The factor is 1 for files that keep nothing.
    pub(crate) fn compute_share_factors(&self, amounts: &[f64]) -> Vec<f64> {
        let get_group = |source: &InputFile| source.share.map(|share| share.path_index);
        let mut group_amounts = BTreeMap::new();
        for (source, amount) in self.sources().iter().zip(amounts) {
            *group_amounts.entry(get_group(source)).or_insert(0.0) += amount;
        }
        let (total, rest) = (amounts.iter().sum::<f64>(), 1.0 - self.sum_shares());
        let compute_factor = |source: &InputFile| match group_amounts[&get_group(source)] {
            0.0 => 1.0,
            amount => source.share.map_or(rest, |share| share.fraction) * total / amount,
        };
        self.sources().iter().map(compute_factor).collect()
    }

    /// The same files with `weights`, and without shares.
    pub(crate) fn with_weights(&self, weights: impl IntoIterator<Item = f64>) -> Self {
        let mut weights = weights.into_iter();
        self.map_sources(|source| {
            let mut source = InputFile { share: None, ..source.clone() };
            source.description.weight = weights.next().unwrap_or(source.weight);
            source
        })
    }
}
