//! Compiling an engine that embeds its net.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, fs, io, thread};

use crate::process_group::ProcessGroup;
use crate::shell;

/// Each placeholder, and the environment variable that holds its path.
const PLACEHOLDERS: [(&str, &str); 2] = [("{net}", "NNUE_NET"), ("{exe}", "NNUE_EXE")];
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const REPORTED_LOG_LINES: usize = 20;

/// A shell command that compiles the net file `{net}` into the executable `{exe}`.
///
/// The shell is `cmd` on Windows and `sh` elsewhere. The paths reach it as variables, so each stays within one
/// argument, whatever characters it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildCommand(String);

/// A [`BuildCommand`] is invalid, or did not produce an engine.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The command lacks `{net}` or `{exe}`.
    #[error("the build command must contain {0}, as in 'make EVALFILE={{net}} EXE={{exe}}'")]
    MissingPlaceholder(&'static str),
    /// The shell did not start, or its log could not be written.
    #[error("cannot run the build command with `{shell}`: {0}", shell = shell::NAME)]
    Io(#[from] io::Error),
    /// The command exited with a failure.
    #[error("the build command failed ({status}); its output ends with:\n{output}")]
    Failed {
        /// The shell's exit status.
        status: ExitStatus,
        /// The last lines of its stdout and stderr.
        output: String,
    },
    /// The command succeeded without creating the executable.
    #[error("the build command succeeded, but wrote no file to {{exe}}; its output ends with:\n{output}")]
    MissingExecutable {
        /// The last lines of its stdout and stderr.
        output: String,
    },
    /// The interrupt flag was set.
    #[error("the build command was interrupted")]
    Interrupted,
}

impl FromStr for BuildCommand {
    type Err = BuildError;

    fn from_str(text: &str) -> Result<Self, BuildError> {
        match PLACEHOLDERS.into_iter().find(|(placeholder, _)| !text.contains(placeholder)) {
            Some((placeholder, _)) => Err(BuildError::MissingPlaceholder(placeholder)),
            None => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for BuildCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl BuildCommand {
    /// Runs the command in the current directory, and writes its output to `log`. Setting `interrupt` kills it.
    ///
    /// # Errors
    ///
    /// If the command cannot be started, fails, is interrupted or does not create `executable`.
    pub fn run(&self, net: &Path, executable: &Path, log: &Path, interrupt: &AtomicBool) -> Result<(), BuildError> {
        let log_file = fs::File::create(log)?;
        let mut command = shell::create_command(&shell::replace_placeholders(&self.0, &PLACEHOLDERS));
        command.envs(
            PLACEHOLDERS.map(|(_, variable)| variable).into_iter().zip([net, executable].map(shell::format_path)),
        );
        let mut group =
            ProcessGroup::spawn(command.stdin(Stdio::null()).stderr(log_file.try_clone()?).stdout(log_file))?;
        let status = loop {
            if interrupt.load(Ordering::Relaxed) {
                group.kill()?;
                return Err(BuildError::Interrupted);
            }
            match group.leader.try_wait()? {
                Some(status) => break status,
                None => thread::sleep(POLL_INTERVAL),
            }
        };
        match (status.success(), executable.is_file()) {
            (true, true) => Ok(()),
            (true, false) => Err(BuildError::MissingExecutable { output: read_last_lines(log)? }),
            (false, _) => Err(BuildError::Failed { status, output: read_last_lines(log)? }),
        }
    }
}

fn read_last_lines(log: &Path) -> io::Result<String> {
    let bytes = fs::read(log)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(REPORTED_LOG_LINES)..].join("\n"))
}
