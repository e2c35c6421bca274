//! Weights that groups of layer stacks share in training.

use std::ops::Range;

use nnue_format::spec::LayerStackSelector;
use nnue_sparse_kernels::Factors;

use crate::Error;

/// A list of stack factors, each a list of indices into the net's stack keys.
///
/// The stacks that agree in a factor's keys form a group. Every dense layer has a weight and a bias for each group,
/// which are added to those of its stacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackFactors(pub Vec<Vec<usize>>);

impl StackFactors {
    /// Reads factors joined with `:`, each of which is names of `selector`'s keys joined with `+`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::StackFactors`] if a name is not one of `selector`'s keys.
    pub fn parse(text: &str, selector: &LayerStackSelector) -> Result<Self, Error> {
        let names: Vec<_> = selector.keys().iter().map(|key| key.name()).collect();
        let find_key = |name: &str| {
            names.iter().position(|key| key.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
                Error::StackFactors(format!("{:?} is not among the stack keys {}", name.trim(), names.join(":")))
            })
        };
        let factors = text.split(':').filter(|factor| !factor.trim().is_empty());
        factors.map(|factor| factor.split('+').map(find_key).collect()).collect::<Result<_, _>>().map(Self)
    }

    /// The text that [`parse`](Self::parse) reads. The factors must be valid for `selector`.
    pub fn format(&self, selector: &LayerStackSelector) -> String {
        let format_factor =
            |keys: &Vec<usize>| keys.iter().map(|&key| selector.keys()[key].name()).collect::<Vec<_>>().join("+");
        self.0.iter().map(format_factor).collect::<Vec<_>>().join(":")
    }

    /// Each factor's groups within the group tensors. A factor has as many as its highest group in use requires.
    pub fn list_group_ranges(&self, selector: &LayerStackSelector) -> Vec<Range<usize>> {
        let mut end = 0;
        let append = |keys: &Vec<usize>| {
            let start = end;
            end += selector.compute_groups(keys).into_iter().max().map_or(0, |group| group + 1);
            start..end
        };
        self.0.iter().map(append).collect()
    }

    pub(crate) fn validate(&self, selector: &LayerStackSelector) -> Result<(), Error> {
        fn has_duplicates<T: PartialEq>(items: &[T]) -> bool {
            (1..items.len()).any(|index| items[..index].contains(&items[index]))
        }
        let key_count = selector.keys().len();
        let rule = if self.0.iter().any(|keys| keys.is_empty() || keys.iter().any(|&key| key >= key_count)) {
            format!("each factor must name some of the net's {key_count} stack keys")
        } else if has_duplicates(&self.0) || self.0.iter().any(|keys| has_duplicates(keys)) {
            format!("{} repeats a factor, or a key within one", self.format(selector))
        } else {
            return Ok(());
        };
        Err(Error::StackFactors(rule))
    }

    /// The groups of each stored stack.
    pub(crate) fn to_lists(&self, selector: &LayerStackSelector) -> Factors {
        let ranges = self.list_group_ranges(selector);
        let Some(last) = ranges.last() else {
            return Factors::default();
        };
        let groups: Vec<_> = self.0.iter().map(|keys| selector.compute_groups(keys)).collect();
        let list_groups = |stack: usize| -> Vec<u32> {
            groups.iter().zip(&ranges).map(|(groups, range)| (range.start + groups[stack]) as u32).collect()
        };
        Factors::new(last.end, (0..selector.stack_count()).map(list_groups))
    }
}
