//! Device memory.

use bytemuck::Pod;
use cust::sys;

use super::Gpu;
use crate::Error;
use crate::cuda::CudaError;
use crate::cuda::mirror::Pointer;

/// An array on the device. It is freed once the work that was issued before has finished.
pub(in crate::cuda) struct Memory<T> {
    gpu: Gpu,
    start: Pointer<T>,
    len: usize,
}

impl<T: Copy> Memory<T> {
    pub(in crate::cuda) fn start(&self) -> Pointer<T> {
        self.start
    }

    pub(in crate::cuda) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn address(&self, first: usize, count: usize) -> u64 {
        assert!(first + count <= self.len, "the range lies within the array");
        self.start.add(first).0
    }

    /// Queues the zeroing of the first `bytes`.
    pub(in crate::cuda) fn clear_bytes(&self, bytes: usize) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        let address = self.address(0, bytes.div_ceil(size_of::<T>()));
        // SAFETY: this touches device memory only.
        self.gpu.call("clear memory", || unsafe { sys::cuMemsetD8Async(address, 0, bytes, self.gpu.0.compute) })
    }

    /// Queues the zeroing of all.
    pub(in crate::cuda) fn clear(&self) -> Result<(), Error> {
        self.clear_bytes(self.len * size_of::<T>())
    }

    /// Copies to the elements from `first` on, after all work so far, and waits.
    pub(in crate::cuda) fn write(&self, first: usize, values: &[T]) -> Result<(), Error> {
        let (address, bytes) = (self.address(first, values.len()), size_of_val(values));
        // SAFETY: `values` is borrowed until the copy has finished.
        self.copy(bytes, |stream| unsafe { sys::cuMemcpyHtoDAsync_v2(address, values.as_ptr().cast(), bytes, stream) })
    }

    /// Copies from the elements from `first` on, after all work so far, and waits.
    pub(in crate::cuda) fn read(&self, first: usize, values: &mut [T]) -> Result<(), Error>
    where
        T: Pod,
    {
        let (address, bytes) = (self.address(first, values.len()), size_of_val(values));
        // SAFETY: `values` is borrowed until the copy has finished, and any bytes are a `T`.
        self.copy(bytes, |stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), address, bytes, stream)
        })
    }

    fn copy(&self, bytes: usize, copy: impl FnOnce(sys::CUstream) -> sys::CUresult) -> Result<(), Error> {
        if bytes > 0 {
            // A copy of pageable memory would wait inside the driver, where NCCL cannot be polled.
            self.gpu.synchronize()?;
            self.gpu.call("copy memory", || copy(self.gpu.0.compute))?;
        }
        self.gpu.synchronize()
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        if self.start.0 != 0 {
            // SAFETY: this is the allocation's only owner.
            self.gpu.free(|| unsafe { sys::cuMemFree_v2(self.start.0) });
        }
    }
}

/// Allocates arrays that are needed together. Once memory runs out it only counts bytes and returns empty arrays,
/// so that the error can report the total.
pub(in crate::cuda) struct DeviceAllocator<'a> {
    gpu: &'a Gpu,
    needed: usize,
    exceeded: bool,
}

impl Gpu {
    /// Runs `build`, which must do nothing with its arrays but keep them.
    pub(in crate::cuda) fn allocate<R>(
        &self,
        build: impl FnOnce(&mut DeviceAllocator<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        // Only for the message: with unified memory, the driver can allocate more than it reports.
        let (mut free, mut total) = (0, 0);
        // SAFETY: both can hold a size.
        self.call("count free memory", || unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) })?;
        let mut allocator = DeviceAllocator { gpu: self, needed: 0, exceeded: false };
        let built = build(&mut allocator)?;
        if allocator.exceeded {
            return Err(CudaError::Memory { needed: allocator.needed, free }.into());
        }
        Ok(built)
    }
}

impl DeviceAllocator<'_> {
    pub(in crate::cuda) fn uninitialized<T>(&mut self, len: usize) -> Result<Memory<T>, Error> {
        let bytes = len.saturating_mul(size_of::<T>());
        self.needed = self.needed.saturating_add(bytes);
        let mut memory = Memory { gpu: self.gpu.clone(), start: Pointer::NULL, len: 0 };
        if bytes > 0 && !self.exceeded {
            let mut address = 0;
            // SAFETY: `address` can hold one.
            let allocate = || unsafe { sys::cuMemAlloc_v2(&mut address, bytes) };
            let out_of_memory = sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
            self.exceeded = !self.gpu.call_allowing(out_of_memory, "allocate memory", allocate)?;
            if !self.exceeded {
                (memory.start.0, memory.len) = (address, len);
            }
        }
        Ok(memory)
    }

    pub(in crate::cuda) fn zeros<T: Copy>(&mut self, len: usize) -> Result<Memory<T>, Error> {
        let memory = self.uninitialized(len)?;
        memory.clear()?;
        Ok(memory)
    }

    pub(in crate::cuda) fn copy_of<T: Copy>(&mut self, values: &[T]) -> Result<Memory<T>, Error> {
        let memory = self.uninitialized(values.len())?;
        memory.write(0, &values[..memory.len])?;
        Ok(memory)
    }
}
