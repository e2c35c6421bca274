//! The tensors that a pickle describes, by the keys of the model's state dictionary.

use std::collections::{HashMap, HashSet};

use crate::ImportErrorKind;
use crate::pickle::{Id, Pickle};

/// Far more than any model of nnue-pytorch has.
const MAX_MODULES: usize = 256;
pub(crate) const MAX_ENTRIES: usize = 1024;
const MAX_DIMENSIONS: usize = 8;

/// A view of one of the archive's storages. The offset and strides count values.
pub(crate) struct TensorView<'a> {
    pub(crate) name: String,
    pub(crate) storage: &'a str,
    /// Such as `FloatStorage`.
    pub(crate) kind: &'a str,
    pub(crate) offset: usize,
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<usize>,
}

impl TensorView<'_> {
    /// The rows and columns. A vector is one row.
    pub(crate) fn size(&self) -> Result<[usize; 2], ImportErrorKind> {
        match self.shape[..] {
            [columns] => Ok([1, columns]),
            [rows, columns] => Ok([rows, columns]),
            _ => Err(self.new_shape_error("one or two dimensions")),
        }
    }

    pub(crate) fn new_shape_error(&self, expected: impl ToString) -> ImportErrorKind {
        ImportErrorKind::Tensor { name: self.name.clone(), shape: self.shape.clone(), expected: expected.to_string() }
    }
}

#[derive(Default)]
pub(crate) struct Tensors<'a> {
    views: HashMap<String, TensorView<'a>>,
    /// The stack keys that a whole module records.
    pub(crate) stack_keys: Option<&'a str>,
}

impl<'a> Tensors<'a> {
    /// Takes a checkpoint, a bare state dictionary or a whole module.
    pub(crate) fn find(pickle: &Pickle<'a>, root: Id) -> Self {
        let mut tensors = Self::default();
        tensors.add_all(pickle, "", pickle.get(root, "state_dict").unwrap_or(root));
        let (mut modules, mut seen) = (vec![(String::new(), root)], HashSet::new());
        while let Some((prefix, module)) = modules.pop() {
            for dictionary in ["_parameters", "_buffers"].into_iter().filter_map(|key| pickle.get(module, key)) {
                tensors.add_all(pickle, &prefix, dictionary);
            }
            tensors.stack_keys = tensors.stack_keys.or_else(|| pickle.get_text(pickle.get(module, "ls_keys")?));
            let children = pickle.get(module, "_modules").into_iter();
            for (name, child) in children.flat_map(|id| pickle.entries(id)) {
                if seen.len() < MAX_MODULES && seen.insert(child) {
                    modules.push((format!("{prefix}{name}."), child));
                }
            }
        }
        tensors
    }

    pub(crate) fn get(&self, name: &str) -> Result<&TensorView<'a>, ImportErrorKind> {
        self.views.get(name).ok_or_else(|| ImportErrorKind::Missing(name.to_owned()))
    }

    /// The tensor of the first of `names` that exists. The error names the first.
    pub(crate) fn get_any(&self, names: &[String]) -> Result<&TensorView<'a>, ImportErrorKind> {
        names.iter().find_map(|name| self.views.get(name)).ok_or_else(|| ImportErrorKind::Missing(names[0].clone()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.views.keys().map(String::as_str)
    }

    pub(crate) fn insert(&mut self, name: String, view: TensorView<'a>) {
        self.views.insert(name, view);
    }

    fn add_all(&mut self, pickle: &Pickle<'a>, prefix: &str, dictionary: Id) {
        let remaining_capacity = MAX_ENTRIES - self.views.len();
        for (key, value) in pickle.entries(dictionary).take(remaining_capacity) {
            // A compiled module is wrapped in another.
            let key = format!("{prefix}{key}").replace("_orig_mod.", "");
            let name = key.strip_prefix("model.").unwrap_or(&key);
            if let Some(view) = parse_view(pickle, name, value) {
                self.views.insert(name.to_owned(), view);
            }
        }
    }
}

pub(crate) fn parse_view<'a>(pickle: &Pickle<'a>, name: &str, value: Id) -> Option<TensorView<'a>> {
    let wrapper = pickle
        .get_call_arguments(value, "_rebuild_parameter")
        .or_else(|| pickle.get_call_arguments(value, "_rebuild_parameter_with_state"));
    let tensor = wrapper.and_then(<[Id]>::first).unwrap_or(&value);
    let arguments = pickle.get_call_arguments(*tensor, "_rebuild_tensor_v2")?;
    let &[storage, offset, shape, strides] = arguments.first_chunk()?;
    let &[_, kind, key] = pickle.items(storage).first_chunk()?;
    let counts = |id| -> Option<Vec<usize>> {
        let items = pickle.items(id).iter().take(MAX_DIMENSIONS);
        items.map(|&item| pickle.get_usize(item)).collect()
    };
    Some(TensorView {
        name: name.to_owned(),
        storage: pickle.get_text(key)?,
        kind: pickle.get_global(kind)?,
        offset: pickle.get_usize(offset)?,
        shape: counts(shape)?,
        strides: counts(strides)?,
    })
}
