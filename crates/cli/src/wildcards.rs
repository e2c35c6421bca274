//! Expands `*` and `?` in path arguments, which the shells of Windows leave to the program.

use std::ffi::{OsStr, OsString};

use clap::error::ErrorKind;
use glob::MatchOptions;
use nnue_data::strip_source_settings;

/// The paths that `argument` matches, sorted by name, each followed by the argument's source settings.
///
/// Returns `argument` itself if it has no wildcard, or if the platform's shell expands them.
pub(crate) fn expand_wildcards(argument: &OsStr) -> Result<Vec<OsString>, clap::Error> {
    let Some(text) = argument.to_str().filter(|_| cfg!(windows)) else {
        return Ok(vec![argument.into()]);
    };
    let (path, settings) = text.split_at(strip_source_settings(text.as_ref()).as_os_str().len());
    // The `?` of a verbatim path's prefix is not a wildcard.
    let path = path.strip_prefix(r"\\?\").unwrap_or(path);
    if !path.contains(['*', '?']) {
        return Ok(vec![argument.into()]);
    }
    let to_error = |problem: String| clap::Error::raw(ErrorKind::InvalidValue, format!("{path}: {problem}\n"));
    let options = MatchOptions { case_sensitive: false, require_literal_leading_dot: true, ..MatchOptions::new() };
    // Windows has no character classes, and allows brackets in names.
    let matches = glob::glob_with(&path.replace('[', "[[]"), options).map_err(|error| to_error(error.msg.into()))?;
    let mut arguments = Vec::new();
    for matched in matches {
        let mut argument = matched.map_err(|error| to_error(error.to_string()))?.into_os_string();
        argument.push(settings);
        arguments.push(argument);
    }
    match arguments.is_empty() {
        true => Err(to_error("no file matches this pattern".into())),
        false => Ok(arguments),
    }
}
