//! What the encoder and the decoder share.

/// Values or bytes that are coded without branches at a time.
pub(super) const BLOCK_LEN: usize = 512;

/// An integer type that a compressed tensor can hold.
pub(crate) trait Value: bytemuck::Pod + Into<i32> + TryFrom<i64> {
    /// The slice itself, if it is of `i16`.
    fn as_i16_slice(values: &mut [Self]) -> Option<&mut [i16]>;
}

impl Value for i16 {
    fn as_i16_slice(values: &mut [Self]) -> Option<&mut [i16]> {
        Some(values)
    }
}

impl Value for i32 {
    fn as_i16_slice(_: &mut [Self]) -> Option<&mut [i16]> {
        None
    }
}
