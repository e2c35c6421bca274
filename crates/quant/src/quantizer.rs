//! Rounding floats to integers, and the inverse.

use crate::{Unfit, check_finite};

/// Adding this leaves a float's nearest integer, ties to even, in its low bits. Unlike
/// `round_ties_even` it vectorizes on every CPU. It is exact below 2^22.
const ROUNDING_BIAS: f32 = 12_582_912.0;

/// An integer type that a net stores.
pub trait Integer: Copy + Into<i32> + Send + Sync {
    /// The minimum and maximum float that fit.
    const RANGE: (f32, f32);

    /// The nearest integer value, ties to even. Beyond [`Self::RANGE`] it need only stay beyond it.
    fn round(value: f32) -> f32;

    /// Converts an integer value within [`Self::RANGE`].
    fn from_rounded(value: f32) -> Self;
}

macro_rules! impl_small_integer {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {
            const RANGE: (f32, f32) = (Self::MIN as f32, Self::MAX as f32);

            #[inline]
            fn round(value: f32) -> f32 {
                value + ROUNDING_BIAS - ROUNDING_BIAS
            }

            #[inline]
            fn from_rounded(value: f32) -> Self {
                (value + ROUNDING_BIAS).to_bits() as Self
            }
        }
    )*};
}
impl_small_integer!(i8, i16);

impl Integer for i32 {
    const RANGE: (f32, f32) = (Self::MIN as f32, (Self::MAX as f32).next_down());

    #[inline]
    fn round(value: f32) -> f32 {
        value.round_ties_even()
    }

    #[inline]
    fn from_rounded(value: f32) -> Self {
        value as Self
    }
}

/// How one tensor is stored: `integer = round(float * scale)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantiser {
    /// The integer that represents 1.0.
    pub scale: f32,
    /// The minimum and maximum integer, where training clips or saturates the tensor.
    pub limits: Option<(i32, i32)>,
}

impl Quantiser {
    /// Rounds `floats` into `integers`, and returns how many were clamped to the limits.
    ///
    /// # Errors
    ///
    /// Returns an error if a float is not finite, or overflows `T` in a tensor without limits.
    pub fn quantise<T: Integer>(&self, floats: &[f32], integers: &mut [T]) -> Result<u64, Unfit> {
        assert_eq!(floats.len(), integers.len());
        let (min, max) = self.get_range::<T>();
        let mut clamped_count = 0;
        for (floats, integers) in floats.chunks(1 << 16).zip(integers.chunks_mut(1 << 16)) {
            // A narrow counter keeps the loop vectorized.
            let mut count = 0u32;
            for (float, integer) in floats.iter().zip(integers) {
                let rounded = T::round(float * self.scale);
                let lower_bounded = if rounded > min { rounded } else { min };
                let clamped = if lower_bounded < max { lower_bounded } else { max };
                count += u32::from(clamped != rounded);
                *integer = T::from_rounded(clamped);
            }
            clamped_count += u64::from(count);
        }
        if clamped_count > 0 {
            floats.iter().try_for_each(|&value| self.check_value::<T>(value))?;
        }
        Ok(clamped_count)
    }

    /// Scales `floats` into `stored`, for a tensor that is stored as floats.
    ///
    /// # Errors
    ///
    /// Returns [`Unfit::NotFinite`] if a scaled value is not finite.
    pub fn scale_floats(&self, floats: &[f32], stored: &mut [f32]) -> Result<(), Unfit> {
        for (stored, float) in stored.iter_mut().zip(floats) {
            *stored = float * self.scale;
        }
        check_finite(stored)
    }

    /// Writes floats that [`quantise`](Self::quantise) turns back into `integers`.
    ///
    /// # Errors
    ///
    /// Returns [`Unfit::TooPrecise`] if an integer does not round-trip through `f32`.
    pub fn dequantize<T: Integer>(&self, integers: &[T], floats: &mut [f32]) -> Result<(), Unfit> {
        assert_eq!(floats.len(), integers.len());
        for (float, &integer) in floats.iter_mut().zip(integers) {
            let integer: i32 = integer.into();
            *float = integer as f32 / self.scale;
            if size_of::<T>() > 2 && T::from_rounded(T::round(*float * self.scale)).into() != integer {
                return Err(Unfit::TooPrecise(integer));
            }
        }
        Ok(())
    }

    fn get_range<T: Integer>(&self) -> (f32, f32) {
        let (min_value, max_value) = T::RANGE;
        self.limits.map_or(T::RANGE, |(min, max)| (min_value.max(min as f32), max_value.min(max as f32)))
    }

    fn check_value<T: Integer>(&self, value: f32) -> Result<(), Unfit> {
        let (min, max) = T::RANGE;
        if !value.is_finite() {
            Err(Unfit::NotFinite(value))
        } else if self.limits.is_none() && !(min..=max).contains(&T::round(value * self.scale)) {
            Err(Unfit::TooLarge { value, scale: self.scale, bits: 8 * size_of::<T>() })
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_unclipped(scale: f32) -> Quantiser {
        Quantiser { scale, limits: None }
    }

    #[test]
    fn rounding_matches_round_ties_even() {
        let floats: Vec<f32> = (-131_072..131_070).map(|i| i as f32 / 4.0).collect();
        let mut integers = vec![0i16; floats.len()];
        assert_eq!(new_unclipped(1.0).quantise(&floats, &mut integers), Ok(0));
        for (float, integer) in floats.iter().zip(integers) {
            assert_eq!(float.round_ties_even(), f32::from(integer));
        }
    }

    #[test]
    fn every_i16_round_trips() {
        let integers: Vec<i16> = (i16::MIN..=i16::MAX).collect();
        for scale in [64.0, 127.0, 255.0, 9600.0 / 127.0] {
            let (mut floats, mut round_tripped) = (vec![0.0; 1 << 16], vec![0; 1 << 16]);
            new_unclipped(scale).dequantize(&integers, &mut floats).unwrap();
            assert_eq!(new_unclipped(scale).quantise(&floats, &mut round_tripped), Ok(0));
            assert_eq!(round_tripped, integers);
        }
    }

    #[test]
    fn clamps_and_counts_within_limits() {
        let threats = Quantiser { scale: 255.0, limits: Some((-128, 127)) };
        let mut integers = [0i8; 4];
        let clamped = threats.quantise(&[0.6, -1e38, -128.0 / 255.0, 0.0], &mut integers);
        assert_eq!((integers, clamped), ([127, -128, -128, 0], Ok(2)));
        for non_finite in [f32::NAN, f32::INFINITY] {
            let result = threats.quantise(&[non_finite], &mut [0i8]);
            assert!(matches!(result, Err(Unfit::NotFinite(_))));
        }
    }

    #[test]
    fn rejects_overflow_and_precision_loss() {
        let piece = new_unclipped(255.0).quantise(&[130.0], &mut [0i16]);
        assert!(matches!(piece, Err(Unfit::TooLarge { bits: 16, .. })));
        let bias = new_unclipped(1.0).quantise(&[2_147_483_648.0], &mut [0i32]);
        assert!(matches!(bias, Err(Unfit::TooLarge { bits: 32, .. })));
        let precise = new_unclipped(9600.0).dequantize(&[123_456_789], &mut [0.0]);
        assert_eq!(precise, Err(Unfit::TooPrecise(123_456_789)));
    }
}
