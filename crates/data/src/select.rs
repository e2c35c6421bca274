//! Bit selection: mapping indices to squares, which decoders do for every entry.

use nnue_features::{BitBoard, Square};

/// A way to find squares by their rank in a set.
pub(crate) trait Select: Copy {
    /// The square of rank `index` in a set that has more squares than that.
    fn nth_square(self, squares: BitBoard, index: u32) -> Square;

    /// Distributes nibbles, low first, to at most 32 squares. Plane `i` has the squares that got bit `i`.
    fn planes(self, squares: u64, nibbles: [u64; 2]) -> [u64; 4];
}

/// Evaluates an expression with the fastest [`Select`], compiled for the processor's bit instructions.
macro_rules! with_select {
    ($select:ident => $body:expr) => {
        'done: {
            let $select = $crate::select::Portable;
            #[cfg(target_arch = "x86_64")]
            if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
                use fearless_simd::Simd;
                break 'done if $crate::select::has_fast_pdep() {
                    let $select = avx2;
                    avx2.vectorize(
                        #[inline(always)]
                        || $body,
                    )
                } else {
                    avx2.vectorize(
                        #[inline(always)]
                        || $body,
                    )
                };
            }
            let result = $body;
            break 'done result;
        }
    };
}
pub(crate) use with_select;

/// Plain arithmetic without branches.
#[derive(Clone, Copy)]
pub(crate) struct Portable;

/// By byte and index.
static NTH_BIT: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let (byte, bit) = (cell / 8, cell % 8);
        // A clear bit is overwritten by the next set one.
        table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        cell += 1;
    }
    table
};

impl Select for Portable {
    #[inline(always)]
    fn nth_square(self, BitBoard(bits): BitBoard, index: u32) -> Square {
        const BYTES: u64 = 0x0101_0101_0101_0101;
        let pairs = bits - ((bits >> 1) & (0x55 * BYTES));
        let nibbles = (pairs & (0x33 * BYTES)) + ((pairs >> 2) & (0x33 * BYTES));
        // Byte `i` counts the squares on ranks up to `i`.
        let totals = ((nibbles + (nibbles >> 4)) & (0x0F * BYTES)).wrapping_mul(BYTES);
        let beyond_index = (totals + u64::from(0x7F - index) * BYTES) & (0x80 * BYTES);
        let shift = beyond_index.trailing_zeros() & 56;
        let before = (totals << 8 >> shift) as u8;
        let file = NTH_BIT[usize::from((bits >> shift) as u8)][(index - u32::from(before)) as usize % 8];
        Square::index((shift as usize + usize::from(file)) % 64)
    }

    #[inline(always)]
    fn planes(self, squares: u64, [low, high]: [u64; 2]) -> [u64; 4] {
        let mut nibbles = u128::from(high) << 64 | u128::from(low);
        let mut planes = [0; 4];
        for square in BitBoard(squares) {
            for (bit, plane) in planes.iter_mut().enumerate() {
                *plane |= (nibbles as u64 >> bit & 1) << square as u32;
            }
            nibbles >>= 4;
        }
        planes
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::has_fast_pdep;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use fearless_simd::Avx2;
    use nnue_features::{BitBoard, Square};

    fearless_simd::kernel!(
        #[inline(always)]
        fn deposit(_bmi2: Avx2, bits: u64, mask: u64) -> u64 {
            std::arch::x86_64::_pdep_u64(bits, mask)
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        fn extract(_bmi2: Avx2, bits: u64, mask: u64) -> u64 {
            std::arch::x86_64::_pext_u64(bits, mask)
        }
    );

    /// This level includes BMI2.
    impl super::Select for Avx2 {
        #[inline(always)]
        fn nth_square(self, squares: BitBoard, index: u32) -> Square {
            Square::index(deposit(self, 1 << index, squares.0).trailing_zeros() as usize % 64)
        }

        #[inline(always)]
        fn planes(self, squares: u64, [low, high]: [u64; 2]) -> [u64; 4] {
            let mut planes = [0; 4];
            for (bit, plane) in planes.iter_mut().enumerate() {
                let mask = 0x1111_1111_1111_1111 << bit;
                let bits = extract(self, low, mask) | extract(self, high, mask) << 16;
                *plane = deposit(self, bits, squares);
            }
            planes
        }
    }

    /// AMD processors (SSE4a) before Zen 3 (VAES) take over a hundred cycles for `pdep`.
    pub(crate) fn has_fast_pdep() -> bool {
        !is_x86_feature_detected!("sse4a") || is_x86_feature_detected!("vaes")
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn assert_matches_naive(select: impl Select) {
        let mut rng = crate::Rng::seed_from_u64(1);
        for round in 0..2000 {
            let squares = BitBoard((0..round % 5).fold(u64::MAX, |bits, _| bits & rng.random::<u64>()));
            for (index, square) in (0..).zip(squares) {
                assert_eq!(select.nth_square(squares, index), square);
            }
            let nibbles: [u64; 2] = rng.random();
            let subset = squares.iter().take(32).collect::<BitBoard>();
            let planes = select.planes(subset.0, nibbles);
            assert!(planes.iter().all(|&plane| BitBoard(plane).is_subset(subset)));
            for (index, square) in subset.iter().enumerate() {
                let actual = (0..4).map(|bit| (planes[bit] >> square as u32 & 1) << bit);
                assert_eq!(actual.sum::<u64>(), nibbles[index / 16] >> (index % 16 * 4) & 15);
            }
        }
    }

    #[test]
    fn every_implementation_matches_naive_selection() {
        assert_matches_naive(Portable);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
            assert_matches_naive(avx2);
        }
    }
}
