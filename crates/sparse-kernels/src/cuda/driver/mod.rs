//! The only code that talks to the CUDA driver. Where cust has no wrapper that fits (non-blocking
//! streams, reusable events, graphs, freeing on any thread), it uses cust's raw bindings.
#![allow(unsafe_code)]

mod event;
mod graph;
mod image;
mod launch;
mod library;
mod memory;
mod nccl;
mod nccl_library;
mod pinned;

use std::collections::HashMap;
use std::ffi::c_void;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr, thread};

use cust::context::{Context, CurrentContext};
use cust::device::{Device, DeviceAttribute};
use cust::error::CudaResult;
use cust::module::Module;
use cust::sys::{self, CUdevice_attribute, CUfunction_attribute, CUresult};
use cust::{CudaApiVersion, CudaFlags};

pub(super) use self::graph::GraphCache;
use self::image::Image;
pub(super) use self::launch::{LaunchList, Shape};
use self::library::get_last_error;
pub(super) use self::memory::{DeviceAllocator, Memory};
pub(super) use self::nccl::Nccl;
pub(super) use self::pinned::Pinned;
use super::arguments::{self, KERNELS};
use super::{CudaError, Version};
use crate::Error;

/// The kernels that take dynamic shared memory.
const SHARED_MEMORY_KERNELS: [&str; 6] = [
    arguments::SORT_TILES.name,
    arguments::SUM_TILE_RUNS_INTEGER.name,
    arguments::SUM_TILE_RUNS_FLOAT.name,
    arguments::HEAD_INTEGER.name,
    arguments::HEAD_FLOAT_TAIL.name,
    arguments::HEAD_FLOAT.name,
];
/// What those kernels may declare statically besides.
const MAX_STATIC_SHARED_BYTES: usize = 512;
/// Between two checks of NCCL's state, while a rank waits for its GPU.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// An NVIDIA GPU with the kernels loaded. Clones share it, and their work runs in the order in
/// which it was issued.
#[derive(Clone)]
pub struct Gpu(Arc<Session>);

struct Session {
    properties: Properties,
    kernels: HashMap<&'static str, sys::CUfunction>,
    compute: sys::CUstream,
    upload: sys::CUstream,
    /// NCCL's, while it connects this GPU to others.
    communicator: AtomicPtr<c_void>,
    /// Whether a call has failed while connected. The others may then wait for this GPU in NCCL
    /// forever, and freeing anything would wait for them.
    abandoned: AtomicBool,
    _module: Module,
    /// Dropped last.
    context: Context,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Session {}
// SAFETY: the driver locks internally, and no handle changes after `Gpu::open`.
unsafe impl Sync for Session {}

pub(super) struct Properties {
    name: String,
    ordinal: usize,
    pub(super) capability: Version,
    pub(super) multiprocessors: usize,
    pub(super) cache_bytes: usize,
    /// The most dynamic shared memory of one block.
    pub(super) shared_bytes: usize,
}

fn check(action: impl Display, status: CUresult) -> Result<(), Error> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(get_last_error(action)),
    }
}

/// cust's error has lost the driver's code.
fn check_cust<T>(action: impl Display, result: CudaResult<T>) -> Result<T, Error> {
    result.map_err(|_| get_last_error(action))
}

impl Properties {
    fn query(device: Device, ordinal: usize) -> Result<Self, Error> {
        let action = "describe the device";
        let get = |attribute| check_cust(action, device.get_attribute(attribute));
        let mut shared_bytes = 0;
        let limit = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        // SAFETY: `shared_bytes` can hold the value.
        check(action, unsafe { sys::cuDeviceGetAttribute(&mut shared_bytes, limit, device.as_raw()) })?;
        Ok(Self {
            name: check_cust(action, device.name())?,
            ordinal,
            capability: Version(
                get(DeviceAttribute::ComputeCapabilityMajor)?,
                get(DeviceAttribute::ComputeCapabilityMinor)?,
            ),
            multiprocessors: get(DeviceAttribute::MultiprocessorCount)? as usize,
            cache_bytes: get(DeviceAttribute::L2CacheSize)? as usize,
            shared_bytes: (shared_bytes as usize).saturating_sub(MAX_STATIC_SHARED_BYTES),
        })
    }
}

fn load_kernels(module: &Module, shared_bytes: usize) -> Result<HashMap<&'static str, sys::CUfunction>, Error> {
    let mut kernels = HashMap::new();
    for &(name, _) in KERNELS {
        let function = check_cust(format_args!("load {name}"), module.get_function(name))?.to_raw();
        if SHARED_MEMORY_KERNELS.contains(&name) {
            let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: `function` lives as long as `module`.
            let status = unsafe { sys::cuFuncSetAttribute(function, attribute, shared_bytes as i32) };
            check(format_args!("reserve shared memory for {name}"), status)?;
        }
        kernels.insert(name, function);
    }
    Ok(kernels)
}

