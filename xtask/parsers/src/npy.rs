//! Permutations in `.npy` files.

use nnue_quant::Permutation;

use crate::{CheckResult, Target};

/// What is read is a permutation.
pub const NPY: Target = Target { name: "npy", check, seeds, words: "i2 u4 i8 f4 ( ) , '" };

fn check(input: &[u8]) -> CheckResult {
    let permutation = Permutation::from_npy(input)?;
    // Longer than any permutation that the input can hold.
    let identity: Vec<_> = (0..input.len()).collect();
    let mut indices = identity.clone();
    permutation.reorder(&mut indices);
    indices.sort_unstable();
    assert_eq!(indices, identity);
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(version, width): (usize, usize)| {
        let header = format!("{{'descr': '<i{width}', 'fortran_order': False, 'shape': (4,), }}\n");
        let values = [2_u64, 0, 3, 1].map(|value| value.to_le_bytes()[..width].to_vec());
        let len = &header.len().to_le_bytes()[..2 * version];
        let start = [b"\x93NUMPY", &[version as u8, 0][..], len, header.as_bytes()];
        [start.concat(), values.concat()].concat()
    };
    [(1, 8), (1, 2), (2, 4)].map(seed).into()
}
