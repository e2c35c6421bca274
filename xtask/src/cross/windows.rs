//! `cargo xtask windows-test`

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Arguments, Target};
use crate::process;

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut target = Target::find("x86_64-pc-windows-gnu")?;
    // On this target the lint also reports initializers that are already `const`.
    target.lint(&["--allow=clippy::missing_const_for_thread_local"])?;

    let directory = target.get_output_directory()?.join("wine");
    build_random_library(&directory)?;
    target.set_cargo_key("runner", "wine");
    target.set_variable("WINEPREFIX", directory.join("prefix"));
    target.set_variable("WINEPATH", directory);
    target.set_variable("WINEDEBUG", "-all");
    // Otherwise a new prefix offers to download .NET and a browser engine.
    target.set_variable("WINEDLLOVERRIDES", "mscoree,mshtml=");

    target.run_tests(arguments, "--package=nnue-uci --lib")?;
    if arguments.quick {
        return Ok(());
    }
    target.run_tests(arguments, "--package=nnue-cli --test=commands windows::")
}

/// Builds the one library that Rust's standard library needs and Wine 8 lacks.
fn build_random_library(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    let mut compiler = Command::new("x86_64-w64-mingw32-gcc");
    compiler.args(["-shared", "xtask/src/cross/bcryptprimitives.c", "-o"]);
    process::run(compiler.arg(directory.join("bcryptprimitives.dll")))
}
