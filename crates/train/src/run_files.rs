//! The names of the files in a run directory.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const LAST_CHECKPOINT: &str = "last.safetensors";
pub(crate) const LAST_NET: &str = "last.nnue";
pub(crate) const LAST_HEADERLESS_NET: &str = "last.bin";
pub(crate) const LAST_HEADERLESS_DESCRIPTION: &str = "last.bin.txt";
pub(crate) const LAST_FILES: [&str; 4] = [LAST_NET, LAST_HEADERLESS_NET, LAST_HEADERLESS_DESCRIPTION, LAST_CHECKPOINT];
pub(crate) const CHECKPOINTS: &str = "checkpoints";

/// The point in a stage at which a file was saved, in chronological order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SavePoint {
    /// The end of this epoch, counted from 0.
    Epoch(u64),
    StageEnd,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SavedFile {
    pub(crate) stage: usize,
    pub(crate) point: SavePoint,
    pub(crate) path: PathBuf,
}

/// Checkpoints, nets and net descriptions, oldest first.
pub(crate) fn list_files(run_directory: &Path) -> Vec<SavedFile> {
    let directory = run_directory.join(CHECKPOINTS);
    let parse_name = |name: String| {
        let (stage, suffix) = name.strip_prefix("stage-")?.split_once('-')?;
        let point = match suffix.strip_prefix("epoch-") {
            Some(rest) => SavePoint::Epoch(rest.strip_suffix(".safetensors")?.parse().ok()?),
            None => LAST_FILES.contains(&suffix).then_some(SavePoint::StageEnd)?,
        };
        Some(SavedFile { stage: stage.parse().ok()?, point, path: directory.join(&name) })
    };
    let mut files: Vec<_> = list_file_names(&directory).into_iter().flatten().filter_map(parse_name).collect();
    files.sort_unstable();
    files
}

/// Oldest first.
pub(crate) fn list_checkpoints(run_directory: &Path) -> Vec<SavedFile> {
    let mut files = list_files(run_directory);
    files.retain(|file| is_checkpoint(&file.path));
    files
}

pub(crate) fn is_checkpoint(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "safetensors")
}

pub(crate) fn list_file_names(directory: &Path) -> io::Result<impl Iterator<Item = String> + use<>> {
    let entries = fs::read_dir(directory)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()))
}
