//! A command in the background, which a test polls and signals. It is killed when dropped.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(120);
/// Short enough to catch a run while it saves a checkpoint.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

pub(crate) struct BackgroundProcess {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

pub(crate) struct ProcessOutput {
    /// `None` after death by a signal.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl BackgroundProcess {
    /// Its standard input is a pipe that stays open and empty.
    pub(crate) fn start(command: &assert_cmd::Command) -> Self {
        // Under nohup the child would inherit an ignored SIGHUP, whereas exec resets a handled one.
        #[cfg(unix)]
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGHUP, std::sync::Arc::new(true.into()))
            .unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let variables = command.get_envs();
        let child = Command::new(command.get_program())
            .args(command.get_args())
            .envs(variables.filter_map(|(name, value)| Some((name, value?))))
            .current_dir(command.get_current_dir().unwrap())
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn();
        Self { child: child.unwrap(), stdout, stderr }
    }

    /// Fails if the command exits first.
    #[track_caller]
    pub(crate) fn wait_until(&mut self, condition: impl Fn() -> bool) {
        wait_until(|| {
            let status = self.child.try_wait().unwrap();
            assert_eq!(status, None, "{}", fs::read_to_string(&self.stderr).unwrap());
            condition()
        });
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub(crate) fn stop_with(self, signals: &str) -> ProcessOutput {
        send_signals(self.id(), signals);
        self.wait_for_exit()
    }

    #[track_caller]
    pub(crate) fn wait_for_exit(mut self) -> ProcessOutput {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        ProcessOutput {
            code: self.child.wait().unwrap().code(),
            stdout: fs::read_to_string(&self.stdout).unwrap(),
            stderr: fs::read_to_string(&self.stderr).unwrap(),
        }
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// `signals` are names such as `INT`, which are sent in quick succession.
pub(crate) fn send_signals(process_id: u32, signals: &str) {
    let script = format!("for name in {signals}; do kill -s $name {process_id}; done");
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "timed out");
        sleep(POLL_INTERVAL);
    }
}

/// `command`, started by a shell that first runs `setup`.
pub(crate) fn run_after_shell_setup(setup: &str, command: &assert_cmd::Command) -> assert_cmd::Command {
    let mut shell = assert_cmd::Command::new("bash");
    shell.args(["-c", &format!("{setup}; exec \"$@\""), "bash"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap());
    shell
}
