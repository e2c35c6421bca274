//! Decoding a stream in chunks, for the tests and the fuzz target.

use super::{Decoder, Value};

/// `None` if the decoder rejects `stream`.
pub(super) fn decode_in_chunks<T: Value>(stream: &[u8], chunk_len: usize) -> Option<Vec<T>> {
    let mut values = vec![T::zeroed(); stream.len()];
    let (mut decoder, mut filled) = (Decoder::default(), 0);
    for chunk in stream.chunks(chunk_len) {
        let (read, written) = decoder.decode(chunk, &mut values[filled..]).ok()?;
        assert_eq!(read, chunk.len());
        filled += written;
    }
    values.truncate(filled);
    Some(values)
}
