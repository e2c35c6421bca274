//! The settings that change how a headerless file stores single tensors.

use std::path::Path;

use nnue_format::headerless::{StoredTensor, Transposition};
use nnue_format::{Part, ValueType};
use toml::{Table, Value as Toml};

use super::value::{SettingKind, Value};

const TRANSPOSITIONS: [(&str, Transposition); 5] = [
    ("false", Transposition::None),
    ("true", Transposition::Whole),
    ("per-bucket", Transposition::PerBucket),
    ("fours", Transposition::Fours),
    ("packed-fours", Transposition::PackedFours),
];

/// What a recipe says about single tensors, by their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TensorChanges(pub(super) Vec<(String, TensorChange)>);

/// What is unset stays as in the layout's preset.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TensorChange {
    pub(super) value_type: Option<ValueType>,
    pub(super) scale: Option<f64>,
    pub(super) transposition: Option<Transposition>,
    pub(super) clip: Option<f32>,
}

impl TensorChange {
    pub(super) fn between(old: &StoredTensor, new: &StoredTensor) -> Self {
        Self {
            value_type: Some(new.value_type).filter(|&new| new != old.value_type),
            scale: new.scale,
            transposition: Some(new.transposition).filter(|&new| new != old.transposition),
            clip: new.clip,
        }
    }

    pub(super) fn apply(self, stored: &mut StoredTensor) {
        stored.value_type = self.value_type.unwrap_or(stored.value_type);
        stored.scale = self.scale.or(stored.scale);
        stored.transposition = self.transposition.unwrap_or(stored.transposition);
        stored.clip = self.clip.or(stored.clip);
    }

    fn read(table: &Table) -> Result<Self, String> {
        let mut change = Self::default();
        for (key, value) in table {
            let word = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let has_name = |name: &str| name.eq_ignore_ascii_case(&word);
            match key.to_ascii_lowercase().as_str() {
                "type" => {
                    let matched = ValueType::ALL.into_iter().find(|t| has_name(t.name()));
                    change.value_type = Some(matched.ok_or("a type is i8, i16, i32 or f32")?);
                }
                "scale" => change.scale = Some(f64::read(value, Path::new(""))?),
                "clip" => change.clip = Some(f64::read(value, Path::new(""))? as f32),
                "transpose" => {
                    let matched = TRANSPOSITIONS.iter().find(|(name, _)| has_name(name));
                    let problem = "transpose is true, false, \"per-bucket\", \"fours\" or \"packed-fours\"";
                    change.transposition = Some(matched.ok_or(problem)?.1);
                }
                _ => return Err(format!("expected type, scale, transpose or clip, not `{key}`")),
            }
        }
        Ok(change)
    }

    fn write(&self) -> Table {
        let transposition = TRANSPOSITIONS.iter().find(|(_, t)| Some(*t) == self.transposition);
        let entries: [(_, Option<Toml>); 4] = [
            ("type", self.value_type.map(|t| t.name().into())),
            ("scale", self.scale.map(Into::into)),
            ("transpose", transposition.map(|&(name, _)| name.into())),
            ("clip", self.clip.and_then(to_short_decimal).map(Into::into)),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

impl TensorChanges {
    /// Without quotes, TOML reads `fc0.weight` as one table in another.
    fn collect_changes(&mut self, prefix: &str, table: &Table) -> Result<(), String> {
        for (key, value) in table {
            let name = format!("{prefix}{key}");
            match value.as_table() {
                None => return Err("expected entries like fc0.weight = { type = \"i8\" }".into()),
                Some(inner) if inner.values().any(Toml::is_table) => {
                    self.collect_changes(&format!("{name}."), inner)?;
                }
                Some(inner) => self.0.push((name, TensorChange::read(inner)?)),
            }
        }
        Ok(())
    }
}

impl Value for TensorChanges {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let mut changes = Self::default();
        changes.collect_changes("", &to_table(value).ok_or("expected a table, as under [tensors]")?)?;
        Ok(changes)
    }

    fn write(&self) -> Option<Toml> {
        let entry = |(name, change): &(String, TensorChange)| (name.clone(), change.write().into());
        Some(Toml::Table(self.0.iter().map(entry).collect()))
    }
}

/// The tensor of that name among `parts`. The first table's number may be left out.
pub(super) fn find_tensor(parts: &[Part], name: &str) -> Result<Part, String> {
    let has_name = |part: &&Part| {
        let full = part.to_string();
        (full.eq_ignore_ascii_case(name)) || full.replace("ft.0.", "ft.").eq_ignore_ascii_case(name)
    };
    parts.iter().find(has_name).copied().ok_or_else(|| {
        let names: Vec<_> = parts.iter().map(Part::to_string).collect();
        format!("this net has no tensor {name}, only {}", names.join(", "))
    })
}

/// A table, or a flag's text that holds an inline table.
pub(super) fn to_table(value: &Toml) -> Option<Table> {
    let parsed = value.as_str().and_then(|text| text.parse::<Toml>().ok());
    parsed.as_ref().unwrap_or(value).as_table().cloned()
}

/// Converts through text, or 1.98 would be written as 1.9800000190734863.
pub(super) fn to_short_decimal(value: f32) -> Option<f64> {
    value.to_string().parse().ok()
}
