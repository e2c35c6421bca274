//! Maps from the indices of a larger model to those of a smaller one.

/// For each index of the target, the source's index that it copies; `None` for a new one.
pub(super) type IndexMap = Vec<Option<usize>>;

/// `source_len` indices that stay as they are, and then new ones up to `target_len`.
pub(super) fn append_indices(source_len: usize, target_len: usize) -> IndexMap {
    (0..target_len).map(|index| (index < source_len).then_some(index)).collect()
}

/// Repeats `map` once for each of `groups`, which names a run of `source_len` indices in the source.
pub(super) fn repeat_map(
    map: &[Option<usize>],
    source_len: usize,
    groups: impl IntoIterator<Item = Option<usize>>,
) -> IndexMap {
    let offset = |group: Option<usize>| map.iter().map(move |&index| Some(group? * source_len + index?));
    groups.into_iter().flat_map(offset).collect()
}

/// The value that `pairs` give each index below `len`, if any.
///
/// Returns the first index that they give two different values as the error.
pub(super) fn collect_unique<T: Copy + PartialEq>(
    len: usize,
    pairs: impl IntoIterator<Item = (usize, T)>,
) -> Result<Vec<Option<T>>, usize> {
    let mut values = vec![None; len];
    for (index, value) in pairs {
        if *values[index].get_or_insert(value) != value {
            return Err(index);
        }
    }
    Ok(values)
}
