//! The templates of each language, and its spelling of types, literals and calls.

use std::fmt::Display;

use nnue_format::ValueType;

/// The language of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A C++17 header.
    Cpp,
    /// A Rust module.
    Rust,
}

/// The name and template of the inference code, and those of the example.
macro_rules! include_templates {
    ($directory:literal, $code:literal, $example:literal) => {
        include_templates!($directory, $code, $example, "position", "inputs", "network", "accumulator", "head", "evaluator")
    };
    ($directory:literal, $code:literal, $example:literal, $($topic:literal),*) => {[
        (concat!("nnue.", $code), concat!($(include_str!(concat!("../templates/", $directory, "/", $topic, ".", $code))),*)),
        (concat!("example.", $example), include_str!(concat!("../templates/", $directory, "/example.", $example))),
    ]};
}

/// A table's rows are wrapped as the ranks of a board.
const SQUARES_PER_RANK: usize = 8;

impl Language {
    pub(crate) fn list_templates(self) -> [(&'static str, &'static str); 2] {
        match self {
            Self::Cpp => include_templates!("cpp", "hpp", "cpp"),
            Self::Rust => include_templates!("rust", "rs", "rs"),
        }
    }

    /// Spells a number type that is given by its name in Rust.
    pub(crate) fn format_type(self, name: &str) -> String {
        match (self, name.split_at(1)) {
            (Self::Rust, _) => name.to_owned(),
            (Self::Cpp, ("f", _)) => "float".to_owned(),
            (Self::Cpp, ("u", bits)) => format!("std::uint{bits}_t"),
            (Self::Cpp, (_, bits)) => format!("std::int{bits}_t"),
        }
    }

    pub(crate) fn format_float(self, value: f32) -> String {
        format!("{value:?}{}", if self == Self::Cpp { "f" } else { "" })
    }

    /// `value` must need no parentheses. The result needs none in C++ only.
    pub(crate) fn format_cast(self, value: &str, type_name: &str) -> String {
        match self {
            Self::Cpp => format!("static_cast<{}>({value})", self.format_type(type_name)),
            Self::Rust => format!("{value} as {type_name}"),
        }
    }

    /// `min`, `max` or `clamp` of `value`, an expression of the type `type_name`.
    pub(crate) fn format_limit(self, function: &str, type_name: &str, value: &str, bounds: &str) -> String {
        match self {
            Self::Cpp => format!("std::{function}<{}>({value}, {bounds})", self.format_type(type_name)),
            Self::Rust => format!("{type_name}::{function}({value}, {bounds})"),
        }
    }

    pub(crate) fn format_read(self, value_type: ValueType, offset: &str) -> String {
        let name = self.format_type(value_type.name());
        match self {
            Self::Cpp => format!("read<{name}>(bytes, {offset})"),
            Self::Rust => format!("{name}::from_le_bytes(read(bytes, {offset}))"),
        }
    }

    /// An array on one line.
    pub(crate) fn format_array<T: Display>(self, items: impl IntoIterator<Item = T>) -> String {
        let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
        self.enclose(&items.join(", "))
    }

    /// An array with each item on its own lines.
    pub(crate) fn format_rows(self, rows: impl IntoIterator<Item = String>) -> String {
        let rows: Vec<_> = rows.into_iter().map(|row| format!("\n    {},", row.replace('\n', "\n    "))).collect();
        self.enclose(&format!("{}\n", rows.concat()))
    }

    /// An array of arrays that have one entry a square, each as a board with a1 at the top left.
    pub(crate) fn format_boards<T: Display>(self, boards: &[[T; 64]]) -> String {
        let width = boards.as_flattened().iter().map(|entry| entry.to_string().len()).max().unwrap_or(0);
        let format_rank =
            |rank: &[T]| rank.iter().map(|entry| format!("{entry:width$}")).collect::<Vec<_>>().join(", ");
        self.format_rows(boards.iter().map(|board| self.format_rows(board.chunks(SQUARES_PER_RANK).map(format_rank))))
    }

    fn enclose(self, items: &str) -> String {
        match self {
            Self::Cpp => format!("{{{items}}}"),
            Self::Rust => format!("[{items}]"),
        }
    }
}

/// The operation that shifts right by `bits`, which is none for 0.
pub(crate) fn format_right_shift(bits: u32) -> String {
    if bits == 0 { String::new() } else { format!(" >> {bits}") }
}
