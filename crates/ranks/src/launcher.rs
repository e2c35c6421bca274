//! Detection of process launchers, such as `mpirun`.

use std::{env, process};

use crate::{LaunchError, Ranks, mpi};

/// The environment variables in which OpenMPI, MPICH and Slurm store their process count.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The process count that a launcher has set, and the environment variable that holds it.
#[derive(Clone, Copy, Debug)]
pub struct LauncherInfo {
    /// The number of processes.
    pub processes: usize,
    /// The name of the environment variable.
    pub variable: &'static str,
}

impl LauncherInfo {
    /// Reads the environment. `None` unless a launcher has started more than one process.
    pub fn detect() -> Option<Self> {
        let read = |variable| {
            let processes = env::var(variable).ok()?.parse().ok()?;
            Some(Self { processes, variable })
        };
        SIZE_VARIABLES.into_iter().find_map(read).filter(|launcher| launcher.processes > 1)
    }

    /// Initializes MPI, and calls `body` with this process's rank and the name of its host.
    ///
    /// It finalizes MPI and returns only once that [`Ranks`] and all its duplicates have been dropped.
    ///
    /// # Errors
    ///
    /// If the `mpi` feature is disabled, or MPI cannot connect the launcher's processes with full thread support.
    pub fn run_rank<T>(self, body: impl FnOnce(Ranks, &str) -> T) -> Result<T, LaunchError> {
        mpi::run(self.processes, self.variable, body)
    }
}

/// Checks that this is not one of several processes of torchrun, each of which would train independently.
///
/// # Errors
///
/// If `RANK` is set and `WORLD_SIZE` is at least 2.
pub fn reject_torchrun() -> Result<(), LaunchError> {
    let world_size = env::var("WORLD_SIZE").ok().and_then(|size| size.trim().parse::<usize>().ok());
    match world_size.filter(|_| env::var_os("RANK").is_some()) {
        Some(world_size @ 2..) => Err(LaunchError::Torchrun { world_size }),
        _ => Ok(()),
    }
}

/// Terminates this process, and all other ranks if they are MPI's, with exit code 1.
pub fn abort() -> ! {
    mpi::abort();
    process::exit(1)
}
