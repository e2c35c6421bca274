//! The types that a setting can have. Each reads itself from TOML, or from a flag's text.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nnue_features::FeatureSpec;
use nnue_format::Architecture;
use toml::Value as Toml;

/// What a setting takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingKind {
    /// On or off; the prefix `no-` inverts it.
    Switch,
    /// A whole number; -1 stands for the default.
    Count,
    /// Any finite number.
    Number,
    /// A name.
    Name,
    /// Numbers or names: an array, or text with commas between them.
    List,
    /// A length of time.
    Time,
    /// One path.
    File,
    /// Any number of paths.
    Files,
}

pub(super) trait Value: Sized {
    const KIND: SettingKind;

    /// Paths are relative to `directory`. The error completes the sentence "KEY is VALUE: ...".
    fn read(value: &Toml, directory: &Path) -> Result<Self, String>;

    /// `None` if it is not set.
    fn write(&self) -> Option<Toml>;
}

/// A predicate on a setting's value, and its description for error messages.
#[derive(Clone, Copy)]
pub(super) struct RangeConstraint(pub(super) fn(f64) -> bool, pub(super) &'static str);

pub(super) const POSITIVE: RangeConstraint = RangeConstraint(|x| x as f32 > 0.0, "a number above 0");
pub(super) const NON_NEGATIVE: RangeConstraint = RangeConstraint(|x| x >= 0.0, "0 or more");
pub(super) const AT_LEAST_ONE: RangeConstraint = RangeConstraint(|x| x >= 1.0, "1 or more");
pub(super) const FRACTION: RangeConstraint = RangeConstraint(|x| (0.0..=1.0).contains(&x), "a number from 0 to 1");

pub(super) fn read<T: Value>(
    value: &Toml,
    directory: &Path,
    default: T,
    constraint: Option<RangeConstraint>,
) -> Result<T, String> {
    if T::KIND == SettingKind::Count && to_number(value) == Some(-1.0) {
        return Ok(default);
    }
    match (constraint, to_number(value)) {
        (Some(RangeConstraint(predicate, expected)), Some(actual)) if !predicate(actual) => {
            Err(format!("expected {expected}"))
        }
        _ => T::read(value, directory),
    }
}

fn to_number(value: &Toml) -> Option<f64> {
    match value {
        Toml::Integer(whole) => Some(*whole as f64),
        Toml::Float(float) => Some(*float),
        Toml::String(text) => text.replace('_', "").parse().ok(),
        _ => None,
    }
}

/// Parses an integer such as: `1000000`, `1_000_000` or `1e6`.
pub fn parse_integer(text: &str) -> Option<i64> {
    to_integer(&text.into())
}

pub(super) fn to_integer(value: &Toml) -> Option<i64> {
    let exact = value.as_integer().or_else(|| value.as_str()?.parse().ok());
    let whole = to_number(value).filter(|number| number.fract() == 0.0 && number.abs() < 9e15);
    exact.or(whole.map(|whole| whole as i64))
}

fn to_text(value: &Toml) -> Result<&str, String> {
    value.as_str().ok_or("expected text in quotes".to_owned())
}

impl Value for bool {
    const KIND: SettingKind = SettingKind::Switch;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let word = value.as_str().map(str::to_ascii_lowercase);
        match (value.as_bool(), word.as_deref()) {
            (Some(true), _) | (_, Some("true" | "yes" | "1")) => Ok(true),
            (Some(false), _) | (_, Some("false" | "no" | "0")) => Ok(false),
            _ => Err("expected true or false".to_owned()),
        }
    }

    fn write(&self) -> Option<Toml> {
        Some((*self).into())
    }
}

impl Value for f64 {
    const KIND: SettingKind = SettingKind::Number;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let finite = to_number(value).filter(|&number| (number as f32).is_finite());
        finite.ok_or("expected a finite number".to_owned())
    }

    fn write(&self) -> Option<Toml> {
        Some((*self).into())
    }
}

