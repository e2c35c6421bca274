//! The line in which an engine prints its evaluation.

use std::str::FromStr;

const PLACEHOLDER: &str = "{value}";

/// Text around the placeholder `{value}`, such as `Static eval: {value} cp`.
///
/// It matches anywhere in a line, and ignores whitespace and terminal colors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvalPattern {
    prefix: String,
    suffix: String,
}

/// The text of an [`EvalPattern`] does not have exactly one placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a line with {PLACEHOLDER} once in place of the number, as in 'Static eval: {PLACEHOLDER}'")]
pub struct ParseEvalPatternError;

/// A decimal number as an engine printed it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PrintedNumber {
    pub(crate) value: f64,
    pub(crate) decimal_count: u8,
}

impl FromStr for EvalPattern {
    type Err = ParseEvalPatternError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once(PLACEHOLDER).filter(|(_, suffix)| !suffix.contains(PLACEHOLDER));
        let (prefix, suffix) = parts.ok_or(ParseEvalPatternError)?;
        Ok(Self { prefix: prefix.split_whitespace().collect(), suffix: suffix.split_whitespace().collect() })
    }
}

impl EvalPattern {
    /// The first number in `line` that has the pattern's text around it.
    pub(crate) fn find_number(&self, line: &str) -> Option<PrintedNumber> {
        let line = strip_colors(line);
        let is_digit = |character: char| character.is_ascii_digit();
        let strip_spaces = |text: &str| text.split_whitespace().collect::<String>();
        let mut end = 0;
        loop {
            let first_digit = end + line[end..].find(is_digit)?;
            let start = line[..first_digit].strip_suffix(['+', '-']).map_or(first_digit, str::len);
            let skip_digits = |from: usize| line.len() - line[from..].trim_start_matches(is_digit).len();
            let point = skip_digits(first_digit);
            let has_decimals = line[point..].strip_prefix('.').is_some_and(|rest| rest.starts_with(is_digit));
            end = if has_decimals { skip_digits(point + 1) } else { point };
            if strip_spaces(&line[..start]).ends_with(&self.prefix)
                && strip_spaces(&line[end..]).starts_with(&self.suffix)
            {
                let decimal_count = (end - point).saturating_sub(1).try_into().ok()?;
                return Some(PrintedNumber { value: line[start..end].parse().ok()?, decimal_count });
            }
        }
    }
}

fn strip_colors(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    std::iter::once(first).chain(parts.map(|part| part.split_once('m').map_or(part, |(_, text)| text))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_between_prefix_and_suffix_is_read() {
        for (pattern, line, expected) in [
            ("eval: {value}", "raw 12, eval:   -34.", Some((-34.0, 0))),
            ("{value} cp", "depth 3 é \x1b[1m+0.50\x1b[0m cp", Some((0.5, 2))),
            ("L1 {value}", "L1 7", Some((7.0, 0))),
            ("eval: {value}", "eval: none 5", None),
        ] {
            let number = pattern.parse::<EvalPattern>().unwrap().find_number(line);
            assert_eq!(number.map(|number| (number.value, number.decimal_count)), expected, "{line}");
        }
        assert!("{value} {value}".parse::<EvalPattern>().is_err() && "eval".parse::<EvalPattern>().is_err());
    }
}
