//! Filter options are declared once. The struct's fields, the recipe's keys, the settings after a path
//! and the command's flags all come from that declaration.

/// The description of one field of [`Filters`](crate::Filters).
#[derive(Clone, Copy, Debug)]
pub struct FilterOption {
    /// The field's name.
    pub name: &'static str,
    /// What it does. The text of an option that may be unset ends with its default.
    pub help: &'static str,
    /// The type of its values.
    pub kind: FilterOptionKind,
    /// For a switch, the help of its negation. Otherwise the placeholder of its value, such as `PLY`.
    pub detail: &'static str,
    /// Whether a short help lists it.
    pub is_common: bool,
}

impl FilterOption {
    /// The name with dashes, as flags and recipes spell it.
    pub fn key(&self) -> String {
        self.name.replace('_', "-")
    }
}

/// The type of a [`FilterOption`]'s values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterOptionKind {
    /// On or off.
    Switch,
    /// An integer from `min` to `max`.
    Integer {
        /// The minimum of the field's type.
        min: i64,
        /// The maximum of the field's type.
        max: i64,
    },
    /// A floating-point number.
    Number,
}

/// A key or value that [`Filters::set`](crate::Filters::set) rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseFilterError {
    /// No option has the key.
    #[error("expected the name of a filter option")]
    UnknownKey,
    /// The value does not have the option's type.
    #[error("expected {}", match .0 {
        FilterOptionKind::Switch => "yes or no".to_owned(),
        FilterOptionKind::Integer { min, max } => format!("an integer from {min} to {max}"),
        FilterOptionKind::Number => "a number".to_owned(),
    })]
    InvalidValue(FilterOptionKind),
}

/// The type of a field.
pub(super) trait OptionValue: Sized {
    const KIND: FilterOptionKind;

    fn parse(text: &str) -> Option<Self>;

    /// `None` if it is unset.
    fn format(&self) -> Option<String>;

    fn is_unset(&self) -> bool {
        false
    }
}

impl OptionValue for bool {
    const KIND: FilterOptionKind = FilterOptionKind::Switch;

    fn parse(text: &str) -> Option<Self> {
        match text {
            "yes" | "true" => Some(true),
            "no" | "false" => Some(false),
            _ => None,
        }
    }

    fn format(&self) -> Option<String> {
        Some(self.to_string())
    }
}

macro_rules! impl_numeric_value {
    ($($type:ty => $kind:expr),*) => {$(
        impl OptionValue for $type {
            const KIND: FilterOptionKind = $kind;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn format(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
    ($($type:ty),*) => {
        impl_numeric_value!($($type => FilterOptionKind::Integer { min: <$type>::MIN as i64, max: <$type>::MAX as i64 }),*);
    };
}
impl_numeric_value!(u8, u16, u32, i32);
impl_numeric_value!(f64 => FilterOptionKind::Number);

impl<T: OptionValue> OptionValue for Option<T> {
    const KIND: FilterOptionKind = T::KIND;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }

    fn format(&self) -> Option<String> {
        self.as_ref()?.format()
    }

    fn is_unset(&self) -> bool {
        self.is_none()
    }
}

/// Declares `Filters`: under each help text, `name: Type = value in NONE, detail;`, and `, common` before
/// the semicolon for an option of the short help.
macro_rules! declare_filters {
    (@is_common common) => { true };
    (@is_common) => { false };
    (
        $(#[doc = $doc:literal])+
        Filters {
            $(
                $(#[doc = $help:literal])+
                $field:ident: $type:ty = $none:expr, $detail:literal $(, $common:ident)?;
            )*
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[allow(rustdoc::broken_intra_doc_links, reason = "help texts end in [default: ...]")]
        pub struct Filters {
            $(
                $(#[doc = $help])+
                #[serde(skip_serializing_if = "OptionValue::is_unset")]
                pub $field: $type,
            )*
        }

        impl Filters {
            /// Drops only entries without a score.
            pub const NONE: Self = Self { $($field: $none,)* };

            /// A description of each field.
            pub const OPTIONS: &[FilterOption] = &[$(FilterOption {
                name: stringify!($field),
                help: concat!($($help),+).trim_ascii_start(),
                kind: <$type>::KIND,
                detail: $detail,
                is_common: declare_filters!(@is_common $($common)?),
            }),*];

            /// Sets the option `key`, in which `-` and `_` are interchangeable, to the value that `text` spells.
            ///
            /// # Errors
            ///
            /// If `key` is unknown, or `text` is not of the option's type. [`Self::validate`] checks the range.
            pub fn set(&mut self, key: &str, text: &str) -> Result<(), ParseFilterError> {
                match &*key.replace('-', "_") {
                    $(stringify!($field) => {
                        self.$field = OptionValue::parse(text).ok_or(ParseFilterError::InvalidValue(<$type>::KIND))?;
                    })*
                    _ => return Err(ParseFilterError::UnknownKey),
                }
                Ok(())
            }

            /// The value of the option `key` as text, or `None` if it is unset or unknown.
            pub fn format_value(&self, key: &str) -> Option<String> {
                match &*key.replace('-', "_") {
                    $(stringify!($field) => self.$field.format(),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use declare_filters;
