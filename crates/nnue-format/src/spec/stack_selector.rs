//! The choice of a layer stack from stack keys.

use std::cmp::Reverse;
use std::fmt;

use super::{PieceCountBuckets, StackKey};

/// Maps the values of some [`StackKey`]s to one of a net's stored layer stacks.
///
/// The keys form a mixed-radix *raw index*, the last key varying fastest. The *stack table* names, for each raw
/// index, the raw index whose stack it uses. A stack that names itself is stored, in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "(Vec<StackKey>, Vec<u16>)", into = "(Vec<StackKey>, Vec<u16>)"))]
pub struct LayerStackSelector {
    keys: Vec<StackKey>,
    /// The stored stack of each raw index.
    stack_by_raw_index: Vec<u8>,
    /// The raw index of each stored stack.
    raw_index_by_stack: Vec<u16>,
}

/// Stack keys or a stack table are invalid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackSelectorError(String);

impl fmt::Display for StackSelectorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for StackSelectorError {}

fn check_rule(condition: bool, message: impl FnOnce() -> String) -> Result<(), StackSelectorError> {
    condition.then_some(()).ok_or_else(|| StackSelectorError(message()))
}

impl LayerStackSelector {
    /// The maximum number of raw indices, and so of stacks.
    pub const MAX_STACKS: usize = 256;

    /// One stack for each combination of `keys`.
    ///
    /// # Errors
    ///
    /// Returns an error if a key is invalid or repeated, or the keys have more than [`Self::MAX_STACKS`] combinations.
    pub fn new(keys: Vec<StackKey>) -> Result<Self, StackSelectorError> {
        for (index, key) in keys.iter().enumerate() {
            let is_repeated = keys[..index].iter().any(|earlier| earlier.name() == key.name());
            check_rule(!is_repeated, || format!("the stack key {key} is named twice"))?;
            let is_invalid = matches!(key, StackKey::PieceCount(buckets) if !buckets.is_valid());
            check_rule(!is_invalid, || "the piece count's table needs 33 entries below its bucket count".to_owned())?;
        }
        let raw_count = keys.iter().map(StackKey::state_count).fold(1, usize::saturating_mul);
        check_rule(raw_count <= Self::MAX_STACKS, || {
            format!("the stack keys have {raw_count} combinations, but the maximum is {}", Self::MAX_STACKS)
        })?;
        Ok(Self::with_identity_table(keys, raw_count))
    }

    /// One stack for each of at most [`Self::MAX_STACKS`] piece-count buckets.
    pub fn from_piece_count(buckets: PieceCountBuckets) -> Self {
        let raw_count = buckets.count().min(Self::MAX_STACKS);
        Self::with_identity_table(vec![StackKey::PieceCount(buckets)], raw_count)
    }

    fn with_identity_table(keys: Vec<StackKey>, raw_count: usize) -> Self {
        Self {
            keys,
            stack_by_raw_index: (0..raw_count).map(|raw| raw as u8).collect(),
            raw_index_by_stack: (0..raw_count as u16).collect(),
        }
    }

    /// Replaces the stack table.
    ///
    /// # Errors
    ///
    /// Returns an error unless `table` has one entry for each raw index, and each entry names a stored stack.
    pub fn with_table(self, table: &[u16]) -> Result<Self, StackSelectorError> {
        let raw_count = self.raw_count();
        check_rule(table.len() == raw_count, || {
            format!("the stack table has {} entries, but the stack keys have {raw_count} combinations", table.len())
        })?;
        let stored: Vec<u16> = (0..).zip(table).filter(|&(raw, &target)| raw == target).map(|(raw, _)| raw).collect();
        let find_stack = |(raw, target): (usize, &u16)| match stored.binary_search(target) {
            Ok(stack) => Ok(stack as u8),
            Err(_) => Err(StackSelectorError(format!(
                "the stack table maps {raw} to {target}, which is not a stack below {raw_count} that maps to itself"
            ))),
        };
        let stack_by_raw_index = table.iter().enumerate().map(find_stack).collect::<Result<_, _>>()?;
        Ok(Self { keys: self.keys, stack_by_raw_index, raw_index_by_stack: stored })
    }

    /// Stores the raw indices that occur at least `min_count` times in `counts`, and maps each other one to the
    /// nearest of those: by queens, then piece count, then the other keys, then the higher count.
    ///
    /// # Errors
    ///
    /// Returns an error if `counts` does not have one entry for each raw index, or none reaches `min_count`.
    pub fn with_table_from_counts(self, counts: &[u64], min_count: u64) -> Result<Self, StackSelectorError> {
        check_rule(counts.len() == self.raw_count(), || {
            format!("there are {} stack counts, but {} were expected", counts.len(), self.raw_count())
        })?;
        let stored = (0..counts.len()).filter(|&raw| counts[raw] >= min_count);
        let find_nearest = |raw: usize| {
            let nearest =
                stored.clone().min_by_key(|&other| (self.compute_distance(raw, other), Reverse(counts[other]), other));
            nearest.map(|other| other as u16)
        };
        let table: Option<Vec<u16>> = (0..counts.len()).map(find_nearest).collect();
        let table = table.ok_or_else(|| {
            let max_count = counts.iter().max().unwrap_or(&0);
            StackSelectorError(format!("no stack has {min_count} positions; the most frequent has {max_count}"))
        })?;
        self.with_table(&table)
    }

