//! A point in a stream that the host or another stream can wait for.

use std::ptr;
use std::time::Duration;

use cust::sys::{self, CUevent_flags};

use super::Gpu;
use crate::Error;

pub(super) struct Event {
    gpu: Gpu,
    handle: sys::CUevent,
}

// SAFETY: it owns its handle, and makes the context current before each call.
unsafe impl Send for Event {}

impl Event {
    /// Waiting for this event blocks the thread, which frees its core for the loader.
    pub(super) fn new(gpu: &Gpu) -> Result<Self, Error> {
        let flags = CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32 | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        Self::with_flags(gpu, flags)
    }

    /// Records the time at which the kernels queued so far end.
    pub(super) fn record_time(gpu: &Gpu) -> Result<Self, Error> {
        let event = Self::with_flags(gpu, 0)?;
        event.record(gpu.0.compute)?;
        Ok(event)
    }

    fn with_flags(gpu: &Gpu, flags: u32) -> Result<Self, Error> {
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` can hold one.
        gpu.call("create an event", || unsafe { sys::cuEventCreate(&mut handle, flags) })?;
        Ok(Self { gpu: gpu.clone(), handle })
    }

    pub(super) fn record(&self, stream: sys::CUstream) -> Result<(), Error> {
        // SAFETY: both handles are alive.
        self.gpu.call("record an event", || unsafe { sys::cuEventRecord(self.handle, stream) })
    }

    /// Makes the work that `stream` is given from now on wait for this.
    pub(super) fn block_stream(&self, stream: sys::CUstream) -> Result<(), Error> {
        // SAFETY: both handles are alive.
        self.gpu.call("order its streams", || unsafe { sys::cuStreamWaitEvent(stream, self.handle, 0) })
    }

    pub(super) fn is_reached(&self) -> Result<bool, Error> {
        self.gpu.is_ready("run a step", || self.query())
    }

    pub(super) fn wait(&self) -> Result<(), Error> {
        // SAFETY: the handle lives as long as `self`.
        let block = || unsafe { sys::cuEventSynchronize(self.handle) };
        self.gpu.wait_until("run a step", || self.query(), block)
    }

    /// Waits for it. Both must come from [`Self::record_time`].
    pub(super) fn get_time_since(&self, start: &Self) -> Result<Duration, Error> {
        self.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: both handles are alive.
        self.gpu.call("read a timer", || unsafe {
            sys::cuEventElapsedTime(&mut milliseconds, start.handle, self.handle)
        })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }

    fn query(&self) -> sys::CUresult {
        // SAFETY: the handle lives as long as `self`.
        unsafe { sys::cuEventQuery(self.handle) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nothing uses the event after this.
        self.gpu.free(|| unsafe { sys::cuEventDestroy_v2(self.handle) });
    }
}
