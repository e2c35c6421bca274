//! Loads the driver at run time, so that a program starts without it.
//!
//! The functions here have the names that cust links to, and pass each call on to the driver. cust
//! declares results as a closed enum, in which a code of a later CUDA would be undefined behavior.
//! So they read a `u32`, keep it for [`get_last_error`], and return only values that the enum has.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt::Display;
use std::ptr;
use std::sync::LazyLock;

use cust::sys::{self, *};
use libloading::Library;

use crate::Error;
use crate::cuda::CudaError;

const LIBRARY_NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const STUB_LIBRARY: u32 = CUresult::CUDA_ERROR_STUB_LIBRARY as u32;
/// The results that callers act on.
const PASSED_RESULTS: [CUresult; 4] = [
    CUresult::CUDA_SUCCESS,
    CUresult::CUDA_ERROR_OUT_OF_MEMORY,
    CUresult::CUDA_ERROR_NO_DEVICE,
    CUresult::CUDA_ERROR_NOT_READY,
];

static LIBRARY: LazyLock<Result<Library, libloading::Error>> =
    // SAFETY: loading the driver has no precondition.
    LazyLock::new(|| unsafe { Library::new(LIBRARY_NAME) });

thread_local! {
    /// Of this thread's last failed call: the driver's code, or the function that the driver lacks.
    static LAST_FAILURE: Cell<Result<u32, &'static str>> = const { Cell::new(Ok(0)) };
}

/// # Safety
///
/// `F` must be the function's type.
unsafe fn find_function<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller guarantees the type, and the library is never unloaded.
    unsafe { LIBRARY.as_ref().ok()?.get(name.as_bytes()).ok().map(|symbol| *symbol) }
}

fn to_result(outcome: Result<u32, &'static str>) -> CUresult {
    if outcome != Ok(0) {
        LAST_FAILURE.set(outcome);
    }
    let passed = PASSED_RESULTS.into_iter().find(|&result| Ok(result as u32) == outcome);
    passed.unwrap_or(CUresult::CUDA_ERROR_UNKNOWN)
}

/// The error of this thread's last failed call, which was made to `action`.
pub(super) fn get_last_error(action: impl Display) -> Error {
    let error = match (&*LIBRARY, LAST_FAILURE.get()) {
        (Err(error), _) => CudaError::NoDriver(error.to_string()),
        (_, Err(function)) => CudaError::MissingFunction(function),
        (_, Ok(STUB_LIBRARY)) => CudaError::StubDriver,
        (_, Ok(code)) => CudaError::Driver { action: action.to_string(), reason: describe_code(code), code },
    };
    error.into()
}

fn describe_code(code: u32) -> String {
    type GetErrorString = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
    let mut text = ptr::null();
    // SAFETY: that is the function's type. It leaves `text` null or points it at a terminated string.
    let text = unsafe {
        if let Some(get_error_string) = find_function::<GetErrorString>("cuGetErrorString") {
            get_error_string(code, &mut text);
        }
        text.as_ref().map_or(c"no description", |text| CStr::from_ptr(text))
    };
    text.to_string_lossy().into()
}

macro_rules! forward {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        // Otherwise a library that links the driver, such as MPI's, would bind to this function.
        #[cfg(target_os = "linux")]
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> CUresult {
            const _: unsafe extern "C" fn($($type),*) -> CUresult = sys::$name;
            type Function = unsafe extern "C" fn($($type),*) -> u32;
            // SAFETY: the constant above checks the parameters against cust's declaration.
            static FUNCTION: LazyLock<Option<Function>> = LazyLock::new(|| unsafe { find_function(stringify!($name)) });
            // SAFETY: the caller meets the conditions of the driver's function.
            let code = FUNCTION.map(|function| unsafe { function($($parameter),*) });
            to_result(code.ok_or(stringify!($name)))
        }
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxSetCurrent(context: CUcontext);

    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option, values: *mut *mut c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuModuleUnload(module: CUmodule);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );

    cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
    cuGraphAddKernelNode(
        node: *mut CUgraphNode, graph: CUgraph, dependencies: *const CUgraphNode, count: usize, parameters: *const CUDA_KERNEL_NODE_PARAMS
    );
    cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    cuGraphExecDestroy(executable: CUgraphExec);
    cuGraphDestroy(graph: CUgraph);

    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamQuery(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuEventDestroy_v2(event: CUevent);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemAllocHost_v2(address: *mut *mut c_void, bytes: usize);
    cuMemFreeHost(address: *mut c_void);
    cuMemsetD8Async(target: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);
    cuMemcpyHtoDAsync_v2(target: CUdeviceptr, source: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(target: *mut c_void, source: CUdeviceptr, bytes: usize, stream: CUstream);
}
