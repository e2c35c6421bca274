//! Which crate may depend on which, and what `.deny.toml` allows of other people's crates.

use anyhow::{Context, Result, bail, ensure};

use crate::metadata::{self, Dependency, Package};
use crate::process::{self, cargo};

/// Each library, and the others that it may use; the command may use all. As in docs/architecture.md.
const EDGES: &[(&str, &[&str])] = &[
    ("nnue-cuda-sources", &[]),
    ("nnue-recipes", &[]),
    ("nnue-format", &[]),
    ("nnue-features", &["nnue-format"]),
    ("nnue-ranks", &[]),
    ("nnue-sparse-kernels", &["nnue-ranks"]),
    ("nnue-quant", &["nnue-format"]),
    ("nnue-model", &["nnue-features", "nnue-format", "nnue-quant", "nnue-sparse-kernels"]),
    ("nnue-pytorch-import", &["nnue-features", "nnue-format", "nnue-model", "nnue-sparse-kernels"]),
    ("nnue-data", &["nnue-features", "nnue-ranks"]),
    ("nnue-eval", &["nnue-features", "nnue-format"]),
    ("nnue-plot", &["nnue-features", "nnue-format"]),
    ("nnue-uci", &["nnue-features"]),
    ("nnue-check", &["nnue-eval", "nnue-features", "nnue-format", "nnue-uci"]),
    ("nnue-codegen", &["nnue-eval", "nnue-features", "nnue-format"]),
    ("nnue-games", &["nnue-data", "nnue-features", "nnue-uci"]),
    ("nnue-selfplay", &["nnue-data", "nnue-eval", "nnue-features", "nnue-games", "nnue-uci"]),
    (
        "nnue-train",
        &[
            "nnue-data",
            "nnue-eval",
            "nnue-features",
            "nnue-format",
            "nnue-model",
            "nnue-pytorch-import",
            "nnue-quant",
            "nnue-ranks",
            "nnue-sparse-kernels",
        ],
    ),
];

/// The packages that are programs, and what only those may use.
const PROGRAMS: [&str; 3] = ["nnue-cli", "parser-checks", "xtask"];
const PROGRAM_ONLY_DEPENDENCIES: [&str; 3] = ["anyhow", "clap", "indicatif"];

pub(crate) fn check() -> Result<()> {
    for package in metadata::list_packages(&["--no-deps"])? {
        if !PROGRAMS.contains(&package.name.as_str()) {
            check_edges(&package)?;
        }
    }
    process::output(cargo().args(["deny", "--version"]))
        .context("the check of dependencies needs `cargo install --locked cargo-deny`")?;
    // Advisories are left out, since they need the network and change without a commit.
    process::run(cargo().args(["deny", "--locked", "--workspace", "check", "licenses", "bans", "sources"]))
}

fn check_edges(library: &Package) -> Result<()> {
    let Some((_, allowed)) = EDGES.iter().find(|(name, _)| *name == library.name) else {
        bail!("{}: EDGES has no entry for {}", file!(), library.name);
    };
    for Dependency { name, path, .. } in library.dependencies.iter().filter(|dependency| dependency.kind.is_none()) {
        let permitted = match path {
            Some(_) => allowed.contains(&name.as_str()),
            None => !PROGRAM_ONLY_DEPENDENCIES.contains(&name.as_str()),
        };
        ensure!(permitted, "{} must not depend on {name}", library.name);
    }
    Ok(())
}
