//! Settings are declared once. The recipe's fields, its TOML keys and the command's flags all
//! come from that declaration.

use std::path::Path;

use toml::Value as Toml;

use super::value::{LearningRateSchedule, LossName, OptimizerName, SettingKind, to_integer};

/// One key of a recipe, which is also a flag.
#[derive(Clone, Debug)]
pub struct Setting {
    /// Its name, with dashes.
    pub key: String,
    /// What it does.
    pub help: &'static str,
    /// What it takes.
    pub kind: SettingKind,
    /// Its default, if it has a fixed one.
    pub default: Option<Toml>,
}

/// Settings that belong together.
#[derive(Clone, Debug)]
pub struct SettingGroup {
    /// The heading.
    pub title: &'static str,
    /// The settings.
    pub settings: Vec<Setting>,
}

/// A rule that applies to a key. A key without any is always used, and must not change on an exact resume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyClass {
    /// It only sets where a run ends or which files it keeps, so an exact resume may change it.
    MutableOnResume,
    /// A recipe of checkpoint format 1 lacks it, so no value contradicts such a recipe.
    SinceFormat2,
    /// Only these optimizers use it.
    ForOptimizers(&'static [OptimizerName]),
    /// Only these learning-rate schedules use it.
    ForSchedules(&'static [LearningRateSchedule]),
    /// Only this loss uses it.
    ForLoss(LossName),
    /// Only `target-mode = "dual_pf"` uses it.
    ForDualTargets,
}

/// A key with its current value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SettingEntry {
    pub(crate) key: String,
    /// `None` if it is not set.
    pub(crate) value: Option<Toml>,
    pub(crate) classes: &'static [KeyClass],
}

impl SettingEntry {
    pub(crate) fn is_unset(&self) -> bool {
        self.value.as_ref().is_none_or(|value| value.as_str() == Some(UNSET))
    }
}

/// A struct whose fields are read and written by key.
pub(super) trait Settings {
    /// Every key.
    fn entries(&self) -> Vec<SettingEntry>;

    /// Sets one of those keys.
    fn set(&mut self, key: &str, value: &Toml, directory: &Path) -> Result<(), String>;
}

pub(super) fn to_key(name: &str) -> String {
    name.replace('_', "-")
}

/// Declares a struct of settings: `name: Type = default, range constraint => key classes;` under its help text.
macro_rules! settings {
    (
        #[doc = $doc:literal]
        $name:ident, $title:literal {
            $(
                $(#[doc = $help:literal])+
                $field:ident: $type:ty = $default:expr $(, $constraint:expr)? $(=> $($class:expr),+)?;
            )*
        }
    ) => {
        #[doc = $doc]
        #[derive(Clone, Debug, PartialEq)]
        #[allow(rustdoc::broken_intra_doc_links, reason = "help texts end in [default: ...]")]
        pub struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {
            /// The settings, described.
            pub fn group() -> super::SettingGroup {
                use super::value::Value;
                let settings = vec![$(super::Setting {
                    key: super::group::to_key(stringify!($field)),
                    help: concat!($($help),+).trim_start(),
                    kind: <$type>::KIND,
                    default: Self::default().$field.write(),
                }),*];
                super::SettingGroup { title: $title, settings }
            }
        }

        impl super::group::Settings for $name {
            fn entries(&self) -> Vec<super::group::SettingEntry> {
                use super::value::Value;
                vec![$(super::group::SettingEntry {
                    key: super::group::to_key(stringify!($field)),
                    value: self.$field.write(),
                    classes: &[$($($class),+)?],
                }),*]
            }

            fn set(
                &mut self,
                key: &str,
                value: &toml::Value,
                directory: &std::path::Path,
            ) -> Result<(), String> {
                $(if key == super::group::to_key(stringify!($field)) {
                    let constraint = None$(.or(Some($constraint)))?;
                    self.$field = super::value::read(value, directory, $default, constraint)?;
                })*
                Ok(())
            }
        }
    };
}
pub(super) use settings;

/// The value of an unset filter, so that a written recipe does not depend on defaults.
const UNSET: &str = "auto";

/// The filters describe themselves through serde.
impl Settings for nnue_data::Filters {
    fn entries(&self) -> Vec<SettingEntry> {
        let values = toml::Table::try_from(self).unwrap_or_default();
        let value = |name| values.get(name).cloned().unwrap_or(UNSET.into());
        let get_classes = |name| match name {
            "tree_sample_accept" => &[KeyClass::SinceFormat2][..],
            _ => &[],
        };
        let entry = |name| SettingEntry { key: to_key(name), value: Some(value(name)), classes: get_classes(name) };
        Self::OPTIONS.iter().map(|option| entry(option.name)).collect()
    }

    fn set(&mut self, key: &str, value: &Toml, _: &Path) -> Result<(), String> {
        let mut table = toml::Table::try_from(&*self).unwrap_or_default();
        // Serde takes an integer for a float, but not 1e4 for an integer.
        let value = to_integer(value).map_or_else(|| value.clone(), Toml::Integer);
        match value.as_str() {
            Some(UNSET) => table.remove(&key.replace('-', "_")),
            _ => table.insert(key.replace('-', "_"), value),
        };
        *self = table.try_into().map_err(|error| error.message().to_owned())?;
        Ok(())
    }
}
