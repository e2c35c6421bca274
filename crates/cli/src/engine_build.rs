//! `--build`: compiling an engine for each net.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nnue_format::AnyNetwork;
use nnue_uci::BuildCommand;

use crate::progress::print_diagnostic;
use crate::temporary::TemporaryPath;
use crate::{engine_net, stop};

/// An executable with its net compiled in. Dropping this removes both files.
pub(crate) struct BuiltEngine {
    pub(crate) executable: PathBuf,
    pub(crate) net_file: PathBuf,
    _directory: TemporaryPath,
}

impl BuiltEngine {
    /// Builds with `exported`, or else with the file at `path`.
    ///
    /// The command gets a copy under a plain name, since build tools split even a single argument at its spaces.
    pub(crate) fn build(command: &BuildCommand, path: &Path, exported: Option<&AnyNetwork>) -> Result<Self> {
        let directory = TemporaryPath::create_directory()?;
        // Build tools on Windows reject the verbatim paths that `canonicalize` returns.
        let root = std::path::absolute(directory.path())?;
        let net_file = engine_net::write_copy(path, exported, &root)?;
        let executable = root.join(format!("engine{EXE_SUFFIX}"));
        print_diagnostic(format_args!("building the engine with {}", path.display()));
        let result = command.run(&net_file, &executable, &root.join("build.log"), &stop::get_flag());
        stop::check()?;
        result.context("--build")?;
        Ok(Self { executable, net_file, _directory: directory })
    }
}
