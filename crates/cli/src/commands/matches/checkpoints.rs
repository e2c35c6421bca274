//! Finding the checkpoints and nets in a directory.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nnue_train::{Checkpoint, RunFolder, get_layout_description_path};

const EXTENSIONS: [&str; 4] = ["safetensors", "nnue", "ckpt", "pt"];

/// One or more files of weights, by name, with the run's last at the end and its copies left out.
pub(super) fn list_checkpoints(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for directory in [&directory.join(RunFolder::CHECKPOINTS), directory] {
        if directory.is_dir() {
            let entries = fs::read_dir(directory).with_context(|| directory.display().to_string())?;
            files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_weights_file(path)));
        }
    }
    let is_last = |path: &Path| path.file_stem().is_some_and(|stem| stem == "last");
    files.sort_by_cached_key(|path| (is_last(path), compute_sort_key(path), path.clone()));
    let last = directory.join(RunFolder::LAST_CHECKPOINT);
    let read_state = |path: &Path| Some(Checkpoint::open(path).ok()?.training().ok()?.1.clone());
    if let last_state @ Some(_) = read_state(&last) {
        files.retain(|path| *path == last || (!is_last(path) && read_state(path) != last_state));
    }
    ensure!(!files.is_empty(), "{} holds no checkpoints or nets", directory.display());
    Ok(files)
}

/// The path's bytes, with each number preceded by its length, so that `epoch-10` follows `epoch-9`.
fn compute_sort_key(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let runs = path.as_os_str().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

fn is_weights_file(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = path.extension().unwrap_or_default();
    let has_known_extension = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    // Training data may end in `.bin` too, but only a net has a layout description.
    let is_described = extension.eq_ignore_ascii_case("bin") && get_layout_description_path(path).is_file();
    !is_hidden && path.is_file() && (has_known_extension || is_described)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let names = ["stage-2-epoch-9999", "stage-2-epoch-10000", "stage-10-epoch-0001"];
        assert!(names.map(|name| compute_sort_key(name.as_ref())).is_sorted());
    }
}
