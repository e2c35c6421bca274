//! The one step of decoding that compilers do not vectorize.

use super::value::BLOCK_LEN;

/// Copies the candidates whose byte ends a value to the start of `kept`, and counts them.
pub(super) fn compact_values(
    candidates: &[i16; BLOCK_LEN],
    bytes: &[u8; BLOCK_LEN],
    kept: &mut [i16; BLOCK_LEN],
) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("ssse3") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the function requires only the CPU features, which were just detected.
        #[allow(unsafe_code)]
        return unsafe { x86::compact_values(candidates, bytes, kept) };
    }
    compact_values_portable(candidates, bytes, kept)
}

fn compact_values_portable(
    candidates: &[i16; BLOCK_LEN],
    bytes: &[u8; BLOCK_LEN],
    kept: &mut [i16; BLOCK_LEN],
) -> usize {
    let mut count = 0;
    for (&candidate, &byte) in candidates.iter().zip(bytes) {
        kept[count % BLOCK_LEN] = candidate;
        count += usize::from(byte < 0x80);
    }
    count
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm_cvtsi64_si128, _mm_movemask_epi8, _mm_shuffle_epi8};

    use bytemuck::cast;

    use super::BLOCK_LEN;

    /// For each mask, the byte shuffle that gathers the 16-bit lanes whose bit is set.
    static SHUFFLES: [[u16; 8]; 256] = {
        let mut shuffles = [[0; 8]; 256];
        let mut mask = 0;
        while mask < 256 {
            let (mut lane, mut count) = (0, 0);
            while lane < 8 {
                shuffles[mask][count] = 0x0100 + 0x0202 * lane as u16;
                count += mask >> lane & 1;
                lane += 1;
            }
            mask += 1;
        }
        shuffles
    };

    #[target_feature(enable = "ssse3,popcnt")]
    pub(super) fn compact_values(
        candidates: &[i16; BLOCK_LEN],
        bytes: &[u8; BLOCK_LEN],
        kept: &mut [i16; BLOCK_LEN],
    ) -> usize {
        let mut count = 0;
        for (&lanes, &bytes) in candidates.as_chunks::<8>().0.iter().zip(bytes.as_chunks().0) {
            let ends = !_mm_movemask_epi8(_mm_cvtsi64_si128(i64::from_le_bytes(bytes))) as u8;
            let gathered = _mm_shuffle_epi8(cast(lanes), cast(SHUFFLES[usize::from(ends)]));
            kept[count..count + 8].copy_from_slice(&cast::<_, [i16; 8]>(gathered));
            count += ends.count_ones() as usize;
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simd_and_portable_compaction_agree_for_every_mask() {
        let candidates = std::array::from_fn(|index| index as i16 * 61);
        for first_mask in (0..256).step_by(BLOCK_LEN / 8) {
            let bytes = std::array::from_fn(|i| ((first_mask + i / 8) >> (i % 8) << 7) as u8);
            let pairs = candidates.iter().zip(bytes);
            let expected: Vec<i16> = pairs.filter(|pair| pair.1 < 0x80).map(|pair| *pair.0).collect();
            for path in [compact_values, compact_values_portable] {
                let mut kept = [0; BLOCK_LEN];
                let count = path(&candidates, &bytes, &mut kept);
                assert_eq!(kept[..count], expected);
            }
        }
    }
}
