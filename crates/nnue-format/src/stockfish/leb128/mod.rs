//! Signed LEB128: seven bits a byte, lowest first, with bit 7 set on all but a value's last byte.
//!
//! Nearly all weights take one or two bytes, in an order that no branch predictor can learn. So
//! blocks of such values are coded without branches, and only the others one value at a time.

#[cfg(test)]
mod chunked;
mod compact;
mod decode;
mod encode;
mod value;

pub(crate) use decode::Decoder;
pub(crate) use encode::{encode, encoded_len};
pub(crate) use value::Value;

/// The prefix of a compressed tensor, followed by its length in bytes.
pub(crate) const MAGIC: &[u8; 17] = b"COMPRESSED_LEB128";

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::chunked::decode_in_chunks;
    use super::*;

    fn encode_to_vec<T: Value>(values: &[T]) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(values, &mut bytes);
        assert_eq!(encoded_len(values), bytes.len() as u64);
        bytes
    }

    fn encode_scalar(value: i16) -> Vec<u8> {
        match value {
            -64..64 => vec![value as u8 & 0x7F],
            _ => [vec![value as u8 | 0x80], encode_scalar(value >> 7)].concat(),
        }
    }

    #[test]
    fn matches_known_encodings() {
        let values = [0, 63, -64, 64, -65, 8191, -8192, 8192, i32::MIN];
        let bytes = b"\x00\x3F\x40\xC0\x00\xBF\x7F\xFF\x3F\x80\x40\x80\xC0\x00\x80\x80\x80\x80\x78";
        assert_eq!(encode_to_vec(&values), bytes);
        assert_eq!(decode_in_chunks(bytes, 3), Some(values.to_vec()));
    }

    #[test]
    fn accepts_padded_values_and_rejects_oversized_ones() {
        assert_eq!(decode_in_chunks::<i16>(b"\x85\x80\x80\x80\x00", 5), Some(vec![5]));
        assert_eq!(decode_in_chunks::<i16>(&encode_to_vec(&[32768]), 5), None);
        assert_eq!(decode_in_chunks::<i32>(&[0x80; 2000], 2000), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Chunks of one byte never take the branchless path.
        #[test]
        fn block_codec_matches_scalar_codec(
            values in prop::collection::vec(
                prop_oneof![1000 => -70i16..70, 500 => -8192i16..8192, 1 => any::<i16>()], 0..5000),
            chunk in 1usize..4000,
        ) {
            let bytes = encode_to_vec(&values);
            let scalar_bytes: Vec<u8> = values.iter().flat_map(|&value| encode_scalar(value)).collect();
            prop_assert_eq!(&bytes, &scalar_bytes);
            prop_assert_eq!(decode_in_chunks(&bytes, 1), Some(values.clone()));
            prop_assert_eq!(decode_in_chunks(&bytes, chunk), Some(values));
        }
    }
}
