//! A child process that exchanges lines.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{mem, thread, vec};

use crate::ErrorKind;
use crate::process_group::ProcessGroup;

/// Longer lines are split. With the queue's size, this bounds the memory that a child's output can use.
const MAX_LINE_BYTES: u64 = 1 << 16;
const QUEUED_BATCHES: usize = 16;
const LINES_PER_BATCH: usize = 32;
/// How long a child may take to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The child's stdout and stderr arrive as one stream. Dropping this ends the child, and any
/// process that it started, such as the engine behind a wrapper script.
pub(crate) struct Process {
    group: ProcessGroup,
    exit_status: Option<ExitStatus>,
    interrupt: Arc<AtomicBool>,
    batches: Receiver<Vec<String>>,
    unread: vec::IntoIter<String>,
    last_command: String,
    last_output: String,
}

impl Process {
    pub(crate) fn start(mut command: Command, interrupt: Arc<AtomicBool>) -> io::Result<Self> {
        let (output, output_writer) = io::pipe()?;
        let group = ProcessGroup::spawn(
            command.stdin(Stdio::piped()).stderr(output_writer.try_clone()?).stdout(output_writer),
        )?;
        let (sender, batches) = mpsc::sync_channel(QUEUED_BATCHES);
        thread::spawn(move || forward_lines(output, &sender));
        Ok(Self {
            group,
            exit_status: None,
            interrupt,
            batches,
            unread: Vec::new().into_iter(),
            last_command: String::new(),
            last_output: String::new(),
        })
    }

    /// Write errors are ignored: the next wait detects a child that has exited, and reports its last output.
    pub(crate) fn send(&mut self, line: &str) -> Result<(), ErrorKind> {
        if line.contains(['\n', '\r']) {
            return Err(ErrorKind::LineBreak(line.to_owned()));
        }
        line.clone_into(&mut self.last_command);
        if let Some(input) = &mut self.group.leader.stdin {
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
        Ok(())
    }

    pub(crate) fn wait_for<T>(
        &mut self,
        timeout: Duration,
        mut parse_response: impl FnMut(&str) -> Option<T>,
    ) -> Result<T, ErrorKind> {
        let start = Instant::now();
        while let Some(remaining) = timeout.checked_sub(start.elapsed()) {
            self.check_interrupt()?;
            for line in &mut self.unread {
                self.last_output = line;
                if let Some(response) = parse_response(&self.last_output) {
                    return Ok(response);
                }
            }
            match self.batches.recv_timeout(remaining.min(INTERRUPT_POLL_INTERVAL)) {
                Ok(batch) => self.unread = batch.into_iter(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.terminate().map_err(ErrorKind::Wait)?;
                    // A scheduler signals every process of a job, and the child may be the first.
                    self.check_interrupt()?;
                    return Err(ErrorKind::Exited {
                        status,
                        command: self.last_command.clone(),
                        last_output: self.last_output.chars().take(200).collect(),
                    });
                }
            }
        }
        Err(ErrorKind::Timeout { command: self.last_command.clone(), timeout })
    }

    fn check_interrupt(&self) -> Result<(), ErrorKind> {
        match self.interrupt.load(Ordering::Relaxed) {
            true => Err(ErrorKind::Interrupted),
            false => Ok(()),
        }
    }

    fn terminate(&mut self) -> io::Result<ExitStatus> {
        // Once the process group has exited, its id may be reused.
        if let Some(status) = self.exit_status {
            return Ok(status);
        }
        self.group.leader.stdin = None;
        let start = Instant::now();
        while self.group.leader.try_wait()?.is_none() && start.elapsed() < EXIT_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(*self.exit_status.insert(self.group.kill()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // There is nothing more to try if this fails.
        let _ = self.terminate();
    }
}

/// `info depth` lines are batched with the next line of another kind, which avoids waking a thread for each.
fn forward_lines(output: impl Read, batches: &SyncSender<Vec<String>>) {
    let mut output = BufReader::new(output);
    let (mut bytes, mut batch) = (Vec::new(), Vec::new());
    while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes) {
        let line = String::from_utf8_lossy(&bytes).trim().to_owned();
        bytes.clear();
        if line.is_empty() {
            continue;
        }
        let can_buffer = line.starts_with("info depth ") && batch.len() < LINES_PER_BATCH;
        batch.push(line);
        if !can_buffer && batches.send(mem::take(&mut batch)).is_err() {
            return;
        }
    }
    // The receiver may have been dropped.
    let _ = batches.send(batch);
}
