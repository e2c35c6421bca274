//! The AdamW state in a checkpoint's pickle.

use std::collections::HashMap;

use crate::ImportErrorKind;
use crate::layout::Layout;
use crate::parameter_order::{MAX_GROUPS, identify_parameters};
use crate::pickle::{Id, Pickle};
use crate::tensors::{MAX_ENTRIES, TensorView, Tensors, parse_view};

const MOMENT_KEYS: [&str; 2] = ["exp_avg", "exp_avg_sq"];

pub(crate) struct PickledState<'a> {
    pub(crate) step_count: u64,
    pub(crate) epoch_count: u64,
    /// The first and the second moments, by the keys of their weights.
    pub(crate) moments: [Tensors<'a>; 2],
}

impl<'a> PickledState<'a> {
    pub(crate) fn find(
        pickle: &Pickle<'a>,
        root: Id,
        layout: &Layout,
        weights: &Tensors<'_>,
    ) -> Result<Self, ImportErrorKind> {
        let get_count = |key| pickle.get_usize(pickle.get(root, key)?).map(|count| count as u64);
        // Without `next_epoch`, `epoch` is the index of the epoch that ended.
        let epoch_count = get_count("next_epoch").or_else(|| get_count("epoch")?.checked_add(1));
        let (Some(groups), Some(step_count), Some(epoch_count)) =
            (find_groups(pickle, root), get_count("global_step"), epoch_count)
        else {
            return Err(ImportErrorKind::NoOptimizerState);
        };
        let shapes: Vec<Vec<_>> =
            groups.iter().map(|group| group.iter().map(|[view, _]| &view.shape[..]).collect()).collect();
        let keys = identify_parameters(layout, weights, &shapes).ok_or(ImportErrorKind::ParameterOrder)?;
        let mut moments = [Tensors::default(), Tensors::default()];
        for (key, views) in keys.into_iter().flatten().zip(groups.into_iter().flatten()) {
            moments.iter_mut().zip(views).for_each(|(tensors, view)| tensors.insert(key.clone(), view));
        }
        Ok(Self { step_count, epoch_count, moments })
    }
}

/// Both moments of each parameter of each of the optimizer's groups.
fn find_groups<'a>(pickle: &Pickle<'a>, root: Id) -> Option<Vec<Vec<[TensorView<'a>; 2]>>> {
    let optimizer = pickle.get(pickle.get(root, "state_dict")?, "optimizer_state_dict")?;
    let entries = pickle.items(pickle.get(optimizer, "state")?).as_chunks().0.iter();
    let states: HashMap<_, _> = entries.map(|&[number, state]| (pickle.get_usize(number), state)).collect();
    let parse_moments = |&number: &Id| {
        let number = pickle.get_usize(number)?;
        let state = *states.get(&Some(number))?;
        let [first, second] =
            MOMENT_KEYS.map(|key| parse_view(pickle, &format!("state.{number}.{key}"), pickle.get(state, key)?));
        Some([first?, second?])
    };
    let parse_group = |&group: &Id| {
        // RAdam and schedule-free AdamW lack this setting, though they have moments of these names.
        pickle.get(group, "amsgrad")?;
        pickle.items(pickle.get(group, "params")?).iter().take(MAX_ENTRIES).map(parse_moments).collect()
    };
    pickle.items(pickle.get(optimizer, "param_groups")?).iter().take(MAX_GROUPS).map(parse_group).collect()
}
