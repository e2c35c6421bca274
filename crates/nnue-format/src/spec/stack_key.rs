//! The properties of a position that select a layer stack.

use std::fmt;

/// A property of a position with a few states. `nnue_features::compute_stack_key` computes its value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum StackKey {
    /// A bucket by the number of pieces.
    PieceCount(PieceCountBuckets),
    /// 2 if the side to move has a queen, plus 1 if the other side has.
    Queens,
    /// 0 with pawns on both files a to d and files e to h, 1 with pawns on one half only, 2 without pawns.
    PawnHalves,
    /// 1 if either side has two or more knights, bishops, rooks and queens.
    ManyOfficers,
    /// 1 if either side has a queen.
    AnyQueen,
}

impl StackKey {
    /// Every key, with `piece_count` as the piece count's buckets.
    pub fn list_all(piece_count: PieceCountBuckets) -> [Self; 5] {
        [Self::PieceCount(piece_count), Self::Queens, Self::PawnHalves, Self::ManyOfficers, Self::AnyQueen]
    }

    /// The keys whose names `text` joins with `:`, with `piece_count` as the piece count's buckets.
    ///
    /// # Errors
    ///
    /// Returns an error that lists the names if one is unknown.
    pub fn parse_list(text: &str, piece_count: PieceCountBuckets) -> Result<Vec<Self>, String> {
        let known_keys = Self::list_all(piece_count);
        let parse_key = |name| {
            known_keys.iter().find(|key| key.name() == name).cloned().ok_or_else(|| {
                format!(
                    "unknown stack key {name:?}; expected one of {}",
                    known_keys.each_ref().map(Self::name).join(", ")
                )
            })
        };
        text.split_terminator(':').map(parse_key).collect()
    }

    /// The key's name in recipes, which is nnue-pytorch's where it has the key.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::PieceCount(_) => "piececount",
            Self::Queens => "queen",
            Self::PawnHalves => "pawnhalf",
            Self::ManyOfficers => "manyoffi",
            Self::AnyQueen => "anyqueen",
        }
    }

    /// The number of values that the key takes.
    pub const fn state_count(&self) -> usize {
        match self {
            Self::PieceCount(buckets) => buckets.count(),
            Self::Queens => 4,
            Self::PawnHalves => 3,
            Self::ManyOfficers | Self::AnyQueen => 2,
        }
    }
}

impl fmt::Display for StackKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A bucket for each number of pieces, kings included.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PieceCountBuckets {
    count: usize,
    table: Vec<u8>,
}

impl PieceCountBuckets {
    /// The entries of a table: one for each count from 0 to 32.
    pub const LEN: usize = 33;

    /// Stockfish's `count` buckets: `(pieces - 1) * count / 32`.
    pub fn proportional(count: usize) -> Self {
        Self::from_function(count, |pieces| (pieces - 1) * count / 32)
    }

    /// bullet's `count` buckets: `(pieces - 2) / ceil(32 / count)`.
    pub fn equal_width(count: usize) -> Self {
        Self::from_function(count, |pieces| (pieces - 2) / 32_usize.div_ceil(count.max(1)))
    }

    /// The buckets that `table` lists for 0 to 32 pieces. The highest entry determines their number.
    pub fn from_table(table: [u8; Self::LEN]) -> Self {
        Self::from_function(usize::from(table.into_iter().fold(0, u8::max)) + 1, |pieces| table[pieces].into())
    }

    /// No position has fewer than 2 pieces, so those entries are normalized and equal functions compare equal.
    fn from_function(count: usize, get_bucket: impl Fn(usize) -> usize) -> Self {
        Self { count, table: (0..Self::LEN).map(|pieces| get_bucket(pieces.max(2)) as u8).collect() }
    }

    /// The number of buckets.
    pub const fn count(&self) -> usize {
        self.count
    }

    /// The bucket for up to 32 pieces.
    #[inline]
    pub fn get_bucket(&self, piece_count: usize) -> usize {
        self.table[piece_count].into()
    }

    /// Whether the table has 33 entries below the count, as a deserialized one may not.
    pub fn is_valid(&self) -> bool {
        self.table.len() == Self::LEN && self.table.iter().all(|&bucket| usize::from(bucket) < self.count)
    }
}