impl Value for u64 {
    const KIND: SettingKind = SettingKind::Count;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        to_integer(value)
            .and_then(|count| count.try_into().ok())
            .ok_or("expected a whole number from 0 to 2^63 - 1, as in 5000 or 1e6".to_owned())
    }

    fn write(&self) -> Option<Toml> {
        Some((*self as i64).into())
    }
}

impl Value for Duration {
    const KIND: SettingKind = SettingKind::Time;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let mut units = [1.0, 60.0, 3600.0, 86400.0].into_iter();
        let seconds = text.rsplit(':').try_fold(0.0, |sum, part| {
            let count = part.parse().ok().filter(|&count: &f64| count >= 0.0)?;
            Some(sum + count * units.next()?)
        });
        seconds
            .and_then(|seconds| Self::try_from_secs_f64(seconds).ok())
            .ok_or("expected DD:HH:MM:SS, or the end of that, such as 90 or 12:00:00".to_owned())
    }

    fn write(&self) -> Option<Toml> {
        let s = self.as_secs();
        let (days, hours, minutes) = (s / 86400, s / 3600 % 24, s / 60 % 60);
        Some(format!("{days:02}:{hours:02}:{minutes:02}:{:02}", s % 60).into())
    }
}

/// A path as the value of a setting: text, or a table of its code units if it is not UTF-8.
pub fn path_to_toml(path: &Path) -> Toml {
    match path.to_str() {
        Some(text) => text.into(),
        None => Toml::try_from(path.as_os_str()).expect("code units are plain integers"),
    }
}

/// `path`, which is relative to `directory`, as an absolute path. `-` stays standard input.
pub(crate) fn resolve_path(path: &Path, directory: &Path) -> std::io::Result<PathBuf> {
    match nnue_data::strip_source_settings(path) == Path::new("-") {
        true => Ok(path.to_owned()),
        false => std::path::absolute(directory.join(path)),
    }
}

impl Value for PathBuf {
    const KIND: SettingKind = SettingKind::File;

    fn read(value: &Toml, directory: &Path) -> Result<Self, String> {
        let path: OsString = match value.clone().try_into() {
            Ok(path) if value.is_table() => path,
            _ => to_text(value)?.into(),
        };
        resolve_path(path.as_ref(), directory).map_err(|error| error.to_string())
    }

    fn write(&self) -> Option<Toml> {
        Some(path_to_toml(self))
    }
}

impl Value for Vec<PathBuf> {
    const KIND: SettingKind = SettingKind::Files;

    fn read(value: &Toml, directory: &Path) -> Result<Self, String> {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().map(|v| Value::read(v, directory)).collect()
    }

    fn write(&self) -> Option<Toml> {
        let paths = self.iter().filter_map(Value::write);
        (!self.is_empty()).then(|| Toml::Array(paths.collect()))
    }
}

impl Value for Architecture {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        to_text(value)?.parse().map_err(|error| format!("{error}"))
    }

    fn write(&self) -> Option<Toml> {
        Some(self.notation().into())
    }
}

impl Value for FeatureSpec {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        to_text(value)?.parse().map_err(|error| format!("{error}"))
    }

    fn write(&self) -> Option<Toml> {
        Some(self.to_string().into())
    }
}

impl Value for nnue_data::Format {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        to_text(value)?.parse().map_err(|error| format!("{error}"))
    }

    fn write(&self) -> Option<Toml> {
        Some(self.name().into())
    }
}

impl<T: Value> Value for Option<T> {
    const KIND: SettingKind = T::KIND;

    fn read(value: &Toml, directory: &Path) -> Result<Self, String> {
        T::read(value, directory).map(Some)
    }

    fn write(&self) -> Option<Toml> {
        self.as_ref()?.write()
    }
}

