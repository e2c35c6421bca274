//! The error of quantization.

/// A value that cannot be quantized or dequantized.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    /// A NaN or an infinity.
    #[error("holds {0}, which is not a finite number")]
    NotFinite(f32),
    /// Too large for the integer type, in a tensor that has no clip limits.
    #[error("holds {value}, which does not fit {bits} bits at the scale {scale}")]
    TooLarge {
        /// The float.
        value: f32,
        /// The tensor's scale.
        scale: f32,
        /// The width of its integers.
        bits: usize,
    },
    /// An integer that does not round-trip through `f32`.
    #[error("holds {0}, which a 32-bit float cannot represent exactly")]
    TooPrecise(i32),
}
