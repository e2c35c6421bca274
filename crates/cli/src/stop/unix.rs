//! Which signals are stop signals.

#![allow(unsafe_code, reason = "only `sigaction` reports a signal's disposition")]

use std::ffi::c_int;
use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
use signal_hook::{flag, low_level};

use super::{INTERRUPTED, STOP_REQUESTED};

/// Schedulers announce a time limit with SIGUSR1, SIGUSR2 or SIGXCPU, and mpirun forwards SIGUSR1.
pub(super) fn register_handlers() -> io::Result<()> {
    flag::register(SIGINT, INTERRUPTED.clone())?;
    // A handler would undo `nohup`.
    let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU].into_iter().chain(hangup) {
        flag::register(signal, STOP_REQUESTED.clone())?;
    }
    Ok(())
}

/// Ends the process as an unhandled Ctrl-C does.
pub(super) fn exit_as_interrupted() {
    let _ = low_level::emulate_default_handler(SIGINT);
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all-zero bytes are a valid `sigaction`. With a null new action, the call only writes
    // the current one to `current`, which is live and exclusively borrowed.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
