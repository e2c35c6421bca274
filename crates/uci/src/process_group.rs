//! A child process together with every process that it starts.

use std::io;
use std::process::{Child, Command, ExitStatus};

/// The group does not receive the terminal's Ctrl-C, so the parent decides when it ends.
pub(crate) struct ProcessGroup {
    pub(crate) leader: Child,
    #[cfg(windows)]
    job: windows::JobObject,
}

impl ProcessGroup {
    #[cfg(not(windows))]
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        Ok(Self { leader: command.spawn()? })
    }

    #[cfg(windows)]
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        let job = windows::JobObject::create()?;
        Ok(Self { leader: job.spawn(command)?, job })
    }

    /// Kills every process of the group, and waits for the leader.
    pub(crate) fn kill(&mut self) -> io::Result<ExitStatus> {
        #[cfg(unix)]
        {
            use rustix::process::{self, Pid, Signal};
            // This fails if the whole group has exited.
            let _ = process::kill_process_group(Pid::from_child(&self.leader), Signal::KILL);
        }
        #[cfg(windows)]
        self.job.terminate()?;
        self.leader.kill()?;
        self.leader.wait()
    }
}

#[cfg(windows)]
#[allow(unsafe_code, reason = "the standard library has no job objects")]
mod windows {
    use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
    use std::os::windows::process::CommandExt;
    use std::process::{Child, Command};
    use std::{io, ptr};

    use windows_sys::Win32::System::JobObjects::{AssignProcessToJobObject, CreateJobObjectW, TerminateJobObject};
    use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

    pub(super) struct JobObject(OwnedHandle);

    impl JobObject {
        pub(super) fn create() -> io::Result<Self> {
            // SAFETY: both arguments are optional, and the result is null or a new handle.
            let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
            handle.try_into().map(Self).map_err(|_| io::Error::last_os_error())
        }

        pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
            // With a hidden console of its own, the child receives no event of the user's console.
            let child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
            // SAFETY: both handles are open.
            // This fails if the child has already exited, which the caller detects by waiting.
            unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) };
            Ok(child)
        }

        pub(super) fn terminate(&self) -> io::Result<()> {
            // SAFETY: the handle is open.
            match unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) } {
                0 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::process::Stdio;

    use super::*;
    use crate::shell;

    #[test]
    fn killing_ends_the_children_of_the_leader() {
        // The inner shell waits for a line, and keeps stdout open for as long as it runs.
        let script = match cfg!(windows) {
            true => r#"cmd /d /c "echo started& set /p line=& echo survived""#,
            false => "sh -c 'echo started; read line; echo survived'; exit",
        };
        let mut command = shell::create_command(script);
        let mut group = ProcessGroup::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).unwrap();
        let mut stdin = group.leader.stdin.take().unwrap();
        let (mut stdout, mut output) = (BufReader::new(group.leader.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut output).unwrap();
        assert!(!group.kill().unwrap().success());
        // This fails if no process is left to read it.
        let _ = stdin.write_all(b"line\r\n");
        stdout.read_to_string(&mut output).unwrap();
        assert_eq!(output.trim(), "started");
    }
}
