//! Behavior common to all commands.

use crate::support::{get_stderr, get_stdout, nnue_cli};

#[test]
fn version_goes_to_stdout() {
    assert!(get_stdout(nnue_cli().arg("--version")).contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn an_unknown_command_is_a_usage_error() {
    assert!(get_stderr(nnue_cli().arg("frobnicate"), 2).contains("frobnicate"));
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    for (line, suggestion) in [("trian", "'train'"), ("data shufle", "'shuffle'"), ("train --arhc sfnnv5", "'--arch'")]
    {
        assert!(get_stderr(nnue_cli().args(line.split(' ')), 2).contains(suggestion));
    }
}

#[test]
fn completions_include_the_recipe_flags() {
    for shell in ["bash", "zsh", "Fish", "powershell"] {
        let script = get_stdout(nnue_cli().args(["completions", shell]));
        assert!(script.contains("max-epochs"), "{shell}");
    }
}

#[test]
#[cfg(unix)]
fn bash_completes_within_a_command() {
    let script = get_stdout(nnue_cli().args(["completions", "bash"]));
    let press_tab = r#"
        COMP_WORDS=(nnue-cli "$@"); COMP_CWORD=$#
        _nnue__cli nnue-cli "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}""#;
    for (line, expected) in
        [("tr", "train"), ("train --max-e", "--max-epochs"), ("data sh", "shuffle"), ("data stats --js", "--json")]
    {
        let mut bash = assert_cmd::Command::new("bash");
        bash.arg("-s").args(line.split(' '));
        let output = get_stdout(bash.write_stdin(script.clone() + press_tab));
        assert_eq!(output.trim_end(), expected);
    }
}
