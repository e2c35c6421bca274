//! Dense layers of byte weights.
//!
//! Inputs are taken in groups of four bytes, which one instruction multiplies with the weights of 16
//! outputs. Most of the transformer's groups are zero, and fc0 skips those. Inputs are at most 127,
//! so two products never overflow 16 bits.

use fearless_simd::prelude::*;
use fearless_simd::{i8x64, i16x32, i32x16, u8x64};
use nnue_format::Tensor;

#[cfg(target_arch = "aarch64")]
use super::neon::{self, DotProduct};
use super::{BYTES, LANES};

/// Only AArch64 has a dot-product extension that a SIMD level does not imply.
#[cfg(not(target_arch = "aarch64"))]
type DotProduct = std::convert::Infallible;

/// Evaluates `$body` with `$extension` as a constant `Option<DotProduct>`, which keeps the test out of its loops.
macro_rules! dispatch_dot_product {
    ($extension:ident => $body:expr) => {{
        #[cfg(target_arch = "aarch64")]
        if let $extension @ Some(_) = DotProduct::detect() {
            return $body;
        }
        let $extension = None;
        $body
    }};
}

/// A layer with its weights as `[outputs / width][inputs / 4][width][4]`, the width being 16 or 32.
pub(crate) struct PackedLayer {
    bias: Tensor<i32>,
    weights: Tensor<i8>,
}

impl PackedLayer {
    pub(crate) fn padded_outputs(outputs: usize) -> usize {
        if outputs <= LANES { LANES } else { outputs.next_multiple_of(2 * LANES) }
    }

    /// A layer that reads a [`ByteInput`](super::ByteInput). `rows` is `[outputs][inputs]`.
    pub(crate) fn for_byte_input(bias: &[i32], rows: &[i8]) -> Self {
        let columns: Vec<usize> = (0..rows.len() / bias.len()).collect();
        Self::new(bias, rows, &columns, get_padded_input_len(columns.len()))
    }

    /// `columns` holds the offset of each of the layer's inputs in a buffer of `input_len` bytes.
    pub(crate) fn new(unpadded_bias: &[i32], rows: &[i8], columns: &[usize], input_len: usize) -> Self {
        let outputs = Self::padded_outputs(unpadded_bias.len());
        let width = outputs.min(2 * LANES);
        let mut bias = Tensor::zeroed(outputs);
        bias[..unpadded_bias.len()].copy_from_slice(unpadded_bias);
        let mut weights = Tensor::zeroed(outputs * input_len);
        for (output, row) in rows.chunks(columns.len()).enumerate() {
            let start = output / width * width * input_len + output % width * 4;
            for (&column, &weight) in columns.iter().zip(row) {
                weights[start + column / 4 * width * 4 + column % 4] = weight;
            }
        }
        Self { bias, weights }
    }

    /// Computes the outputs from those groups of `input` that `quads` lists, four at a time.
    #[inline(always)]
    pub(crate) fn forward<S: Simd>(
        &self,
        simd: S,
        input: &[u8],
        quads: impl Iterator<Item = [usize; 4]> + Clone,
        output: &mut [i32],
    ) {
        dispatch_dot_product!(extension => if output.len() == LANES {
            self.forward_tiled::<S, 1>(simd, extension, input, quads, output);
        } else {
            self.forward_tiled::<S, 2>(simd, extension, input, quads, output);
        })
    }

    #[inline(always)]
    fn forward_tiled<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        extension: Option<DotProduct>,
        input: &[u8],
        quads: impl Iterator<Item = [usize; 4]> + Clone,
        output: &mut [i32],
    ) {
        // VNNI has a latency of several cycles, so it gets independent chains; other levels lack the registers.
        let chains = if S::u8s::LEN == BYTES { 4 } else { 1 };
        let groups = input.as_chunks::<4>().0;
        let mut weights = self.weights.as_chunks::<BYTES>().0.as_chunks::<VECTORS>().0;
        let biases = self.bias.as_chunks::<LANES>().0.as_chunks::<VECTORS>().0;
        let outputs = output.as_chunks_mut::<LANES>().0.as_chunks_mut::<VECTORS>().0;
        for (outputs, biases) in outputs.iter_mut().zip(biases) {
            let columns;
            (columns, weights) = weights.split_at(groups.len());
            let mut sums = [[i32x16::splat(simd, 0); VECTORS]; 4];
            for quad in quads.clone() {
                for (chain_index, group) in quad.into_iter().enumerate() {
                    let inputs = i32x16::splat(simd, i32::from_ne_bytes(groups[group])).bitcast();
                    for (sum, weights) in sums[chain_index % chains].iter_mut().zip(&columns[group]) {
                        *sum = add_products(simd, extension, *sum, inputs, i8x64::load_array_ref(simd, weights));
                    }
                }
            }
            for (vector, (output, bias)) in outputs.iter_mut().zip(biases).enumerate() {
                let sum = (sums[0][vector] + sums[1][vector]) + (sums[2][vector] + sums[3][vector]);
                (sum + i32x16::load_array_ref(simd, bias)).store_array(output);
            }
        }
    }
}