    fn compute_distance(&self, raw: usize, other: usize) -> [usize; 3] {
        let mut distance = [0; 3];
        for (index, key) in self.keys.iter().enumerate() {
            let difference = self.get_key_value(raw, index).abs_diff(self.get_key_value(other, index));
            match key {
                StackKey::PieceCount(_) => distance[0] += difference,
                StackKey::Queens | StackKey::AnyQueen => distance[0] += 100 * difference.min(1),
                _ => (distance[1], distance[2]) = (distance[1] + difference.min(1), distance[2] + difference),
            }
        }
        distance
    }

    /// The keys, most significant first.
    pub fn keys(&self) -> &[StackKey] {
        &self.keys
    }

    /// The number of raw indices.
    pub fn raw_count(&self) -> usize {
        self.stack_by_raw_index.len()
    }

    /// The number of stored stacks.
    pub fn stack_count(&self) -> usize {
        self.raw_index_by_stack.len()
    }

    /// The stack table.
    pub fn to_table(&self) -> Vec<u16> {
        self.stack_by_raw_index.iter().map(|&stack| self.raw_index_by_stack[usize::from(stack)]).collect()
    }

    /// The raw index, from each key's value.
    #[inline]
    pub fn compute_raw_index(&self, mut get_value: impl FnMut(&StackKey) -> usize) -> usize {
        self.keys.iter().fold(0, |raw, key| raw * key.state_count() + get_value(key))
    }

    /// The stored stack that evaluates positions with the raw index `raw`.
    #[inline]
    pub fn get_stack(&self, raw: usize) -> usize {
        self.stack_by_raw_index[raw].into()
    }

    /// The raw index of a stored stack.
    pub fn get_raw_index(&self, stack: usize) -> usize {
        self.raw_index_by_stack[stack].into()
    }

    /// The value of the key at `key_index` within the raw index `raw`.
    pub fn get_key_value(&self, raw: usize, key_index: usize) -> usize {
        let stride: usize = self.keys[key_index + 1..].iter().map(StackKey::state_count).product();
        raw / stride % self.keys[key_index].state_count()
    }

    /// Each stored stack's group under a stack factor: the mixed-radix number of the keys at `key_indices`.
    pub fn compute_groups(&self, key_indices: &[usize]) -> Vec<usize> {
        let compute_group = |&raw: &u16| {
            let append =
                |group, &key: &usize| group * self.keys[key].state_count() + self.get_key_value(raw.into(), key);
            key_indices.iter().fold(0, append)
        };
        self.raw_index_by_stack.iter().map(compute_group).collect()
    }
}

impl TryFrom<(Vec<StackKey>, Vec<u16>)> for LayerStackSelector {
    type Error = StackSelectorError;

    fn try_from((keys, table): (Vec<StackKey>, Vec<u16>)) -> Result<Self, Self::Error> {
        Self::new(keys)?.with_table(&table)
    }
}

impl From<LayerStackSelector> for (Vec<StackKey>, Vec<u16>) {
    fn from(selector: LayerStackSelector) -> Self {
        let table = selector.to_table();
        (selector.keys, table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_selector() -> LayerStackSelector {
        let piece_count = StackKey::PieceCount(PieceCountBuckets::proportional(8));
        LayerStackSelector::new(vec![piece_count, StackKey::Queens, StackKey::PawnHalves, StackKey::ManyOfficers])
            .unwrap()
    }

    #[test]
    fn rare_stacks_map_to_the_nearest_stored_one() {
        let mut counts = [0; 192];
        // By piece count, queens, pawn halves and officers: (7, 3, 0, 1), (2, 0, 1, 0), (2, 0, 0, 1), (4, 0, 0, 0).
        (counts[187], counts[50], counts[49], counts[96], counts[48]) = (50, 60, 70, 80, 49);
        let selector = build_selector().with_table_from_counts(&counts, 50).unwrap();
        let table = selector.to_table();
        assert_eq!((selector.stack_count(), selector.get_stack(187), selector.get_raw_index(2)), (4, 3, 96));
        assert_eq!([table[18], table[48], table[52], table[72], table[168]], [187, 49, 50, 96, 96]);
        assert_eq!(selector.compute_groups(&[0, 1]), [8, 8, 16, 31]);
        assert_eq!(build_selector().with_table(&table), Ok(selector));
        assert!(build_selector().with_table_from_counts(&counts, 81).is_err());
    }

    #[test]
    fn rejects_chains_repeated_keys_and_too_many_stacks() {
        let selector = LayerStackSelector::new(vec![StackKey::PawnHalves]).unwrap();
        for table in [&[1, 2, 2][..], &[0, 1, 3], &[0, 1]] {
            assert!(selector.clone().with_table(table).is_err());
        }
        assert!(LayerStackSelector::new(vec![StackKey::Queens, StackKey::Queens]).is_err());
        assert!(LayerStackSelector::new(StackKey::list_all(PieceCountBuckets::proportional(8)).to_vec()).is_err());
    }
}
