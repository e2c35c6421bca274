//! LEB128 on its own, since in a net its fast path is behind 180 kB of weights.
//!
//! An input is a byte that chooses the chunk length, and then the stream.

#[path = "../../../crates/nnue-format/src/stockfish/leb128/chunked.rs"]
mod chunked;
#[path = "../../../crates/nnue-format/src/stockfish/leb128/mod.rs"]
#[allow(dead_code, reason = "only whole files have the magic text")]
mod codec;

use chunked::decode_in_chunks;
use codec::{Decoder, Value, encode, encoded_len};

use crate::{CheckResult, Rejection, Target};

/// The decoder matches a reference decoder for any chunk length, and inverts the encoder.
pub const LEB128: Target = Target { name: "leb128", check, seeds, words: "" };

fn check(input: &[u8]) -> CheckResult {
    let (&choice, stream) = input.split_first().unwrap_or((&0, &[]));
    let chunk_len = 1 + usize::from(choice).pow(2) / 16;
    check_as::<i32>(stream, chunk_len).and(check_as::<i16>(stream, chunk_len))
}

fn check_as<T: Value + PartialEq>(stream: &[u8], chunk_len: usize) -> CheckResult {
    let values = decode_in_chunks::<T>(stream, chunk_len);
    assert!(values == decode_reference(stream));
    let values = values.ok_or_else(|| Rejection("a value does not fit".to_owned()))?;
    let mut bytes = Vec::new();
    encode(&values, &mut bytes);
    assert_eq!(bytes.len() as u64, encoded_len(&values));
    assert!(bytes.len() <= stream.len() && decode_reference(&bytes) == Some(values));
    Ok(())
}

/// A value has at most nine bytes. An unfinished last one is left out.
fn decode_reference<T: Value>(stream: &[u8]) -> Option<Vec<T>> {
    let mut values = Vec::new();
    for bytes in stream.split_inclusive(|&byte| byte < 0x80) {
        match bytes.split_last()? {
            (0x80.., low) if low.len() < 8 => {}
            (&high @ ..0x80, low) if low.len() < 9 => {
                let high = i64::from(high) - 2 * i64::from(high & 0x40);
                let value = low.iter().rfold(high, |sum, byte| 128 * sum + i64::from(byte % 128));
                values.push(T::try_from(value).ok()?);
            }
            _ => return None,
        }
    }
    Some(values)
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(choice, shift, count): (u8, u32, i16)| {
        let spread = |index: i16| index.wrapping_mul(25_033) >> shift;
        let mut input = vec![choice];
        encode(&(0..count).map(spread).collect::<Vec<_>>(), &mut input);
        input
    };
    [(255, 8, 1100), (100, 2, 700), (5, 0, 40)].map(seed).into()
}
