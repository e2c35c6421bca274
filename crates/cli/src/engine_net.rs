//! Preparing a net file for an engine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nnue_format::{AnyNetwork, NetworkSpec, Preset};
use nnue_uci::{Engine, NetSlot};

use crate::temporary::TemporaryPath;

/// Returns the slot of `engine` that takes a net of `spec`.
pub(crate) fn select_slot(spec: &NetworkSpec, engine: &Engine) -> NetSlot {
    NetSlot::select(spec.transformer.width == Preset::Small.architecture().l1, engine)
}

/// Returns a path from which an engine can load `exported`, or else the file at `path`.
///
/// The result is absolute, and has no whitespace that UCI's tokenization would change.
pub(crate) fn prepare_file(path: &Path, exported: Option<&AnyNetwork>, directory: &TemporaryPath) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)?;
    let words: Vec<_> = absolute.to_str().unwrap_or_default().split_whitespace().collect();
    if exported.is_none() && *absolute.as_os_str() == *words.join(" ") {
        return Ok(absolute);
    }
    write_copy(path, exported, directory.path())
}

/// Writes `exported`, or else a copy of the file at `path`, to `directory`, with any layout description beside it.
pub(crate) fn write_copy(path: &Path, exported: Option<&AnyNetwork>, directory: &Path) -> Result<PathBuf> {
    let copy = directory.join("net.nnue");
    let [description, description_copy] = [path, &copy].map(nnue_train::get_layout_description_path);
    let copy_file =
        |from: &Path, to: &Path| fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()));
    if let Some(network) = exported {
        nnue_train::save_net(&copy, network)?;
        nnue_train::save_layout_description(&description_copy, network)?;
    } else {
        copy_file(path, &copy)?;
        if description.is_file() {
            copy_file(&description, &description_copy)?;
        }
    }
    Ok(copy)
}
