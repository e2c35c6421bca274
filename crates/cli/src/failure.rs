//! Error reporting and exit codes.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

/// Every exit code but 0, as `docs/commands.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Failed = 1,
    Usage = 2,
    Stopped = 3,
    SprtFailed = 4,
    SprtUndecided = 5,
}

#[derive(Debug)]
struct StatusError {
    status: Status,
    message: String,
}

impl fmt::Display for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for StatusError {}

/// An error that exits with `status`, whatever context is added.
pub(crate) fn with_status(status: Status, message: impl fmt::Display) -> anyhow::Error {
    let message = message.to_string();
    StatusError { status, message }.into()
}

/// A usage error that is detected after argument parsing.
pub(crate) fn usage(message: impl fmt::Display) -> anyhow::Error {
    with_status(Status::Usage, message)
}

/// The error of a command that a signal or a time limit stopped early. `message` says what was saved.
pub(crate) fn stopped(message: impl fmt::Display) -> anyhow::Error {
    with_status(Status::Stopped, message)
}

pub(crate) fn is_stopped(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &StatusError| error.status == Status::Stopped)
}

/// Converts recipe errors and changed-data errors to usage errors, and passes others through.
pub(crate) fn to_usage_error(error: nnue_train::Error) -> anyhow::Error {
    match error {
        nnue_train::Error::Recipe(error) if error.is_inexact_growth() => {
            usage(format_args!("{error}. To learn from the old net instead, train the new architecture with --teacher"))
        }
        nnue_train::Error::Recipe(error) => usage(error),
        error @ nnue_train::Error::DataChanged(_) => usage(error),
        other => other.into(),
    }
}

/// Prints the error and chooses the exit code.
///
/// A closed pipe, as after `| head`, is not a failure. For that to work, commands write results with
/// `writeln!(stdout, ..)?`; `println!` would panic.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    // Only a bare error is stdout's: one with context may be from the pipe to an engine.
    let cause = error.chain().next().and_then(|cause| cause.downcast_ref::<io::Error>());
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let (status, text) = match error.downcast_ref() {
        Some(StatusError { status, message }) => match status {
            Status::Failed | Status::Usage => (*status, format!("error: {error:#}")),
            Status::Stopped => (*status, format!("stopped early: {message}")),
            Status::SprtFailed | Status::SprtUndecided => (*status, message.clone()),
        },
        None => (Status::Failed, format!("error: {error:#}")),
    };
    // A write error on stderr cannot be reported.
    let _ = writeln!(io::stderr(), "{text}");
    ExitCode::from(status as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_map_to_exit_codes() {
        let broken_pipe = || anyhow::Error::from(io::Error::from(io::ErrorKind::BrokenPipe));
        assert_eq!(report(&usage("bad flag").context("in a recipe")), ExitCode::from(2));
        assert_eq!(report(&stopped("saved").context("in a stage")), ExitCode::from(3));
        assert_eq!(report(&broken_pipe()), ExitCode::SUCCESS);
        assert_eq!(report(&broken_pipe().context("the engine quit")), ExitCode::FAILURE);
    }
}