/// The dot product of whole vectors.
#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, input: &[u8], weights: &[i8]) -> i32 {
    dispatch_dot_product!(extension => {
        let mut sums = i32x16::splat(simd, 0);
        for (input, weights) in input.as_chunks().0.iter().zip(weights.as_chunks().0) {
            let input = u8x64::load_array_ref(simd, input);
            sums = add_products(simd, extension, sums, input, i8x64::load_array_ref(simd, weights));
        }
        sums.reduce_sum()
    })
}

/// Adds four neighboring products to each sum.
#[inline(always)]
fn add_products<S: Simd>(
    simd: S,
    _extension: Option<DotProduct>,
    sums: i32x16<S>,
    inputs: u8x64<S>,
    weights: i8x64<S>,
) -> i32x16<S> {
    #[cfg(target_arch = "aarch64")]
    if let Some(token) = simd.level().as_neon() {
        use bytemuck::cast;
        let (s, x, w) = (sums.to_array(), inputs.to_array(), weights.to_array());
        return i32x16::load_array(simd, cast(neon::add_products(token, _extension, cast(s), cast(x), cast(w))));
    }
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::cast;
        let (s, x, w) = (sums.to_array(), inputs.to_array(), weights.to_array());
        let level = simd.level();
        if let Some(token) = level.as_avx512() {
            return i32x16::load_array(simd, cast(x86::add_products_512(token, cast(s), cast(x), cast(w))));
        } else if let Some(token) = level.as_avx2() {
            return sums + i32x16::load_array(simd, cast(x86::products_256(token, cast(x), cast(w))));
        } else if let Some(token) = level.as_sse4_2() {
            return sums + i32x16::load_array(simd, cast(x86::products_128(token, cast(x), cast(w))));
        }
    }
    let (inputs, weights): (i16x32<S>, i16x32<S>) = (inputs.bitcast(), weights.bitcast());
    let pairs = (inputs & 0xFF) * (weights << 8 >> 8) + (inputs >> 8) * (weights >> 8);
    sums + simd.pairwise_widening_add_i16x32(pairs)
}

/// For each mask, the positions of its set bits.
static SET_BITS: [[u16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut mask = 0;
    while mask < 256 {
        let (mut bits, mut count) = (mask as u8, 0);
        while bits != 0 {
            table[mask][count] = bits.trailing_zeros() as u16;
            bits &= bits - 1;
            count += 1;
        }
        mask += 1;
    }
    table
};

/// The length of a buffer for `inputs` bytes that ends in a vector of zeros.
pub(super) fn get_padded_input_len(inputs: usize) -> usize {
    inputs.next_multiple_of(BYTES) + BYTES
}

/// Lists the groups of `input` that are not zero. Its last vector must be zeros: one of its groups
/// pads the last quad.
#[inline(always)]
pub(super) fn find_nonzero_groups<'a, S: Simd>(simd: S, input: &[u8], list: &'a mut [u16]) -> &'a [[u16; 4]] {
    let vectors = input[..input.len() - BYTES].as_chunks::<BYTES>().0;
    let mut count = 0;
    let mut first = 0;
    for vector in vectors {
        let groups: i32x16<S> = u8x64::load_array_ref(simd, vector).bitcast();
        let mask = groups.simd_gt(0).to_bitmask() as u16;
        let destination = list[count..].first_chunk_mut().expect("the list has capacity for every group");
        list_set_bits(simd, mask, first, destination);
        count += mask.count_ones() as usize;
        first += LANES as u16;
    }
    list[count..count + 4].fill(first);
    list[..count.next_multiple_of(4)].as_chunks().0
}

/// Writes `first` plus the position of each set bit to the start of `list`.
#[inline(always)]
fn list_set_bits<S: Simd>(simd: S, mask: u16, first: u16, list: &mut [u16; LANES]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = simd.level().as_avx512() {
        *list = bytemuck::cast(x86::set_bits(token, mask, first));
        return;
    }
    let [low, high] = mask.to_le_bytes();
    let positions = |mask: u8| fearless_simd::u16x8::load_array_ref(simd, &SET_BITS[usize::from(mask)]);
    (positions(low) + first).store_slice(&mut list[..8]);
    (positions(high) + (first + 8)).store_slice(&mut list[low.count_ones() as usize..][..8]);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::kernel;

    kernel!(
        #[inline(always)]
        pub(super) fn add_products_512(_token: Avx512, sums: __m512i, x: __m512i, w: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, x, w)
        }
    );

    kernel!(
        #[inline(always)]
        pub(super) fn products_256(_token: Avx2, x: [__m256i; 2], w: [__m256i; 2]) -> [__m256i; 2] {
            let ones = _mm256_set1_epi16(1);
            std::array::from_fn(|i| _mm256_madd_epi16(_mm256_maddubs_epi16(x[i], w[i]), ones))
        }
    );

    kernel!(
        #[inline(always)]
        pub(super) fn products_128(_token: Sse4_2, x: [__m128i; 4], w: [__m128i; 4]) -> [__m128i; 4] {
            let ones = _mm_set1_epi16(1);
            std::array::from_fn(|i| _mm_madd_epi16(_mm_maddubs_epi16(x[i], w[i]), ones))
        }
    );

    kernel!(
        #[inline(always)]
        pub(super) fn set_bits(_token: Avx512, mask: u16, first: u16) -> __m256i {
            let positions = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            _mm256_maskz_compress_epi16(mask, _mm256_add_epi16(positions, _mm256_set1_epi16(first as i16)))
        }
    );
}
