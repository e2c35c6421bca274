//! Resuming a run in place from a checkpoint that is not its newest.

use std::fs;
use std::path::{Path, PathBuf};

use nnue_model::Source;

use crate::atomic::copy_file;
use crate::run_files::{CHECKPOINTS, CONFIG, LAST_CHECKPOINT, LAST_FILES, METRICS, SavePoint, SavedFile, list_files};
use crate::{Checkpoint, Error, Recipe, State};

const ABANDONED: &str = "abandoned";

/// Moves all that was saved after `resumed` to a new run directory, `abandoned/N`, and returns
/// that. It gets copies of the recipe and the metrics, so that it can be resumed too.
pub(super) fn move_abandoned_branch(run_directory: &Path, resumed: &Path) -> Result<Option<PathBuf>, Error> {
    let Some(later_files) = list_abandoned_files(run_directory, resumed)? else {
        return Ok(None);
    };
    let branch = (1..)
        .map(|number: u64| run_directory.join(ABANDONED).join(number.to_string()))
        .find(|path| !path.exists())
        .expect("there are more numbers than directories");
    fs::create_dir_all(branch.join(CHECKPOINTS)).map_err(Error::from_write(&branch))?;
    let existing = |names: &[&str]| -> Vec<PathBuf> {
        let paths = names.iter().map(|name| run_directory.join(name));
        paths.filter(|path| path.exists()).collect()
    };
    let get_destination = |path: &Path| branch.join(path.strip_prefix(run_directory).unwrap_or(path));
    for path in existing(&[CONFIG, METRICS]) {
        copy_file(&path, &get_destination(&path))?;
    }
    // The newest checkpoint moves last: if this is interrupted, `--resume` still finds it.
    for path in later_files.into_iter().map(|file| file.path).chain(existing(&LAST_FILES)) {
        let destination = get_destination(&path);
        if is_same_path(&path, resumed) {
            copy_file(&path, &destination)?;
        } else {
            fs::rename(&path, &destination).map_err(Error::from_write(&destination))?;
        }
    }
    Ok(Some(branch))
}

/// The saved files that continuing from `resumed` abandons, besides the newest checkpoint and its net; `None` if
/// it abandons nothing.
pub(super) fn list_abandoned_files(run_directory: &Path, resumed: &Path) -> Result<Option<Vec<SavedFile>>, Error> {
    let resumed = Checkpoint::open_unverified(resumed)
        .map_err(|reason| Error::Checkpoint { path: resumed.to_owned(), reason })?;
    let (recipe, state) = resumed.training()?;
    let last_path = run_directory.join(LAST_CHECKPOINT);
    let is_resumed = |path: &Path| is_same_path(path, resumed.path());
    if is_resumed(&last_path) {
        return Ok(None);
    }
    // A missing or damaged file is a good reason to resume from another.
    if let Ok(last) = Checkpoint::open_unverified(&last_path)
        && Checkpoint::is_resumable(&last_path)
    {
        let (last_recipe, last_state) = last.training()?;
        let get_seed = |recipe: &Recipe| recipe.stages.first().map(|stage| stage.data.seed);
        // Later stages may add or drop virtual rows, which `check_compatible` allows.
        if get_seed(recipe) != get_seed(last_recipe) || resumed.model().check_compatible(last.model()).is_err() {
            return Err(Error::DirectoryNotEmpty(last_path));
        }
        if state == last_state {
            return Ok(None);
        }
    }
    let mut later_files = list_files(run_directory);
    later_files.retain(|file| may_be_overwritten(file, state));
    if !last_path.exists() && later_files.iter().all(|file| is_resumed(&file.path)) {
        return Ok(None);
    }
    Ok(Some(later_files))
}

fn is_same_path(first: &Path, second: &Path) -> bool {
    first.canonicalize().ok() == second.canonicalize().ok()
}

/// Whether a run that continues from `state` can write a file of this name.
fn may_be_overwritten(file: &SavedFile, state: &State) -> bool {
    (file.stage, file.point) >= (state.stage, SavePoint::Epoch(state.epochs))
}
