//! The integer codes of the format.

/// Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ...
pub(super) fn zigzag(value: i16) -> u16 {
    ((value << 1) ^ (value >> 15)) as u16
}

#[inline(always)]
pub(super) const fn unzigzag(code: u16) -> i16 {
    (code >> 1) as i16 ^ -((code & 1) as i16)
}

/// The bit width of an index into `choices` alternatives.
#[inline(always)]
pub(super) fn choice_bits(choices: u32) -> u32 {
    (2 * u64::from(choices)).wrapping_sub(1).ilog2()
}
