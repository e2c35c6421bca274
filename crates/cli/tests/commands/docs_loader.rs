//! An engine's loader, written from docs/own-engine.md with nothing but the standard library.
//!
//! It reads the nets of recipes 3 and 4 in docs/recipes, at a width that trains quickly.

pub(crate) const N: usize = 32;
pub(crate) const OUTPUT_BUCKETS: usize = 8;
const KING_BUCKETS: [usize; 32] =
    [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8, 9, 9, 9, 9, 9, 9, 9, 9];
const QA: i64 = 255;
const QB: i64 = 64;
const SCALE: i64 = 400;
const SHIFT: u32 = 9;

pub(crate) struct Board {
    /// Square, side (0 for White) and type.
    pieces: Vec<(usize, usize, usize)>,
    side_to_move: usize,
}

impl Board {
    pub(crate) fn from_fen(fen: &str) -> Self {
        let mut pieces = Vec::new();
        for (rank, text) in fen.split(' ').next().unwrap().rsplit('/').enumerate() {
            let mut square = 8 * rank;
            for letter in text.chars() {
                let kind = "pnbrqk".find(letter.to_ascii_lowercase());
                pieces.extend(kind.map(|kind| (square, letter.is_lowercase().into(), kind)));
                square += letter.to_digit(10).unwrap_or(1) as usize;
            }
        }
        let side_to_move = fen.contains(" b ").into();
        Self { pieces, side_to_move }
    }

    pub(crate) fn output_bucket(&self) -> usize {
        (self.pieces.len() - 2) / 32_usize.div_ceil(OUTPUT_BUCKETS)
    }

    /// The flip and the king bucket of one side.
    pub(crate) fn get_perspective(&self, side: usize) -> (usize, usize) {
        let king = self.pieces.iter().find(|p| (p.1, p.2) == (side, 5));
        let king = king.unwrap().0;
        let flip = (56 * side) ^ if king % 8 >= 4 { 7 } else { 0 };
        let king = king ^ flip;
        (flip, KING_BUCKETS[4 * (king / 8) + king % 8])
    }
}

fn read_values<T, const SIZE: usize>(bytes: &mut &[u8], count: usize, read: fn([u8; SIZE]) -> T) -> Vec<T> {
    let taken = bytes.split_off(..count * SIZE).unwrap();
    taken.as_chunks().0.iter().copied().map(read).collect()
}

struct FeatureTransformer {
    weights: Vec<i16>,
    bias: Vec<i16>,
}

impl FeatureTransformer {
    fn read(bytes: &mut &[u8]) -> Self {
        Self {
            weights: read_values(bytes, 10 * 768 * N, i16::from_le_bytes),
            bias: read_values(bytes, N, i16::from_le_bytes),
        }
    }

    /// The side to move's first.
    fn compute_clamped_accumulators(&self, board: &Board) -> [Vec<i64>; 2] {
        [board.side_to_move, 1 - board.side_to_move].map(|side| {
            let (flip, map) = board.get_perspective(side);
            let mut sums = self.bias.clone();
            for &(square, owner, kind) in &board.pieces {
                let row = 768 * map + 384 * (owner ^ side) + 64 * kind + (square ^ flip);
                for (sum, weight) in sums.iter_mut().zip(&self.weights[row * N..]) {
                    *sum += weight;
                }
            }
            sums.iter().map(|&a| i64::from(a).clamp(0, QA)).collect()
        })
    }
}

fn dot<T: Copy + Into<i64>>(x: &[i64], weights: &[T]) -> i64 {
    x.iter().zip(weights).map(|(x, &w)| x * w.into()).sum()
}

/// SCReLU, then the output layer.
pub(crate) fn load_single_layer(mut bytes: &[u8]) -> impl Fn(&Board) -> i64 + use<> {
    let transformer = FeatureTransformer::read(&mut bytes);
    let weights = read_values(&mut bytes, OUTPUT_BUCKETS * 2 * N, i16::from_le_bytes);
    let bias = read_values(&mut bytes, OUTPUT_BUCKETS, i16::from_le_bytes);
    assert!(bytes.len() < 64);
    move |board| {
        let clamped = transformer.compute_clamped_accumulators(board).concat();
        let x: Vec<i64> = clamped.iter().map(|c| c * c).collect();
        let b = board.output_bucket();
        (dot(&x, &weights[b * 2 * N..]) / QA + i64::from(bias[b])) * SCALE / (QA * QB)
    }
}

/// Pairwise products, then 16 and 32 with SCReLU. fc1 is transposed in each bucket.
pub(crate) fn load_multi_layer(mut bytes: &[u8]) -> impl Fn(&Board) -> i64 + use<> {
    let transformer = FeatureTransformer::read(&mut bytes);
    let w0 = read_values(&mut bytes, OUTPUT_BUCKETS * 16 * N, i8::from_le_bytes);
    let [b0, w1, b1, w2, b2] =
        [16, 16 * 32, 32, 32, 1].map(|count| read_values(&mut bytes, OUTPUT_BUCKETS * count, f32::from_le_bytes));
    assert!(bytes.len() < 64);
    move |board| {
        let products = |c: Vec<i64>| (0..N / 2).map(move |i| (c[i] * c[i + N / 2]) >> SHIFT);
        let x: Vec<i64> = transformer.compute_clamped_accumulators(board).into_iter().flat_map(products).collect();
        let (b, one) = (board.output_bucket(), (QA * QA) as f32 / (1 << SHIFT) as f32);
        let h = |y: f32| y.clamp(0.0, 1.0) * y.clamp(0.0, 1.0);
        let y0: Vec<f32> =
            (16 * b..16 * b + 16).map(|o| dot(&x, &w0[o * N..]) as f32 / (QB as f32 * one) + b0[o]).collect();
        let y1 = |o: usize| (0..16).fold(b1[32 * b + o], |y, i| y + h(y0[i]) * w1[(16 * b + i) * 32 + o]);
        let y2 = (0..32).fold(b2[b], |y, i| y + h(y1(i)) * w2[32 * b + i]);
        (y2 * SCALE as f32) as i64
    }
}
