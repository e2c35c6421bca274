//! Files are little-endian on every platform.

/// Converts values of `size` bytes between little-endian and native byte order.
pub(crate) fn swap_if_big_endian(bytes: &mut [u8], size: usize) {
    if cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
}
