//! NCCL bindings. The library is loaded on first use, so that single-GPU runs do not need it.
//!
//! The declarations are those of `nccl.h`, in which they are the same for all of version 2.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use cust::sys::CUstream;
use libloading::Library;

use crate::Error;
use crate::cuda::CudaError;

const LIBRARY_NAME: &str = "libnccl.so.2";

pub(super) type Status = c_int;
pub(super) type Communicator = *mut c_void;
/// Source, target, count, type, operation.
pub(super) type Reduce = unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Communicator, CUstream) -> Status;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct UniqueId(pub(super) [u8; 128]);

pub(super) struct Functions {
    pub(super) get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    pub(super) init_rank: unsafe extern "C" fn(*mut Communicator, c_int, UniqueId, c_int) -> Status,
    pub(super) abort: unsafe extern "C" fn(Communicator) -> Status,
    pub(super) group_start: unsafe extern "C" fn() -> Status,
    pub(super) group_end: unsafe extern "C" fn() -> Status,
    pub(super) all_reduce: Reduce,
    pub(super) reduce_scatter: Reduce,
    pub(super) all_gather: unsafe extern "C" fn(u64, u64, usize, c_int, Communicator, CUstream) -> Status,
    get_async_error: unsafe extern "C" fn(Communicator, *mut Status) -> Status,
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
    _library: Library,
}

static FUNCTIONS: LazyLock<Result<Functions, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: loading NCCL has no precondition, and each field has the type of its function.
    unsafe {
        let library = Library::new(LIBRARY_NAME)?;
        Ok(Functions {
            get_unique_id: *library.get(b"ncclGetUniqueId")?,
            init_rank: *library.get(b"ncclCommInitRank")?,
            abort: *library.get(b"ncclCommAbort")?,
            group_start: *library.get(b"ncclGroupStart")?,
            group_end: *library.get(b"ncclGroupEnd")?,
            all_reduce: *library.get(b"ncclAllReduce")?,
            reduce_scatter: *library.get(b"ncclReduceScatter")?,
            all_gather: *library.get(b"ncclAllGather")?,
            get_async_error: *library.get(b"ncclCommGetAsyncError")?,
            error_string: *library.get(b"ncclGetErrorString")?,
            _library: library,
        })
    }
});

impl Functions {
    pub(super) fn get() -> Result<&'static Self, CudaError> {
        FUNCTIONS.as_ref().map_err(|error| CudaError::NoNccl(error.to_string()))
    }

    pub(super) fn check(&self, action: &'static str, status: Status) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: for any status, NCCL returns a NUL-terminated string that it owns.
        let text = unsafe { CStr::from_ptr((self.error_string)(status)) };
        let reason = format!("{} (code {status})", text.to_string_lossy());
        Err(CudaError::Nccl { action, reason }.into())
    }
}

/// Fails if an operation has failed since it was queued. `communicator` must be that of a session.
pub(super) fn check_async_error(communicator: Communicator) -> Result<(), Error> {
    let (functions, action, mut status) = (Functions::get()?, "exchange data with the other GPUs", 0);
    // SAFETY: a session holds its communicator only while that is alive.
    functions.check(action, unsafe { (functions.get_async_error)(communicator, &mut status) })?;
    functions.check(action, status)
}