impl Value for String {
    const KIND: SettingKind = SettingKind::Name;

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        match value {
            Toml::Integer(number) => Ok(number.to_string()),
            _ => to_text(value).map(Into::into),
        }
    }

    fn write(&self) -> Option<Toml> {
        Some(self.as_str().into())
    }
}

/// An array, or text with commas or spaces between the items.
macro_rules! list {
    ($($item:ty),*) => {$(
        impl Value for Vec<$item> {
            const KIND: SettingKind = SettingKind::List;

            fn read(value: &Toml, directory: &Path) -> Result<Self, String> {
                let items = match value {
                    Toml::Array(items) => items.clone(),
                    _ => value.as_str().ok_or("expected a list in [ ]")?
                        .split(|c: char| c == ',' || c.is_whitespace())
                        .filter(|item| !item.is_empty())
                        .map(Toml::from)
                        .collect(),
                };
                items.iter().map(|item| Value::read(item, directory)).collect()
            }

            fn write(&self) -> Option<Toml> {
                Some(Toml::Array(self.iter().filter_map(Value::write).collect()))
            }
        }
    )*};
}
list!(u64, String);

/// Lets a setting name an enum's variants in lower case, and declares the enum if its variants are given in braces.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        choice!($name: $($variant),*);
    };
    ($name:ident: $($variant:ident),*) => {
        impl super::value::Value for $name {
            const KIND: super::SettingKind = super::SettingKind::Name;

            fn read(value: &toml::Value, _: &std::path::Path) -> Result<Self, String> {
                let name = value.as_str().unwrap_or_default().replace(['-', '_'], "");
                $(if name.eq_ignore_ascii_case(stringify!($variant)) {
                    return Ok(Self::$variant);
                })*
                let names = [$(stringify!($variant)),*].join(", ").to_lowercase();
                Err(format!("expected one of {names}"))
            }

            fn write(&self) -> Option<toml::Value> {
                Some(format!("{self:?}").to_lowercase().into())
            }
        }
    };
}
pub(super) use choice;

choice! {
    /// How the learning rate falls.
    LearningRateSchedule {
        /// By a factor, every few epochs.
        Step,
        /// Along a line.
        Linear,
        /// Along half a cosine.
        Cosine,
        /// Up and down, each along half a cosine.
        OneCycle,
        /// Warm-up, stable, decay: up along a line, constant, and then down.
        Wsd,
    }
}

impl LearningRateSchedule {
    /// Whether `one-cycle-steps` is its length.
    pub(super) fn is_cyclic(self) -> bool {
        matches!(self, Self::OneCycle | Self::Wsd)
    }
}

choice! {
    /// The factor `k(x)` by which [`LearningRateSchedule::Wsd`] decays, as `x` goes from 0 to 1.
    DecayShape {
        /// `(1 + cos(pi * x)) / 2`.
        Cosine,
        /// `1 - sqrt(x)`.
        Sqrt,
        /// `1 - x`.
        Linear,
    }
}

choice! {
    /// What turns evaluations and scores into expected results.
    LossName {
        /// Stockfish's model of wins, draws and losses.
        WinModel,
        /// `sigmoid(value / scale)`, with the score that the net's output of 1 stands for.
        Sigmoid,
    }
}

choice! {
    /// An optimizer.
    OptimizerName {
        /// Adam with positive-negative momentum and lookahead.
        RangerLite,
        /// Ranger21 as nnue-pytorch runs it.
        Ranger21,
        /// Schedule-free AdamW.
        ScheduleFree,
        /// AdamW, with or without bias correction.
        AdamW,
    }
}

choice! {
    /// What a stage takes over from the one before.
    StartFrom {
        /// The weights alone: optimizer, schedules and counters are reset.
        Weights,
        /// The weights and the optimizer's state: schedules, counters and the data are restarted.
        Optimizer,
        /// Everything, so that `max-epochs` counts the earlier epochs too.
        Checkpoint,
    }
}
