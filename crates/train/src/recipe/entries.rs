//! Settings that are lists of tables, such as `[[file-settings]]`.

use std::path::Path;

use toml::{Table, Value as Toml};

use super::group::{Settings, to_key};
use super::value::{SettingKind, Value};

/// One table of such a list.
pub(super) trait ListEntry: Sized {
    /// An entry in TOML, for error messages.
    const EXAMPLE: &str;

    fn from_table(table: Table) -> Result<Self, String>;

    fn to_table(&self) -> Table;
}

/// An array of tables or one table, which a flag gives as inline TOML.
impl<T: ListEntry> Value for Vec<T> {
    const KIND: SettingKind = SettingKind::List;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let parsed = value.as_str().and_then(|text| text.parse::<Toml>().ok());
        let value = parsed.as_ref().unwrap_or(value);
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let read_entry = |item: &Toml| match item.as_table() {
            Some(table) => T::from_table(table.clone()),
            None => Err(format!("expected a list of tables, such as [{}]", T::EXAMPLE)),
        };
        items.iter().map(read_entry).collect()
    }

    fn write(&self) -> Option<Toml> {
        (!self.is_empty()).then(|| Toml::Array(self.iter().map(|entry| entry.to_table().into()).collect()))
    }
}

/// Sets the keys of `table` that `settings` has, and returns the others.
pub(super) fn set_known_keys(settings: &mut dyn Settings, table: Table) -> Result<Table, String> {
    let (entries, mut unknown) = (settings.entries(), Table::new());
    for (written, value) in table {
        let key = to_key(&written).to_ascii_lowercase();
        match entries.iter().any(|entry| entry.key == key) {
            true => settings.set(&key, &value, Path::new("")).map_err(|problem| format!("for {key}, {problem}"))?,
            false => drop(unknown.insert(key, value)),
        }
    }
    Ok(unknown)
}

/// The keys of `settings` that have a value.
pub(super) fn collect_values(settings: &dyn Settings) -> Table {
    settings.entries().into_iter().filter_map(|entry| Some((entry.key, entry.value?))).collect()
}

/// The keys of `settings`, separated by commas.
pub(super) fn format_keys(settings: &dyn Settings) -> String {
    settings.entries().into_iter().map(|entry| entry.key).collect::<Vec<_>>().join(", ")
}
