//! The rule for stop signals, which `docs/commands.md` states.
//!
//! `main` installs the handlers, so every command exits with [`Status::Stopped`] within about a
//! second. A long loop calls [`check`], which lets destructors run first. A command that has work to
//! save calls [`defer_exit`], and then ends by itself with [`failure::stopped`].

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{io, thread};

use signal_hook::low_level;

use crate::failure::{self, Status};
use crate::temporary;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The time that a command has to unwind. A second SIGINT within it is part of the first request:
/// `timeout` signals both the process and its group.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const STOPPED_BY_SIGNAL: &str = "a signal ended the command before it finished";

static STOP_REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Set by Ctrl-C alone.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static EXIT_DEFERRED: AtomicBool = AtomicBool::new(false);

pub(crate) fn install_handlers() -> io::Result<()> {
    platform::register_handlers()?;
    let watchdog = thread::Builder::new().stack_size(256 << 10);
    watchdog.spawn(enforce_exit)?;
    Ok(())
}

/// The flag that every stop signal sets.
pub(crate) fn get_flag() -> Arc<AtomicBool> {
    STOP_REQUESTED.clone()
}

pub(crate) fn is_requested() -> bool {
    STOP_REQUESTED.load(Ordering::SeqCst)
}

/// Fails with [`Status::Stopped`] once a stop signal has arrived.
pub(crate) fn check() -> anyhow::Result<()> {
    match is_requested() {
        true => Err(failure::stopped(STOPPED_BY_SIGNAL)),
        false => Ok(()),
    }
}

/// From now on a stop signal only sets the returned flag, and the caller may take any time to save
/// its work. A second Ctrl-C still ends the process.
pub(crate) fn defer_exit() -> Arc<AtomicBool> {
    EXIT_DEFERRED.store(true, Ordering::SeqCst);
    get_flag()
}

/// Ends a process that does not end by itself, such as one that is blocked on a pipe.
fn enforce_exit() {
    let is_deferred = || EXIT_DEFERRED.load(Ordering::SeqCst);
    wait_until_set(&STOP_REQUESTED);
    if is_deferred() || temporary::has_live_paths() {
        thread::sleep(GRACE_PERIOD);
    }
    if is_deferred() {
        INTERRUPTED.store(false, Ordering::SeqCst);
        wait_until_set(&INTERRUPTED);
        temporary::remove_all_before_exit();
        // Death by the signal tells the caller that the work may not have been saved.
        platform::exit_as_interrupted();
    } else {
        temporary::remove_all_before_exit();
        // Writing to a full pipe blocks, and must not keep the process alive.
        let report = || failure::report(&failure::stopped(STOPPED_BY_SIGNAL));
        let _ = thread::Builder::new().spawn(report);
        thread::sleep(POLL_INTERVAL);
    }
    low_level::exit(Status::Stopped as i32);
}

fn wait_until_set(flag: &AtomicBool) {
    while !flag.load(Ordering::SeqCst) {
        thread::sleep(POLL_INTERVAL);
    }
}
