//! Orientation of squares for a perspective, and iteration over them.

use cozy_chess::{BitBoard, Color, File, Square};

/// The mask that, xor-ed to squares, puts a perspective at the bottom of the board.
#[inline]
pub(super) fn vertical_orientation(perspective: Color) -> u32 {
    56 * perspective as u32
}

/// The half of the board that a perspective's king is mirrored to, as a mask on the squares.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mirroring(pub(super) u32);

impl Mirroring {
    /// Files a to d.
    pub(super) const QUEENSIDE: Self = Self(0);
    /// Files e to h.
    pub(super) const KINGSIDE: Self = Self(7);
    /// Files e to h, with the perspective at the top of the board.
    pub(super) const ROTATED: Self = Self(63);

    /// As [`vertical_orientation`], and mirrors the board so that `king` is on this half.
    #[inline(always)]
    pub(super) fn compute_orientation(self, perspective: Color, king: Square) -> u32 {
        vertical_orientation(perspective) ^ self.0 ^ (7 * (king as u32 & File::E as u32) / 4)
    }

    pub(super) fn to_orientations(self) -> crate::Orientations {
        Color::ALL.map(|perspective| Square::ALL.map(|king| self.compute_orientation(perspective, king) as u8))
    }

    /// An oriented square as a [`FeatureDescription`](crate::FeatureDescription) states it, with the king on files e to h.
    pub(super) fn to_described_square(self, oriented: Square) -> Square {
        Square::index(oriented as usize ^ self.compute_orientation(Color::White, Square::E1) as usize)
    }
}

/// Iterates over the set squares. `BitBoard`'s own iterator must find each square before it can
/// clear it, and that dependency slows short loops.
#[inline(always)]
pub(super) fn iter_squares(BitBoard(mut bits): BitBoard) -> impl Iterator<Item = Square> {
    std::iter::from_fn(move || {
        let square = BitBoard(bits).next_square()?;
        bits &= bits - 1;
        Some(square)
    })
}
