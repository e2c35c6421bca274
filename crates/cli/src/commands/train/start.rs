//! Where a run starts from, and the directory that it gets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nnue_train::{Checkpoint, Recipe, RunFolder, State, is_torch_file};

use crate::output::format_write_error;
use crate::progress::print_diagnostic;
use crate::{failure, recipe_file};

const DEFAULT_PARENT_DIRECTORY: &str = "runs";

#[derive(Clone, clap::Args)]
pub(super) struct StartFlags {
    /// The directory for checkpoints, the net and metrics [default: a new one in runs/]
    #[arg(long, alias = "default-root-dir", value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the run in DIR, or in --out, exactly and with its own recipe
    #[arg(long, value_name = "DIR", conflicts_with = "resume_from_checkpoint")]
    resume: Option<Option<PathBuf>>,
    /// Continue from a checkpoint, with any changes that --config or flags make to its recipe; a .ckpt of
    /// nnue-pytorch needs all its flags again
    #[arg(long, value_name = "FILE")]
    resume_from_checkpoint: Option<PathBuf>,
}

/// The checkpoint and recipe that the flags refer to.
pub(super) struct StartState {
    pub(super) checkpoint: Option<Checkpoint>,
    /// A `.ckpt` of nnue-pytorch to continue instead.
    pub(super) torch_checkpoint: Option<PathBuf>,
    /// The recipe of the run that is continued.
    pub(super) recipe: Option<Recipe>,
    /// Whether that recipe must stay as it is.
    pub(super) is_exact: bool,
    pub(super) destination: RunDestination,
}

/// The directory of a run, before it is locked.
pub(super) struct RunDestination {
    out: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
    /// What that checkpoint held when it was opened, before the directory was locked.
    state: Option<State>,
    /// The directory holds a run that was killed before its first checkpoint.
    is_restart: bool,
}

impl StartFlags {
    pub(super) fn open(self) -> Result<StartState> {
        let is_exact = self.resume.is_some();
        let out = match (self.resume.flatten(), self.out) {
            (Some(run), Some(out)) if run != out => {
                let run = run.display();
                return Err(failure::usage(format!(
                    "--resume took {run} as the run's directory, but --out names another; \
                     give only one, and put data files before --resume"
                )));
            }
            (Some(run), _) if run.is_file() => {
                return Err(failure::usage(
                    "--resume takes a run's directory; for a file, use --resume-from-checkpoint",
                ));
            }
            (None, None) if is_exact => {
                return Err(failure::usage("give the run's directory: --resume DIR"));
            }
            (run, out) => run.or(out),
        };
        let run = out.as_deref().filter(|_| is_exact);
        let mut path = self.resume_from_checkpoint;
        let torch_checkpoint = path.take_if(|path| is_torch_file(path));
        let path = path.or_else(|| RunFolder::find_newest_checkpoint(run?));
        let checkpoint = path.as_deref().map(Checkpoint::open).transpose()?;
        let recipe = match (&checkpoint, run.map(|run| run.join(RunFolder::CONFIG))) {
            (Some(checkpoint), _) => Some(checkpoint.training()?.0.clone()),
            (None, Some(config)) if config.exists() => Some(recipe_file::load_with_base(Recipe::default(), &config)?),
            (None, _) => None,
        };
        let destination = RunDestination {
            out,
            is_restart: checkpoint.is_none() && recipe.is_some(),
            state: checkpoint.as_ref().and_then(Checkpoint::state).cloned(),
            checkpoint: path,
        };
        Ok(StartState { checkpoint, torch_checkpoint, recipe, is_exact, destination })
    }
}

impl StartState {
    /// The directory that `--resume` names, if it holds no run.
    pub(super) fn get_missing_run_directory(&self) -> Option<&Path> {
        self.destination.out.as_deref().filter(|_| self.is_exact && self.recipe.is_none())
    }
}

impl RunDestination {
    /// Fails where [`Self::acquire`] would, but leaves no file or directory.
    pub(super) fn check_available(&self) -> Result<()> {
        let path = self.out.as_deref().unwrap_or(Path::new(DEFAULT_PARENT_DIRECTORY));
        // An anonymous file shows whether the directory could be created or written.
        let existing_ancestor = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(existing_ancestor).with_context(|| format_write_error(path))?;
        let check = |path: &PathBuf| RunFolder::check_available(path, self.checkpoint.as_deref(), self.is_restart);
        Ok(self.out.iter().try_for_each(check)?)
    }

    pub(super) fn acquire(&self) -> Result<RunFolder> {
        let directory = match &self.out {
            Some(path) if self.is_restart => {
                let directory = RunFolder::open_for_restart(path)?;
                print_diagnostic("note: the run has no checkpoint yet, so it starts from its first step");
                directory
            }
            Some(path) => RunFolder::at(path, self.checkpoint.as_deref())?,
            None => RunFolder::create_numbered(Path::new(DEFAULT_PARENT_DIRECTORY))?,
        };
        // Another trainer may have saved and exited since the checkpoint was opened.
        if let Some(path) = self.checkpoint.as_deref().filter(|&path| *path == directory.last_checkpoint())
            && Checkpoint::open(path)?.state() != self.state.as_ref()
        {
            anyhow::bail!("another run has just replaced {}; start this one again", path.display());
        }
        if let Some(path) = directory.abandoned_branch() {
            print_diagnostic(format_args!(
                "note: the run goes back to an earlier checkpoint; all that came after it is kept in {}",
                path.display()
            ));
        }
        Ok(directory)
    }
}
