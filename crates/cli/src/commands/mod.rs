//! One module for each subcommand, with its `Args` and its `run`.

mod bench;
mod check;
mod codegen;
mod completions;
mod data;
mod eval;
mod grow;
mod inspect;
mod matches;
mod recipe;
mod runs;
mod serialize;
mod train;
mod validate;
mod visualize;

use clap::{CommandFactory, Parser, Subcommand};

/// Train, convert, evaluate and test NNUE chess networks.
#[derive(Parser)]
#[command(
    version,
    after_help = "Start with `nnue-cli train`, which needs no files. Each command has -h for its common \
                  flags and --help for all.\n`-` and `_` are interchangeable in every long flag, and a count may be written as 1e6."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.command.run()
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    Train(Box<train::Args>),
    Recipe(recipe::Args),
    Runs(runs::Args),
    Serialize(Box<serialize::Args>),
    Grow(Box<grow::Args>),
    Eval(eval::Args),
    Validate(Box<validate::Args>),
    Inspect(inspect::Args),
    Visualize(visualize::Args),
    Codegen(codegen::Args),
    Check(Box<check::Args>),
    Match(Box<matches::Args>),
    Data(data::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train(args) => train::run(*args),
            Self::Recipe(args) => recipe::run(&args),
            Self::Runs(args) => runs::run(&args),
            Self::Serialize(args) => serialize::run(*args),
            Self::Grow(args) => grow::run(&args),
            Self::Eval(args) => eval::run(args),
            Self::Validate(args) => validate::run(&args),
            Self::Inspect(args) => inspect::run(args),
            Self::Visualize(args) => visualize::run(args),
            Self::Codegen(args) => codegen::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Match(args) => matches::run(&args),
            Self::Data(args) => data::run(args),
            Self::Bench(args) => bench::run(&args),
            Self::Completions(args) => completions::run(&args, Cli::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_commands_without_json(command: &clap::Command, path: &str) -> Vec<String> {
        let has_json = command.get_arguments().any(|argument| argument.get_long() == Some("json"));
        let subcommands = command.get_subcommands().flat_map(|subcommand| {
            list_commands_without_json(subcommand, &format!("{path} {}", subcommand.get_name()))
        });
        subcommands.chain((!command.has_subcommands() && !has_json).then(|| path.to_owned())).collect()
    }

    /// `completions` prints a shell script, which is not a report.
    #[test]
    fn every_command_that_reports_takes_json() {
        assert_eq!(list_commands_without_json(&Cli::command(), "nnue-cli"), ["nnue-cli completions"]);
    }
}
