//! Byte dot products on AArch64.

#![allow(unsafe_code, reason = "`vdotq_s32` is unstable in Rust 1.95, so SDOT needs inline assembly")]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use fearless_simd::{Neon, kernel};

/// 64 bytes.
type Bytes = [int8x16_t; 4];
/// 16 sums.
type Sums = [int32x4_t; 4];

/// Proof that the CPU has the dot-product extension.
#[derive(Clone, Copy)]
pub(super) struct DotProduct(());

impl DotProduct {
    #[inline(always)]
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    #[inline(always)]
    fn add_products(self, mut sums: int32x4_t, inputs: int8x16_t, weights: int8x16_t) -> int32x4_t {
        // SAFETY: `self` proves that the CPU has SDOT, which touches only these registers.
        unsafe {
            // Unlike `#[target_feature]`, the directive lets this be inlined into plain NEON code.
            asm!(
                ".arch_extension dotprod",
                "sdot {sums:v}.4s, {inputs:v}.16b, {weights:v}.16b",
                sums = inout(vreg) sums,
                inputs = in(vreg) inputs,
                weights = in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    }
}

/// Adds four neighboring products to each sum. `inputs` must be from 0 to 127, where signed and unsigned bytes agree.
#[inline(always)]
pub(super) fn add_products(
    token: Neon,
    dot_product: Option<DotProduct>,
    mut sums: Sums,
    inputs: Bytes,
    weights: Bytes,
) -> Sums {
    for index in 0..sums.len() {
        sums[index] = match dot_product {
            Some(dot_product) => dot_product.add_products(sums[index], inputs[index], weights[index]),
            None => add_widened_products(token, sums[index], inputs[index], weights[index]),
        };
    }
    sums
}

kernel!(
    #[inline(always)]
    fn add_widened_products(_token: Neon, sums: int32x4_t, inputs: int8x16_t, weights: int8x16_t) -> int32x4_t {
        let low = vmull_s8(vget_low_s8(inputs), vget_low_s8(weights));
        vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(inputs, weights)))
    }
);

#[cfg(test)]
mod tests {
    use bytemuck::cast;

    use super::*;
    use crate::SimdLevel;

    #[test]
    fn products_match_scalar_sums_with_and_without_the_extension() {
        let token = fearless_simd::Level::new().as_neon().unwrap();
        let sums: [i32; 16] = std::array::from_fn(|lane| i32::MAX - 9000 * lane as i32);
        let extremes = [([127; 64], [127; 64]), ([127; 64], [-128; 64])];
        let mixed = (0..256).map(|seed| {
            let generate = |step: usize| std::array::from_fn::<_, 64, _>(|index| (seed + index * step) as i8);
            (generate(37).map(|input| input & 127), generate(101))
        });
        for (inputs, weights) in mixed.chain(extremes) {
            let product = |index: usize| i32::from(inputs[index]) * i32::from(weights[index]);
            let expected: [i32; 16] =
                std::array::from_fn(|lane| (4 * lane..4 * lane + 4).map(product).fold(sums[lane], i32::wrapping_add));
            for dot_product in [None, DotProduct::detect()] {
                let actual: [i32; 16] = cast(add_products(token, dot_product, cast(sums), cast(inputs), cast(weights)));
                assert_eq!(actual, expected);
            }
        }
    }

    /// `cargo xtask arm-test` sets the variable for each CPU that it emulates.
    #[test]
    #[ignore = "needs NNUE_EXPECTED_SIMD_LEVEL"]
    fn the_extension_is_detected() {
        assert_eq!(SimdLevel::best().to_string(), std::env::var("NNUE_EXPECTED_SIMD_LEVEL").unwrap());
    }
}
