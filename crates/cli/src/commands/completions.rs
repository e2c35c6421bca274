//! `nnue-cli completions`.

use std::io::{self, Write};

use clap_complete::Shell;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nnue-cli completions bash > ~/.local/share/bash-completion/completions/nnue-cli
  nnue-cli completions fish > ~/.config/fish/completions/nnue-cli.fish")]
pub(crate) struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "nnue-cli", &mut script);
    // For bash it spells the dash in our name in two ways, and then recognizes no command.
    let script = String::from_utf8(script)?.replace("nnue__subcmd__cli", "nnue__cli");
    Ok(io::stdout().write_all(script.as_bytes())?)
}
