//! The text of a layout description, prepared for parsing.

use std::str::FromStr;

use crate::headerless::Architecture;

/// The lines that are not blank, with single spaces between their words.
pub(super) struct Lines(pub(super) Vec<String>);

impl Lines {
    pub(super) fn new(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{FEFF}').split(['\n', '\r']);
        let lines = lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        Self(lines.filter(|line| !line.is_empty()).collect())
    }

    pub(super) fn from_architecture(architecture: &Architecture) -> Self {
        Self::new(&architecture.describe_layout().to_string())
    }

    /// The rest of the first line that starts with `prefix`.
    pub(super) fn find_after(&self, prefix: &str) -> Option<&str> {
        self.0.iter().find_map(|line| line.strip_prefix(prefix))
    }
}

/// The digits that follow the last `marker` in `text`.
pub(super) fn parse_number_after<T: FromStr>(text: &str, marker: &str) -> Option<T> {
    let (_, rest) = text.rsplit_once(marker)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Numbers with commas between them.
pub(super) fn parse_list<T: FromStr>(text: &str) -> Option<Vec<T>> {
    text.split(',').map(|number| number.trim().parse().ok()).collect()
}

/// The inverse of [`parse_list`].
pub(super) fn format_list<T: ToString>(numbers: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(", ")
}
