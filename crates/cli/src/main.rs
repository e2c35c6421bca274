//! The `nnue-cli` command: train, convert, evaluate and test NNUE chess networks.
//!
//! Results go to stdout, progress and diagnostics to stderr. [`failure::Status`] lists the exit
//! codes.

mod adjudication_flags;
mod arguments;
mod commands;
mod curves;
mod engine_build;
mod engine_flags;
mod engine_net;
mod failure;
mod fens;
mod field;
mod filter_flags;
mod histogram;
#[cfg(test)]
mod manual_tests;
mod nets;
mod output;
mod progress;
mod recipe_file;
mod recipe_flags;
mod stop;
mod temporary;
mod tensors;
mod wildcards;

use std::process::ExitCode;

use anyhow::Context;

use crate::commands::Cli;

fn main() -> ExitCode {
    let cli: Cli = arguments::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let handlers = stop::install_handlers().context("cannot install the signal handlers");
    match handlers.and_then(|()| cli.run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}
