//! An encoder that writes the shortest encoding.

use super::value::{BLOCK_LEN, Value};

/// The value's bits without those that only repeat its sign.
fn strip_sign_bits(value: i32) -> i32 {
    value ^ (value >> 31)
}

fn all_fit_two_bytes<T: Value>(values: &[T]) -> bool {
    values.iter().fold(0, |bits, &value| bits | strip_sign_bits(value.into())) < 1 << 13
}

/// The number of bytes that [`encode`] appends.
pub(crate) fn encoded_len<T: Value>(values: &[T]) -> u64 {
    let block_len = |block: &[T]| {
        let count_from =
            |bit: u32| block.iter().map(|&value| u32::from(strip_sign_bits(value.into()) >= 1 << bit)).sum::<u32>();
        let thresholds = if all_fit_two_bytes(block) { &[6][..] } else { &[6, 13, 20, 27] };
        block.len() as u64 + u64::from(thresholds.iter().map(|&bit| count_from(bit)).sum::<u32>())
    };
    values.chunks(BLOCK_LEN).map(block_len).sum()
}

/// Appends the values to `bytes`.
pub(crate) fn encode<T: Value>(values: &[T], bytes: &mut Vec<u8>) {
    for block in values.chunks(BLOCK_LEN) {
        match block.try_into() {
            Ok(full) if all_fit_two_bytes(block) => encode_short_values(full, bytes),
            _ => block.iter().for_each(|&value| encode_one(value.into(), bytes)),
        }
    }
}

fn encode_one(mut value: i32, bytes: &mut Vec<u8>) {
    while strip_sign_bits(value) >= 1 << 6 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8 & 0x7F);
}

fn encode_short_values<T: Value>(values: &[T; BLOCK_LEN], bytes: &mut Vec<u8>) {
    let mut pairs = [0u16; BLOCK_LEN];
    for (pair, &value) in pairs.iter_mut().zip(values) {
        let value = value.into() as i16;
        let continues = if (-64..64).contains(&value) { 0 } else { 0x80 };
        *pair = (value & 0x7F | continues | (value << 1) & 0x7F00) as u16;
    }
    // Both bytes are stored; the next value overwrites the second if it was not needed.
    let mut packed = [0u8; 2 * BLOCK_LEN + 1];
    let mut len = 0;
    for pair in pairs {
        packed[len % (2 * BLOCK_LEN)..][..2].copy_from_slice(&pair.to_le_bytes());
        len += 1 + usize::from(pair >> 7 & 1);
    }
    bytes.extend_from_slice(&packed[..len]);
}
