//! Launch errors.

use std::string::FromUtf8Error;

/// The reason that a process cannot join the ranks that its launcher has started.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// The `mpi` feature is disabled.
    #[error(
        "this is one of {processes} processes of a launcher, but this build has no MPI, so each \
         would train independently; build with `--features mpi`, or unset {variable} if that is intended"
    )]
    MpiDisabled {
        /// The launcher's process count.
        processes: usize,
        /// The environment variable that holds that count.
        variable: &'static str,
    },
    /// MPI can be initialized only once in a process.
    #[error("MPI is already initialized")]
    AlreadyInitialized,
    /// The MPI library does not allow calls from several threads.
    #[error("this MPI library lacks MPI_THREAD_MULTIPLE, which the loader's threads need")]
    ThreadingUnsupported,
    /// MPI's world size is not the launcher's process count.
    #[error(
        "{variable} is {processes}, but MPI has connected {world_size} of the processes; start them with the \
         mpirun of the MPI that this was built with, or with `srun --mpi=pmix`"
    )]
    WorldSizeMismatch {
        /// The launcher's process count.
        processes: usize,
        /// The environment variable that holds that count.
        variable: &'static str,
        /// The number of processes that MPI has connected.
        world_size: usize,
    },
    /// The host's name is not UTF-8.
    #[error(transparent)]
    HostName(#[from] FromUtf8Error),
    /// The launcher is torchrun, which is not supported.
    #[error(
        "WORLD_SIZE is {world_size} and RANK is set, as under torchrun, so each process would train \
         independently (unset WORLD_SIZE if that is intended)"
    )]
    Torchrun {
        /// The value of `WORLD_SIZE`.
        world_size: usize,
    },
}
