//! The errors and range checks that both families of architectures share.

use std::fmt;
use std::ops::RangeInclusive;

use crate::Architecture;
use crate::spec::StackSelectorError;

/// Why an architecture cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArchitectureError {
    /// No preset has this name.
    UnknownPreset {
        /// The name.
        actual: String,
        /// The names of all presets.
        expected: String,
    },
    /// A `key=value` of [`Architecture::notation`] cannot be read.
    Field {
        /// The text.
        actual: String,
        /// An example of each field.
        expected: String,
    },
    /// The combination of feature blocks is invalid.
    Blocks {
        /// The blocks' names.
        names: String,
        /// The violated rule.
        rule: &'static str,
    },
    /// A width, count or scale is beyond its limits.
    Value {
        /// The name of the value.
        name: &'static str,
        /// The value.
        actual: i64,
        /// The valid values.
        expected: String,
    },
    /// The fields of an architecture are inconsistent.
    Rule(String),
}

impl fmt::Display for ArchitectureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownPreset { actual, expected } => {
                write!(f, "unknown architecture {actual:?}; expected one of {expected}")
            }
            Self::Field { actual, expected } => {
                write!(f, "cannot read {actual:?} in an architecture; expected one like {expected}")
            }
            Self::Rule(text) => f.write_str(text),
            Self::Blocks { names, rule } => write!(f, "unsupported features {names:?}: {rule}"),
            Self::Value { name, actual, expected } => {
                write!(f, "{name} is {actual}, but must be {expected}")
            }
        }
    }
}

impl std::error::Error for ArchitectureError {}

impl From<StackSelectorError> for ArchitectureError {
    fn from(error: StackSelectorError) -> Self {
        Self::Rule(error.to_string())
    }
}

pub(crate) type ValidationResult = Result<(), ArchitectureError>;

pub(crate) fn require(
    condition: bool,
    name: &'static str,
    actual: i64,
    expected: impl fmt::Display,
) -> ValidationResult {
    if condition {
        return Ok(());
    }
    Err(ArchitectureError::Value { name, actual, expected: expected.to_string() })
}

pub(crate) fn check_range<T>(name: &'static str, value: T, range: RangeInclusive<T>) -> ValidationResult
where
    T: Copy + PartialOrd + fmt::Display + TryInto<i64>,
{
    let expected = format_args!("from {} to {}", range.start(), range.end());
    require(range.contains(&value), name, value.try_into().unwrap_or(i64::MAX), expected)
}

pub(crate) fn check_l1(l1: usize) -> ValidationResult {
    const STEP: usize = Architecture::L1_STEP;
    check_range("L1", l1, STEP..=Architecture::MAX_L1)?;
    let expected = format_args!("a multiple of {STEP}");
    require(l1.is_multiple_of(STEP), "L1", l1 as i64, expected)
}
