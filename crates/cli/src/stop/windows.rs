//! Console control events as stop signals.

#![allow(unsafe_code, reason = "the standard library has no console control handler")]

use std::sync::atomic::Ordering;
use std::{io, thread};

use signal_hook::low_level;
use windows_sys::Win32::Foundation::{STATUS_CONTROL_C_EXIT, TRUE};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use super::{INTERRUPTED, STOP_REQUESTED};

pub(super) fn register_handlers() -> io::Result<()> {
    // SAFETY: the handler is a function, so it outlives the registration, and any thread may call it.
    match unsafe { SetConsoleCtrlHandler(Some(handle_console_event), TRUE) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Ends the process as an unhandled Ctrl-C does.
pub(super) fn exit_as_interrupted() {
    low_level::exit(STATUS_CONTROL_C_EXIT);
}

/// Windows calls this on a new thread for each event.
extern "system" fn handle_console_event(event: u32) -> BOOL {
    let is_interrupt = matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT);
    INTERRUPTED.fetch_or(is_interrupt, Ordering::SeqCst);
    STOP_REQUESTED.store(true, Ordering::SeqCst);
    if is_interrupt {
        return TRUE;
    }
    // The console is closing, and Windows kills the process as soon as this returns.
    loop {
        thread::park();
    }
}
