//! Reporting a failed allocation, on which Rust would abort.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::failure::Status;

#[global_allocator]
static ALLOCATOR: ReportingAllocator = ReportingAllocator;
static EXITS_ON_FAILURE: AtomicBool = AtomicBool::new(false);

/// From now on a failed allocation ends the process with a message and exit code 1. Until then
/// it is returned, so that other commands can use `try_reserve`.
pub(super) fn exit_on_failed_allocation() {
    EXITS_ON_FAILURE.store(true, Ordering::Relaxed);
}

struct ReportingAllocator;

#[inline]
fn check_allocation(pointer: *mut u8, byte_count: usize) -> *mut u8 {
    if pointer.is_null() && EXITS_ON_FAILURE.load(Ordering::Relaxed) {
        // Formatting an integer to standard error allocates nothing.
        let _ = writeln!(
            io::stderr(),
            "error: cannot allocate {byte_count} bytes; raise the memory limit, or try a smaller network or batch"
        );
        signal_hook::low_level::exit(Status::Failed as i32);
    }
    pointer
}

// SAFETY: each method passes its arguments to `System` and returns its result, and none unwinds.
unsafe impl GlobalAlloc for ReportingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that `System` needs.
        check_allocation(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        check_allocation(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`; `pointer` came from `System`.
        check_allocation(unsafe { System.realloc(pointer, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}