impl Gpu {
    /// The number of devices that the driver sees.
    ///
    /// # Errors
    ///
    /// [`CudaError::NoDriver`] or [`CudaError::StubDriver`] if no driver is installed, and
    /// [`CudaError::Driver`] if it cannot start.
    pub fn count() -> Result<usize, Error> {
        match cust::init(CudaFlags::empty()).and_then(|()| Device::num_devices()) {
            Err(cust::error::CudaError::NoDevice) => Ok(0),
            count => Ok(check_cust("start", count)? as usize),
        }
    }

    /// Opens a device, counting from 0, and loads the kernels.
    ///
    /// # Errors
    ///
    /// Those of [`Self::count`]; [`CudaError::NoDevice`], [`CudaError::OldDevice`] or [`CudaError::OldDriver`].
    pub fn open(ordinal: usize) -> Result<Self, Error> {
        let count = Self::count()?;
        if ordinal >= count {
            return Err(CudaError::NoDevice { ordinal, count }.into());
        }
        let device = check_cust("find the device", Device::get_device(ordinal as u32))?;
        let properties = Properties::query(device, ordinal)?;
        let driver = check_cust("report its version", CudaApiVersion::get())?;
        let driver = Version(driver.major(), driver.minor());
        let image = Image::select(&properties.name, properties.capability, driver)?;
        let context = check_cust("open the device", Context::new(device))?;
        let module = check_cust("load the kernels", image.load())?;
        let kernels = load_kernels(&module, properties.shared_bytes)?;
        let mut streams = [ptr::null_mut(); 2];
        for stream in &mut streams {
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            // SAFETY: `stream` can hold a handle, and `Context::new` made the context current.
            check("create a stream", unsafe { sys::cuStreamCreate(stream, flags) })?;
        }
        let [compute, upload] = streams;
        Ok(Self(Arc::new(Session {
            properties,
            kernels,
            compute,
            upload,
            communicator: AtomicPtr::default(),
            abandoned: false.into(),
            _module: module,
            context,
        })))
    }

    /// Waits for all work issued so far.
    ///
    /// # Errors
    ///
    /// [`CudaError::Driver`] or [`CudaError::Nccl`] if that work has failed.
    pub fn synchronize(&self) -> Result<(), Error> {
        [self.0.upload, self.0.compute].into_iter().try_for_each(|stream| {
            self.wait_until(
                "finish its work",
                // SAFETY: the streams live as long as the session.
                || unsafe { sys::cuStreamQuery(stream) },
                // SAFETY: as above.
                || unsafe { sys::cuStreamSynchronize(stream) },
            )
        })
    }

    pub(super) fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// Calls `block`. Beside other GPUs it polls `query` instead, since after a fault of the network
    /// the work never finishes, and only NCCL knows.
    fn wait_until(
        &self,
        action: &str,
        query: impl Fn() -> CUresult,
        block: impl FnOnce() -> CUresult,
    ) -> Result<(), Error> {
        if self.0.communicator.load(Relaxed).is_null() {
            return self.call(action, block);
        }
        while !self.is_ready(action, &query)? {
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn is_ready(&self, action: &str, query: impl FnOnce() -> CUresult) -> Result<bool, Error> {
        let communicator = self.0.communicator.load(Relaxed);
        if !communicator.is_null() {
            self.in_context(action, || nccl_library::check_async_error(communicator))?;
        }
        self.call_allowing(CUresult::CUDA_ERROR_NOT_READY, action, query)
    }

    /// Returns false if the call's result is `allowed`.
    fn call_allowing(&self, allowed: CUresult, action: &str, call: impl FnOnce() -> CUresult) -> Result<bool, Error> {
        self.in_context(action, || match call() {
            status if status == allowed => Ok(false),
            status => check(action, status).map(|()| true),
        })
    }

    fn call(&self, action: impl Display, call: impl FnOnce() -> CUresult) -> Result<(), Error> {
        self.in_context(&action, || check(&action, call()))
    }

    /// The current context belongs to a thread, and a backend may move between threads.
    fn in_context<T>(&self, action: impl Display, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let result = check_cust(action, CurrentContext::set_current(&self.0.context)).and_then(|()| work());
        if result.is_err() && !self.0.communicator.load(Relaxed).is_null() {
            self.0.abandoned.store(true, Relaxed);
            // So that the module and the context stay too.
            mem::forget(self.clone());
        }
        result
    }

    /// Calls `free` once all work has finished, unless that might never be.
    fn free(&self, free: impl FnOnce() -> CUresult) {
        if !self.0.abandoned.load(Relaxed) && self.synchronize().is_ok() {
            let _ = self.call("free", free);
        }
    }
}

impl Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Properties { name, ordinal, capability, .. } = self.properties();
        write!(f, "CUDA device {ordinal} ({name}, compute capability {capability})")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = CurrentContext::set_current(&self.context);
        for stream in [self.compute, self.upload] {
            // SAFETY: nothing uses the stream after this.
            unsafe { sys::cuStreamDestroy_v2(stream) };
        }
    }
}
