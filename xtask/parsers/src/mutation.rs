//! Seeded mutation of an input.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Target;

/// The boundary values of the types that texts are parsed into, and of the parsers' limits.
const NUMBERS: &str = "0 1 2 7 8 -1 32 33 255 256 4096 8192 16384 32002 32767 -32768 65535 65536 \
    16777216 2147483647 -2147483648 4294967295 4294967296 9223372036854775807 \
    18446744073709551615 0.5 1e-40 1e38 1e308 nan inf";
const INTEGERS: [u64; 6] = [0, 1, 0x80, i32::MAX as u64, 1 << 31, u64::MAX];

impl Target {
    /// Makes one small change, determined by `seed`.
    pub fn mutate(&self, input: &mut Vec<u8>, seed: u64) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let offset = rng.random_range(..=input.len());
        let up_to = |len: usize| offset..input.len().min(offset + len);
        let (short_len, width) = (rng.random_range(1..=40), 1 << rng.random_range(0..4));
        let mut choose_word = |list: &str| {
            let word = list.split(' ').cycle().nth(rng.random_range(..1000_usize));
            word.unwrap_or_default().as_bytes().to_vec()
        };
        let (number, word) = (choose_word(NUMBERS), choose_word(self.words));
        let (old, new) = match rng.random_range(0..10) {
            0 | 1 => {
                let flip = |byte: &u8| byte ^ 1 << rng.random_range(0..8);
                (up_to(1), input[up_to(1)].iter().map(flip).collect())
            }
            2 => (up_to(1), vec![rng.random()]),
            3 => {
                let integer = INTEGERS[rng.random_range(..INTEGERS.len())];
                (up_to(width), integer.to_le_bytes()[..width].to_vec())
            }
            4 => (up_to(short_len), Vec::new()),
            5 => {
                let other = input[rng.random_range(..=input.len())..].iter();
                let replaced = short_len * rng.random_range(0..2_usize);
                (up_to(replaced), other.take(short_len).copied().collect())
            }
            6 => (up_to(0), word),
            7 => (find_next_run(input, offset, u8::is_ascii_alphanumeric), word),
            _ => (find_next_run(input, offset, u8::is_ascii_digit), number),
        };
        input.splice(old, new);
    }
}

/// The first whole run of bytes matching `predicate` that ends after `offset`; without one, an empty range.
fn find_next_run(input: &[u8], offset: usize, predicate: fn(&u8) -> bool) -> Range<usize> {
    let Some(inside) = (offset..input.len()).find(|&index| predicate(&input[index])) else {
        return offset..offset;
    };
    let (before, after) = input.split_at(inside);
    let before = before.iter().rev().take_while(|byte| predicate(byte));
    inside - before.count()..inside + after.iter().take_while(|byte| predicate(byte)).count()
}
