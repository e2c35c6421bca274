//! The CRC-32C checksums of a checkpoint.
//!
//! One covers the header and the model's weights, and the other the optimizer's tensors. So an
//! export reads no optimizer tensor, and the weights survive damage to those.

use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use crc32c::{crc32c, crc32c_append, crc32c_combine};

use super::shared_file::SharedFile;

/// The metadata key of the checksum of the header and the weights.
pub(super) const CHECKSUM_KEY: &str = "checksum";
/// The metadata key of the checksum of the optimizer's tensors.
pub(super) const OPTIMIZER_CHECKSUM_KEY: &str = "optimizer_checksum";

/// Fits the L2 cache, so that the bytes cross the memory bus once.
const BUFFER_BYTES: usize = 256 << 10;
/// The minimum number of bytes per thread.
const MIN_TASK_BYTES: u64 = 16 << 20;
/// Additional threads would be limited by memory bandwidth.
const MAX_THREAD_COUNT: usize = 8;

/// The checksum of a byte sequence, with the length that concatenation needs.
#[derive(Clone, Copy, Default)]
pub(super) struct Checksum {
    value: u32,
    byte_count: usize,
}

impl Checksum {
    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.value = crc32c_append(self.value, bytes);
        self.byte_count += bytes.len();
    }

    fn concatenate(self, next: Self) -> Self {
        Self {
            value: crc32c_combine(self.value, next.value, next.byte_count),
            byte_count: self.byte_count + next.byte_count,
        }
    }

    /// The checksum of `header`, with zeros for the digits of its [`CHECKSUM_KEY`], and then of
    /// these bytes.
    pub(super) fn prepend_header(self, header: &[u8]) -> Self {
        let mut header = header.to_vec();
        Self::default().store_in(&mut header, CHECKSUM_KEY);
        let (value, byte_count) = (crc32c(&header), header.len());
        Self { value, byte_count }.concatenate(self)
    }

    /// Eight hexadecimal digits.
    pub(super) fn to_hex(self) -> String {
        format!("{:08x}", self.value)
    }

    /// Overwrites the digits of `key`. A damaged header that lacks them is left unchanged.
    pub(super) fn store_in(self, header: &mut [u8], key: &str) {
        let (prefix, digits) = (format!("\"{key}\":\""), self.to_hex());
        let offset =
            header.windows(prefix.len() + digits.len()).position(|window| window.starts_with(prefix.as_bytes()));
        if let Some(offset) = offset {
            header[offset + prefix.len()..][..digits.len()].copy_from_slice(digits.as_bytes());
        }
    }

    /// Reads `range` of `file` on threads of its own: a caller may have yet to configure rayon's.
    pub(super) fn from_file(file: &SharedFile, range: Range<u64>) -> io::Result<Self> {
        let thread_count = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREAD_COUNT);
        let task_bytes = (range.end - range.start).div_ceil(thread_count as u64).max(MIN_TASK_BYTES);
        let read_task = &|task_start: u64| -> io::Result<Self> {
            let task_end = range.end.min(task_start + task_bytes);
            let (mut checksum, mut buffer) = (Self::default(), vec![0; BUFFER_BYTES]);
            for offset in (task_start..task_end).step_by(BUFFER_BYTES) {
                let bytes = &mut buffer[..(task_end - offset).min(BUFFER_BYTES as u64) as usize];
                file.read_exact_at(bytes, offset)?;
                checksum.update(bytes);
            }
            Ok(checksum)
        };
        thread::scope(|scope| {
            let spawn = |start| thread::Builder::new().spawn_scoped(scope, move || read_task(start));
            let later_starts = range.clone().step_by(task_bytes as usize).skip(1);
            let threads = later_starts.map(spawn).collect::<io::Result<Vec<_>>>()?;
            threads.into_iter().try_fold(read_task(range.start)?, |checksum, thread| {
                Ok(checksum.concatenate(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?))
            })
        })
    }
}
