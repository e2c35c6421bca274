//! The rows of all pieces at once, for the "Half" blocks.

use std::arch::x86_64::*;

use fearless_simd::{SimdInto, u8x64, u32x16};

const SQUARES: [u8; 64] = {
    let mut squares = [0; 64];
    let mut square = 0;
    while square < 64 {
        squares[square] = square as u8;
        square += 1;
    }
    squares
};

fearless_simd::kernel!(
    /// For each square of `input_squares` in turn: `first_row + plane_offsets[code] + (square ^ orientation)`.
    #[inline(always)]
    pub(super) fn write_piece_rows(
        simd: Avx512,
        code_planes: [u64; 4],
        input_squares: u64,
        plane_offsets: &[u32; 16],
        first_row: u32,
        orientation: u32,
        out: &mut [u32; 32],
    ) {
        let mut codes = _mm512_setzero_si512();
        for (bit, plane) in code_planes.into_iter().enumerate() {
            codes = _mm512_mask_add_epi8(codes, plane, codes, _mm512_set1_epi8(1 << bit));
        }
        let squares: u8x64<_> = SQUARES.simd_into(simd);
        let [codes, squares] = [
            _mm512_maskz_compress_epi8(input_squares, codes),
            _mm512_maskz_compress_epi8(input_squares, squares.into()),
        ];
        let offsets: u32x16<_> = (*plane_offsets).simd_into(simd);
        let offsets = _mm512_add_epi32(offsets.into(), _mm512_set1_epi32(first_row as i32));
        let orientation = _mm512_set1_epi32(orientation as i32);
        let halves = [
            (_mm512_castsi512_si128(codes), _mm512_castsi512_si128(squares)),
            (_mm512_extracti32x4_epi32::<1>(codes), _mm512_extracti32x4_epi32::<1>(squares)),
        ];
        for (out, (codes, squares)) in out.as_chunks_mut::<16>().0.iter_mut().zip(halves) {
            let planes = _mm512_permutexvar_epi32(_mm512_cvtepu8_epi32(codes), offsets);
            let squares = _mm512_xor_si512(_mm512_cvtepu8_epi32(squares), orientation);
            let rows: u32x16<_> = _mm512_add_epi32(planes, squares).simd_into(simd);
            *out = rows.into();
        }
    }
);
