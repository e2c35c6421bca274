//! A position as bit planes.

/// The values of a piece code's low three bits. The type 0 is an empty square.
pub(super) const TYPE_COUNT: usize = 8;
pub(super) const CODE_COUNT: usize = 2 * TYPE_COUNT;

/// Pieces on 64 squares, each with a type from 1 to 7 and one of two colors.
///
/// Tables are indexed by a piece's *code*: its type, plus 8 if its color is not that of the perspective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PackedPosition {
    /// Bit `i` of each square's type.
    pub type_planes: [u64; 3],
    /// The pieces of color 1.
    pub color_plane: u64,
    /// The index into [`BlockRows::Clock`](crate::BlockRows::Clock).
    pub clock: u16,
    /// Whether color 1 is to move.
    pub side_to_move: bool,
}

impl PackedPosition {
    /// The number of pieces of each type; 0 for the type 0.
    #[inline(always)]
    pub(super) fn count_types(&self) -> [u32; TYPE_COUNT] {
        let mut counts = [0; TYPE_COUNT];
        for (piece_type, count) in counts.iter_mut().enumerate().skip(1) {
            *count = match_planes(&self.type_planes, piece_type).count_ones();
        }
        counts
    }
}

/// The squares whose bits in `planes` are those of `value`.
#[inline(always)]
fn match_planes(planes: &[u64], value: usize) -> u64 {
    let match_plane = |(bit, &plane): (usize, &u64)| if value >> bit & 1 == 1 { plane } else { !plane };
    planes.iter().enumerate().map(match_plane).fold(u64::MAX, |squares, plane| squares & plane)
}

/// A position from one perspective.
pub(super) struct Board {
    /// Bit `i` of each square's code.
    planes: [u64; 4],
    pub(super) occupied: u64,
}

impl Board {
    pub(super) fn new(position: &PackedPosition, color: bool) -> Self {
        let [low, middle, high] = position.type_planes;
        let enemies = if color { !position.color_plane } else { position.color_plane };
        Self { planes: [low, middle, high, enemies], occupied: low | middle | high }
    }

    pub(super) fn get_code(&self, square: usize) -> usize {
        (0..self.planes.len()).map(|bit| ((self.planes[bit] >> square & 1) as usize) << bit).sum()
    }

    /// The pieces whose code's bit is set in `codes`.
    pub(super) fn select(&self, codes: u16) -> u64 {
        let selected = (0..CODE_COUNT).filter(|code| codes >> code & 1 == 1);
        selected.fold(0, |squares, code| squares | match_planes(&self.planes, code)) & self.occupied
    }
}

/// The indices of the set bits, in ascending order.
pub(super) fn iter_squares(mut squares: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let square = (squares != 0).then(|| squares.trailing_zeros() as usize)?;
        squares &= squares - 1;
        Some(square)
    })
}
