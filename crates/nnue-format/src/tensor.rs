//! Aligned storage.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

const ALIGNMENT: usize = 64;

/// A slice of numbers that starts on a 64-byte boundary.
///
/// On Linux a large tensor requests huge pages, which speeds up filling and lookups.
///
/// ```
/// let tensor = nnue_format::Tensor::<i16>::zeroed(100);
/// assert_eq!(tensor.as_ptr().addr() % 64, 0);
/// ```
pub struct Tensor<T> {
    memory: Memory<T>,
    len: usize,
}

enum Memory<T> {
    Heap {
        values: Vec<T>,
        start: usize,
    },
    #[cfg(target_os = "linux")]
    Mapped(memmap2::MmapMut),
}

impl<T: Pod> Tensor<T> {
    /// `len` zeros.
    pub fn zeroed(len: usize) -> Self {
        #[cfg(target_os = "linux")]
        if let Some(pages) = map_huge_pages(len * size_of::<T>()) {
            return Self { memory: Memory::Mapped(pages), len };
        }
        let values = vec![T::zeroed(); len + ALIGNMENT / size_of::<T>()];
        let start = values.as_ptr().align_offset(ALIGNMENT);
        Self { memory: Memory::Heap { values, start }, len }
    }
}

#[cfg(target_os = "linux")]
fn map_huge_pages(bytes: usize) -> Option<memmap2::MmapMut> {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    if bytes < HUGE_PAGE_BYTES / 4 {
        return None;
    }
    let pages = memmap2::MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES)).ok()?;
    // Only a hint: ordinary pages work too.
    let _ = pages.advise(memmap2::Advice::HugePage);
    Some(pages)
}

impl<T: Pod> Deref for Tensor<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.memory {
            Memory::Heap { values, start } => &values[*start..][..self.len],
            #[cfg(target_os = "linux")]
            Memory::Mapped(pages) => bytemuck::cast_slice(&pages[..self.len * size_of::<T>()]),
        }
    }
}

impl<T: Pod> DerefMut for Tensor<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.memory {
            Memory::Heap { values, start } => &mut values[*start..][..self.len],
            #[cfg(target_os = "linux")]
            Memory::Mapped(pages) => bytemuck::cast_slice_mut(&mut pages[..self.len * size_of::<T>()]),
        }
    }
}

impl<T: Pod> From<&[T]> for Tensor<T> {
    fn from(values: &[T]) -> Self {
        let mut tensor = Self::zeroed(values.len());
        tensor.copy_from_slice(values);
        tensor
    }
}

impl<T: Pod> Clone for Tensor<T> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl<T: Pod + PartialEq> PartialEq for Tensor<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Pod + Eq> Eq for Tensor<T> {}

impl<T> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}]", std::any::type_name::<T>(), self.len)
    }
}
