//! The options that an engine declares.

use crate::ErrorKind;

pub(crate) struct UciOption {
    pub(crate) name: String,
    values: AllowedValues,
}

enum AllowedValues {
    Any,
    OneOf(Vec<String>),
    Range(i64, i64),
}

impl UciOption {
    /// `None` unless the line declares an option.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.strip_prefix("option name ")?.split_once(" type ")?;
        let words: Vec<_> = rest.split_whitespace().collect();
        let number_after = |key| words.windows(2).find(|pair| pair[0] == key)?[1].parse().ok();
        let values = match words.first().copied() {
            Some("check") => AllowedValues::OneOf(vec!["true".to_owned(), "false".to_owned()]),
            Some("spin") => number_after("min")
                .zip(number_after("max"))
                .map_or(AllowedValues::Any, |(min, max)| AllowedValues::Range(min, max)),
            Some("combo") if words.contains(&"var") => {
                let choices = words.split(|&word| word == "var").skip(1);
                AllowedValues::OneOf(choices.map(|choice| choice.join(" ")).collect())
            }
            _ => AllowedValues::Any,
        };
        let name = name.trim().to_owned();
        Some(Self { name, values })
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The command that sets `value`, spelled as the engine spells it.
    pub(crate) fn format_command(&self, value: &str) -> Result<String, ErrorKind> {
        let reject = |expected| ErrorKind::InvalidValue { name: self.name.clone(), value: value.to_owned(), expected };
        let value = match &self.values {
            AllowedValues::Any => value,
            AllowedValues::OneOf(choices) => choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(value))
                .ok_or_else(|| reject(choices.join(" or ")))?,
            &AllowedValues::Range(min, max) => match value.parse() {
                Ok(number) if (min..=max).contains(&number) => value,
                _ => return Err(reject(format!("an integer from {min} to {max}"))),
            },
        };
        Ok(format!("setoption name {} value {value}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_validated_against_the_declaration() {
        let combo = "combo default Solid var Solid var Very Risky";
        for (declaration, value, sent) in [
            ("check default true", "False", Some("false")),
            ("check default true", "0", None),
            ("spin default 1 min -1 max 8", "-1", Some("-1")),
            ("spin default 1 min -1 max 8", "9", None),
            ("spin default 1 min -1 max 8", "2MB", None),
            (combo, "very risky", Some("Very Risky")),
            (combo, "Risky", None),
            ("string default", "a b", Some("a b")),
        ] {
            let option = UciOption::parse(&format!("option name An Option type {declaration}"));
            let expected = sent.map(|sent| format!("setoption name An Option value {sent}"));
            assert_eq!(option.unwrap().format_command(value).ok(), expected);
        }
    }
}
