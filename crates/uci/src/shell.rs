//! The platform's shell: `cmd` on Windows, and `sh` elsewhere.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

pub(crate) const NAME: &str = if cfg!(windows) { "cmd" } else { "sh" };

pub(crate) fn create_command(script: &str) -> Command {
    let mut command = Command::new(NAME);
    // With /s, cmd removes the outer quotes and leaves all others.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/d /v:off /s /c \"{script}\""));
    #[cfg(not(windows))]
    command.args(["-c", script]);
    command
}

/// `path` with forward slashes, since makefiles and C string literals take backslashes as escapes.
pub(crate) fn format_path(path: &Path) -> OsString {
    match path.to_str() {
        Some(text) if cfg!(windows) => text.replace('\\', "/").into(),
        _ => path.into(),
    }
}

/// Replaces each placeholder in `script` by an expansion of its environment variable that stays within one argument.
pub(crate) fn replace_placeholders(script: &str, variables_by_placeholder: &[(&str, &str)]) -> String {
    let (mut replaced, mut rest, mut quoting) = (String::new(), script, QuotingState::default());
    while let Some(character) = rest.chars().next() {
        if let Some((placeholder, variable)) = variables_by_placeholder.iter().find(|(text, _)| rest.starts_with(text))
        {
            replaced += &quoting.format_expansion(variable);
            (rest, quoting.is_escaped) = (&rest[placeholder.len()..], false);
        } else {
            quoting.advance(character);
            replaced.push(character);
            rest = &rest[character.len_utf8()..];
        }
    }
    replaced
}

#[derive(Default)]
struct QuotingState {
    open_quote: Option<char>,
    is_escaped: bool,
}

impl QuotingState {
    fn advance(&mut self, character: char) {
        match (character, self.open_quote) {
            _ if self.is_escaped => self.is_escaped = false,
            ('^', None) if cfg!(windows) => self.is_escaped = true,
            ('\\', None | Some('"')) if !cfg!(windows) => self.is_escaped = true,
            ('\'', None) if !cfg!(windows) => self.open_quote = Some(character),
            ('"', None) => self.open_quote = Some(character),
            _ if self.open_quote == Some(character) => self.open_quote = None,
            _ => {}
        }
    }

    fn format_expansion(&self, variable: &str) -> String {
        if cfg!(windows) {
            // A Windows path has no double quote, so it cannot end the quoted text.
            let quote = if self.open_quote.is_some() { "" } else { "\"" };
            format!("{quote}%{variable}%{quote}")
        } else {
            // This form is one word both inside and outside double quotes.
            let quote = if self.open_quote == Some('\'') { "'" } else { "" };
            format!("{quote}${{{variable}+\"${variable}\"}}{quote}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_with_path(script: &str, path: &str) -> String {
        let mut command = create_command(&replace_placeholders(script, &[("{net}", "NET"), ("{exe}", "EXE")]));
        let output = command.envs(["NET", "EXE"].map(|variable| (variable, format_path(path.as_ref())))).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[cfg(unix)]
    #[test]
    fn paths_stay_single_arguments_under_any_quoting() {
        let path = "a  b'\"; $(exit) * {exe}\n\\";
        let script = r#"printf '<%s>' {net} N={net} "{net}" '{net}' "it's {exe}" \'{exe} "$(printf %s {exe})""#;
        let expected = ["", "N=", "", "", "it's ", "'", ""].map(|prefix| format!("<{prefix}{path}>")).concat();
        assert_eq!(run_with_path(script, path), expected);
    }

    #[cfg(windows)]
    #[test]
    fn paths_stay_single_arguments_under_any_quoting() {
        let actual = run_with_path(r#"echo {net} N={net} "{net}" "it's {exe}" '{exe}"#, r"C:\a  b&exit\(c)!{exe}");
        let path = "C:/a  b&exit/(c)!{exe}";
        assert_eq!(actual.trim(), format!(r#""{path}" N="{path}" "{path}" "it's {path}" '"{path}""#));
    }
}
