//! Command-line parsing in which `-` and `_` are interchangeable in long flags, and a whole number
//! may be written as `1e6`. On Windows it also expands wildcards in paths.

use std::any::TypeId;
use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, Parser};
use clap_lex::OsStrExt;

use crate::wildcards::expand_wildcards;

/// Parses a command line. Flags must be declared with `-`, as clap's derive does by default.
pub(crate) fn parse<T: Parser>(arguments: impl IntoIterator<Item = OsString>) -> Result<T, clap::Error> {
    T::try_parse_from(normalize_arguments(&T::command(), arguments.into_iter())?)
}

/// Normalizes flag names, the values of integer flags and paths for clap. Other arguments are unchanged.
fn normalize_arguments(
    mut command: &Command,
    arguments: impl Iterator<Item = OsString>,
) -> Result<Vec<OsString>, clap::Error> {
    let mut arguments = arguments.peekable();
    let mut normalized = Vec::from_iter(arguments.next());
    while let Some(argument) = arguments.next_if(|argument| argument != "--") {
        let Some(long) = argument.strip_prefix("--") else {
            command = command.find_subcommand(&argument).unwrap_or(command);
            normalized.extend(expand_wildcards(&argument)?);
            continue;
        };
        let (name, inline_value) = long.split_once("=").unzip();
        let name = name.unwrap_or(long).to_string_lossy().replace('_', "-");
        let flag = command.get_arguments().find(|flag| {
            let aliases = flag.get_all_aliases().unwrap_or_default();
            flag.get_long() == Some(&name) || aliases.contains(&&*name)
        });
        let is_value = |flag: &Arg, next: &OsStr| {
            flag.get_action().takes_values() && (flag.is_allow_hyphen_values_set() || !next.starts_with("--"))
        };
        let name = OsString::from(format!("--{name}"));
        // The flag is repeated for each match of a wildcard, so that no match becomes a positional argument.
        if let Some(value) = inline_value {
            let values = normalize_value(flag, value)?.into_iter();
            normalized.extend(values.map(|value| [&*name, &value].join("=".as_ref())));
        } else if let Some(value) = arguments.next_if(|next| flag.is_some_and(|flag| is_value(flag, next))) {
            normalized.extend(normalize_value(flag, &value)?.into_iter().flat_map(|value| [name.clone(), value]));
        } else {
            normalized.push(name);
        }
    }
    for argument in arguments {
        normalized.extend(expand_wildcards(&argument)?);
    }
    Ok(normalized)
}

/// Returns several values only for a path with wildcards.
fn normalize_value(flag: Option<&Arg>, value: &OsStr) -> Result<Vec<OsString>, clap::Error> {
    match flag {
        Some(flag) if flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() => {
            let paths = expand_wildcards(value)?;
            if paths.len() > 1 && !matches!(flag.get_action(), ArgAction::Append) {
                let (name, pattern) = (flag.get_long().unwrap_or_default(), value.display());
                let message = format!("--{name} takes one path, but {pattern} matches {}\n", paths.len());
                return Err(clap::Error::raw(ErrorKind::TooManyValues, message));
            }
            Ok(paths)
        }
        _ => Ok(vec![flag.and_then(|flag| expand_integer(flag, value)).unwrap_or(value.into())]),
    }
}

/// Rewrites `value` in decimal digits. Returns `None` unless `flag` takes an integer and `value` is one.
fn expand_integer(flag: &Arg, value: &OsStr) -> Option<OsString> {
    macro_rules! type_ids {
        ($($type:ty),*) => { [$(TypeId::of::<$type>(), TypeId::of::<NonZero<$type>>()),*] };
    }
    let (integers, value_type) = (type_ids!(u8, u16, u32, u64, usize, i32, i64), flag.get_value_parser().type_id());
    let value = value.to_str().filter(|_| integers.iter().any(|integer| value_type == *integer))?;
    Some(nnue_train::parse_integer(value)?.to_string().into())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[derive(Parser)]
    struct Example {
        #[arg(long)]
        some_long_flag: Vec<String>,
        #[arg(long, allow_hyphen_values = true)]
        text: Vec<String>,
        #[arg(long, alias = "amount")]
        count: Vec<NonZero<u64>>,
        files: Vec<String>,
    }

    fn parse_line<T: Parser>(line: &str) -> Result<T, clap::Error> {
        parse(shlex::split(line).unwrap().into_iter().map(OsString::from))
    }

    #[test]
    fn only_flag_names_change() {
        let line = "x --text --k_l --some_long-flag a_b --some-long_flag=c_d=e_f g_h -- --i_j";
        let example: Example = parse_line(line).unwrap();
        assert_eq!(example.text, ["--k_l"]);
        assert_eq!(example.some_long_flag, ["a_b", "c_d=e_f"]);
        assert_eq!(example.files, ["g_h", "--i_j"]);
    }

    #[test]
    fn integers_may_have_an_exponent() {
        let line = "x --count 1e3 --amount=2.5E1 --count 1_000 --count 18446744073709551615 --text 1e3 1e3";
        let example: Example = parse_line(line).unwrap();
        let counts: Vec<_> = example.count.iter().map(|count| count.get()).collect();
        assert_eq!(counts, [1000, 25, 1000, u64::MAX]);
        assert_eq!([example.text, example.files], [["1e3"]; 2]);
        for invalid in ["1.5", "1e-1", "1e30", "0e0", "nan"] {
            assert!(parse_line::<Example>(&format!("x --count {invalid}")).is_err(), "{invalid}");
        }
        for line in [
            "x data generate a.binpack --net n --positions 1e6 --threads 1e0",
            "x match --engine e --games 1e3 --nodes 5e3",
            "x train --max_score 1e4 --early-fen-skipping -1",
        ] {
            assert!(parse_line::<crate::Cli>(line).is_ok(), "{line}");
        }
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        fn check(command: &Command, path: &str) {
            if !command.has_subcommands() {
                let help = command.get_after_help().expect(path).to_string();
                let examples = help.lines().map(str::trim).filter(|line| line.starts_with(path));
                let parse = |line| parse_line::<crate::Cli>(str::split(line, " > ").next().unwrap());
                let results: Vec<_> = examples.map(|line| parse(line).map(drop)).collect();
                assert!(!results.is_empty() && results.iter().all(Result::is_ok), "{path}: {results:?}");
            }
            for subcommand in command.get_subcommands() {
                check(subcommand, &format!("{path} {}", subcommand.get_name()));
            }
        }
        check(&crate::Cli::command(), "nnue-cli");
    }

    /// A flag or alias declared with `_` could never be typed.
    #[test]
    fn every_flag_is_declared_with_dashes() {
        fn check(command: &clap::Command) {
            for argument in command.get_arguments() {
                let aliases = argument.get_all_aliases().unwrap_or_default();
                for name in argument.get_long().into_iter().chain(aliases) {
                    assert!(!name.contains('_'), "--{name}");
                }
            }
            command.get_subcommands().for_each(check);
        }
        check(&crate::Cli::command());
        crate::Cli::command().debug_assert();
    }
}
