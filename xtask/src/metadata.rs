//! The output of `cargo metadata`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use crate::process::{self, cargo};

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) authors: Vec<String>,
    pub(crate) license: Option<String>,
    /// `None` for workspace packages.
    pub(crate) source: Option<String>,
    pub(crate) manifest_path: PathBuf,
    pub(crate) dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    /// `None` unless it is for tests or a build script.
    pub(crate) kind: Option<String>,
    /// `Some` for workspace packages.
    pub(crate) path: Option<String>,
}

pub(crate) fn list_packages(arguments: &[&str]) -> Result<Vec<Package>> {
    let json = process::output(cargo().args(["metadata", "--format-version=1"]).args(arguments))?;
    Ok(serde_json::from_str::<Metadata>(&json)?.packages)
}
