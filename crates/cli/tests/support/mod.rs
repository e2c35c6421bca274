//! Helpers that the test binaries share.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub(crate) mod background;
pub(crate) mod mpirun;
pub(crate) mod random_net;
#[path = "../../../eval/tests/eval/synthetic.rs"]
mod synthetic;
pub(crate) mod training;

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use nnue_format::Network;

/// A thousand varied positions, none in check, one per line.
pub(crate) const FENS: &str = include_str!("../../../eval/tests/fixtures/positions.fen");

/// A random net of an architecture such as `sfnnv5` or `sfnnv16,l1=32`.
pub(crate) fn synthetic_net(architecture: &str, seed: u64) -> Network {
    synthetic::synthetic_net(&architecture.parse().unwrap(), seed)
}

/// Writes a net to `directory/net.nnue` in the encoding that its engine reads.
pub(crate) fn save_net(net: &Network, directory: &Path) -> PathBuf {
    let path = directory.join("net.nnue");
    std::fs::write(&path, net.to_bytes(net.architecture().encoding()).unwrap()).unwrap();
    path
}

/// The binary under test.
pub(crate) fn nnue_cli() -> Command {
    Command::new(env!("CARGO_BIN_EXE_nnue-cli"))
}

/// Runs a command that must succeed, and returns its stdout.
pub(crate) fn get_stdout(command: &mut Command) -> String {
    String::from_utf8_lossy(&command.assert().success().get_output().stdout).into_owned()
}

/// Runs a command that must exit with `code`, and returns its stderr.
pub(crate) fn get_stderr(command: &mut Command, code: i32) -> String {
    String::from_utf8_lossy(&command.assert().code(code).get_output().stderr).into_owned()
}
