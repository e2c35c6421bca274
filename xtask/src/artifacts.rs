//! The files that a Cargo build produced.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process;

pub(crate) struct BuildArtifacts {
    messages: Vec<Value>,
}

impl BuildArtifacts {
    /// Runs a Cargo command that builds.
    pub(crate) fn collect(build: &mut Command) -> Result<Self> {
        let lines = process::output(build.arg("--message-format=json-render-diagnostics"))?;
        let messages = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(Self { messages })
    }

    /// The executable whose source's path ends in `source`.
    pub(crate) fn find_executable(&self, source: &str) -> Result<&Path> {
        self.find(["/target/src_path", "/executable"], |path| Path::new(path).ends_with(source))
            .with_context(|| format!("Cargo built nothing from {source}"))
    }

    /// The `nnue-cli` executable.
    pub(crate) fn find_program(&self) -> Result<&Path> {
        self.find_executable("cli/src/main.rs")
    }

    /// The `OUT_DIR` of a package's build script.
    pub(crate) fn find_output_directory(&self, package: &str) -> Result<&Path> {
        self.find(["/package_id", "/out_dir"], |id| id.contains(package))
            .with_context(|| format!("Cargo ran no build script of {package}"))
    }

    fn find(&self, [key, value]: [&str; 2], predicate: impl Fn(&str) -> bool) -> Option<&Path> {
        self.messages.iter().find_map(|message| {
            let field = |name| message.pointer(name)?.as_str();
            field(value).filter(|_| field(key).is_some_and(&predicate)).map(Path::new)
        })
    }
}
