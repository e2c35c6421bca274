//! Permutations in NumPy's `.npy` files.

use crate::{Permutation, PermutationError};

impl Permutation {
    /// Reads a one-dimensional array of little-endian integers of 16 to 64 bits.
    ///
    /// # Errors
    ///
    /// Returns an error if `bytes` is not such an array, or the array is not a permutation.
    pub fn from_npy(bytes: &[u8]) -> Result<Self, PermutationError> {
        let expected = PermutationError::Format;
        let (header, data) = split_header(bytes).ok_or(expected("a .npy header at byte 0"))?;
        let width = match find_header_field(header, "'descr': '", '\'') {
            Some("<i8" | "<u8") => 8,
            Some("<i4" | "<u4") => 4,
            Some("<i2" | "<u2") => 2,
            _ => {
                return Err(expected("an array of little-endian integers, such as int64"));
            }
        };
        let len = find_header_field(header, "'shape': (", ')')
            .and_then(|shape| shape.strip_suffix(',')?.parse::<usize>().ok())
            .ok_or(expected("an array of one dimension"))?;
        if len.checked_mul(width) != Some(data.len()) {
            return Err(expected("as many values as the header declares"));
        }
        Self::new(&data.chunks(width).map(parse_integer).collect::<Vec<_>>())
    }
}

fn split_header(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (&[major, _], rest) = bytes.strip_prefix(b"\x93NUMPY")?.split_first_chunk()?;
    let (len, rest) = rest.split_at_checked(if major == 1 { 2 } else { 4 })?;
    let (header, data) = rest.split_at_checked(parse_integer(len).try_into().ok()?)?;
    Some((str::from_utf8(header).ok()?, data))
}

fn find_header_field<'a>(header: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(header.split_once(start)?.1.split_once(end)?.0)
}

/// Parses a signed little-endian integer.
fn parse_integer(bytes: &[u8]) -> i64 {
    let high = bytes.iter().fold(0, |sum, &byte| sum >> 8 | u64::from(byte) << 56);
    high as i64 >> (64 - 8 * bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_npy(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}\n");
        let start = [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0]].concat();
        [&start, header.as_bytes(), data].concat()
    }

    #[test]
    fn accepts_only_one_dimensional_integer_arrays() {
        let values = [1, 0, 0, 0, 0, 0, 0, 0];
        let valid = build_npy("<i4", "(2,)", &values);
        assert_eq!(Permutation::from_npy(&valid), Permutation::new(&[1, 0]));
        assert!((0..valid.len()).all(|len| Permutation::from_npy(&valid[..len]).is_err()));
        for (file, message) in [
            (build_npy("<f4", "(2,)", &values), "integers"),
            (build_npy("<i4", "(1, 2)", &values), "one dimension"),
            (build_npy("<i4", "(1,)", &values), "as many values"),
            (build_npy("<i2", "(1,)", &[0xFE, 0xFF]), "entry 0 is -2"),
        ] {
            let error = Permutation::from_npy(&file).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
