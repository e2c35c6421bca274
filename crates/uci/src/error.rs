//! Engine errors.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

/// An engine's failure.
#[derive(Debug, thiserror::Error)]
#[error("the engine {program} {kind}")]
pub struct Error {
    /// The program as it was started.
    pub program: String,
    /// The kind of failure.
    pub kind: ErrorKind,
}

/// The kind of an engine's failure, or of an invalid request to it.
#[derive(Debug, thiserror::Error)]
pub enum ErrorKind {
    /// The process did not start.
    #[error("could not be started: {0}")]
    Start(io::Error),
    /// The program was given without a directory, and is not on the `PATH`.
    #[error("could not be started: it is not on the PATH; give its directory too")]
    NotOnPath,
    /// The process exited or closed its pipes.
    #[error("ended ({status}) after the command {command:?}; its last output was {last_output:?}")]
    Exited {
        /// Its exit status.
        status: ExitStatus,
        /// The last command sent.
        command: String,
        /// Its last line on stdout or stderr, which often gives the reason.
        last_output: String,
    },
    /// The expected response did not arrive in time.
    #[error("did not answer {command:?} within {timeout:?}")]
    Timeout {
        /// The last command sent.
        command: String,
        /// The timeout that expired.
        timeout: Duration,
    },
    /// The flag given to [`Engine::start_interruptible`](crate::Engine::start_interruptible) was set.
    #[error("was interrupted")]
    Interrupted,
    /// The engine did not declare an option of this name.
    #[error("has no option {name:?}; its options are: {}", known.join(", "))]
    UnknownOption {
        /// The requested name.
        name: String,
        /// The names it declared.
        known: Vec<String>,
    },
    /// A value is not of the kind that the engine declared for its option.
    #[error("takes {expected} for {name:?}, not {value:?}")]
    InvalidValue {
        /// The option.
        name: String,
        /// The requested value.
        value: String,
        /// A description of the allowed values.
        expected: String,
    },
    /// A command contains a line break, so the engine would read it as two.
    #[error("cannot be sent {0:?}, which holds a line break")]
    LineBreak(String),
    /// Waiting for the process failed.
    #[error("could not be waited for: {0}")]
    Wait(io::Error),
}
