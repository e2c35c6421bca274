//! Huge pages, prefetches and scattered writes. `head` guarantees that those writes never overlap.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::Simd;
use memmap2::MmapMut;

use crate::Error;
use crate::simd::CacheLine;

/// Page-aligned memory that starts as zeros and is backed by huge pages where the system allows.
#[derive(Default)]
pub(super) struct Arena(Option<MmapMut>);

impl Arena {
    pub(super) fn is_mapped(&self) -> bool {
        self.0.is_some()
    }

    /// The first `len` elements. If the arena has to grow, its content is lost.
    pub(super) fn reserve<T: Pod>(&mut self, len: usize) -> Result<&mut [T], Error> {
        let bytes = len.saturating_mul(size_of::<T>());
        let map = match self.0.take().filter(|map| map.len() >= bytes) {
            Some(map) => map,
            None => {
                let map = MmapMut::map_anon(bytes.max(1)).map_err(|_| Error::Memory { bytes })?;
                // Only a performance hint, so a failure is ignored.
                #[cfg(target_os = "linux")]
                let _ = map.advise(memmap2::Advice::HugePage);
                map
            }
        };
        Ok(bytemuck::cast_slice_mut(&mut self.0.insert(map)[..bytes]))
    }
}

/// Starts loading an element's first cache line into the second-level cache. The index may be
/// out of range.
#[inline(always)]
pub(super) fn prefetch<T>(slice: &[T], index: usize) {
    prefetch_address(slice.as_ptr().wrapping_add(index));
}

#[inline(always)]
fn prefetch_address<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and has no visible effect; SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], for all cache lines of the element.
#[inline(always)]
pub(super) fn prefetch_lines<T>(slice: &[T], index: usize) {
    let line_count = size_of::<T>() / size_of::<CacheLine>();
    for line in 0..line_count {
        prefetch_address(slice.as_ptr().wrapping_add(index).cast::<CacheLine>().wrapping_add(line));
    }
}

/// Larger buffers would not stay in cache until they are read, so they use non-temporal stores.
const CACHEABLE_BYTES: usize = 12 << 20;

/// A buffer that several threads fill in any order.
pub(super) struct Scatter<'a, const N: usize> {
    start: *mut [CacheLine; N],
    len: usize,
    borrow: PhantomData<&'a mut [[CacheLine; N]]>,
}

// SAFETY: the buffer is borrowed exclusively, and `write` requires threads to write disjoint elements.
unsafe impl<const N: usize> Sync for Scatter<'_, N> {}

impl<'a, const N: usize> Scatter<'a, N> {
    pub(super) fn new(buffer: &'a mut [[CacheLine; N]]) -> Self {
        Self { start: buffer.as_mut_ptr(), len: buffer.len(), borrow: PhantomData }
    }

    /// A handle for one thread. Dropping it publishes that thread's writes.
    pub(super) fn writer(&self) -> Writer<'_, N> {
        Writer {
            scatter: self,
            streaming: self.len * size_of::<[CacheLine; N]>() > CACHEABLE_BYTES,
            thread: PhantomData,
        }
    }
}

/// See [`Scatter::writer`].
pub(super) struct Writer<'a, const N: usize> {
    scatter: &'a Scatter<'a, N>,
    streaming: bool,
    thread: PhantomData<*const ()>,
}

impl<const N: usize> Writer<'_, N> {
    /// # Safety
    ///
    /// No element may be written twice through one [`Scatter`].
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(&self, simd: S, index: usize, lines: [CacheLine; N]) {
        assert!(index < self.scatter.len);
        // SAFETY: the index is in range, and the caller is the element's only writer.
        unsafe {
            let target = self.scatter.start.add(index).cast::<CacheLine>();
            for (offset, line) in lines.into_iter().enumerate() {
                if self.streaming { stream(simd, target.add(offset), line) } else { target.add(offset).write(line) }
            }
        }
    }
}

impl<const N: usize> Drop for Writer<'_, N> {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

/// Writes a line without reading it into the cache first.
///
/// # Safety
///
/// `target` must be valid for writing, and untouched until this thread has run a store fence.
#[inline(always)]
unsafe fn stream<S: Simd>(simd: S, target: *mut CacheLine, line: CacheLine) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m256, _mm256_stream_ps, _mm512_load_ps, _mm512_stream_ps};
        if simd.level().as_avx512().is_some() {
            // SAFETY: the token proves AVX-512, and a `CacheLine` is aligned to 64 bytes.
            return unsafe { _mm512_stream_ps(target.cast(), _mm512_load_ps(line.0.as_ptr())) };
        }
        if simd.level().as_avx2().is_some() {
            for (half, values) in bytemuck::cast::<_, [__m256; 2]>(line).into_iter().enumerate() {
                // SAFETY: the token proves AVX, and each half of a `CacheLine` is aligned to 32 bytes.
                unsafe { _mm256_stream_ps(target.cast::<__m256>().add(half).cast(), values) };
            }
            return;
        }
    }
    let _ = simd;
    // SAFETY: the caller guarantees that the pointer is valid.
    unsafe { target.write(line) }
}
