//! Host memory that the device accesses asynchronously.

use std::{ptr, slice};

use bytemuck::Pod;
use cust::sys;

use super::event::Event;
use super::{Gpu, Memory};
use crate::Error;
use crate::cuda::mirror::Pointer;

/// A page-locked array. An event marks the end of the device's last use, and every access waits for that.
pub(in crate::cuda) struct Pinned<T> {
    gpu: Gpu,
    start: *mut T,
    len: usize,
    released: Event,
}

// SAFETY: it owns its memory, and makes the context current before each call.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T: Pod> Pinned<T> {
    /// `len` must not be 0.
    pub(in crate::cuda) fn zeros(gpu: &Gpu, len: usize) -> Result<Self, Error> {
        let mut pinned = Self { gpu: gpu.clone(), start: ptr::null_mut(), len, released: Event::new(gpu)? };
        // SAFETY: `start` can hold an address.
        gpu.call("pin host memory", || unsafe {
            sys::cuMemAllocHost_v2((&raw mut pinned.start).cast(), len * size_of::<T>())
        })?;
        // SAFETY: that is the allocation, which the driver aligns for any type.
        unsafe { pinned.start.write_bytes(0, len) };
        Ok(pinned)
    }

    /// Whether [`Self::contents`] would return at once.
    pub(in crate::cuda) fn is_ready(&self) -> Result<bool, Error> {
        self.released.is_reached()
    }

    pub(in crate::cuda) fn contents(&mut self) -> Result<&mut [T], Error> {
        self.released.wait()?;
        // SAFETY: the array is initialized, the device has finished with it, and another use needs `self`.
        Ok(unsafe { slice::from_raw_parts_mut(self.start, self.len) })
    }

    /// Copies the first `len` elements beside the kernels that are queued, none of which may use
    /// `target`. Kernels that are queued later wait for it.
    pub(in crate::cuda) fn upload(&mut self, target: &Memory<T>, len: usize) -> Result<(), Error> {
        assert!(len <= self.len, "the range lies within the array");
        let (address, session) = (target.address(0, len), &self.gpu.0);
        // SAFETY: both ranges are checked, and `released` guards ours until the copy ends.
        self.gpu.call("upload a batch", || unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, self.start.cast(), len * size_of::<T>(), session.upload)
        })?;
        self.released.record(session.upload)?;
        self.released.block_stream(session.compute)
    }

    /// Lets the kernels that `queue` launches write the array, which saves a copy between two steps.
    /// With unified addressing, its address is the same on the device.
    pub(in crate::cuda) fn lend_to_kernels(
        &mut self,
        queue: impl FnOnce(Pointer<T>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let queued = queue(Pointer::new(self.start.expose_provenance() as u64));
        queued.and(self.released.record(self.gpu.0.compute))
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        if !self.start.is_null() {
            // SAFETY: this is the allocation's only owner, and the device has finished with it.
            self.gpu.free(|| unsafe { sys::cuMemFreeHost(self.start.cast()) });
        }
    }
}
