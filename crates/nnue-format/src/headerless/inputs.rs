//! The blocks of inputs of a headerless net.

use std::fmt;

use crate::Block;

/// A group of inputs with a table of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Inputs {
    /// Each piece on each square: 768 rows for each king bucket.
    Pieces(KingBuckets),
    /// One of Stockfish's blocks.
    Block(Block),
    /// A custom feature set, defined by the calling program.
    #[cfg_attr(feature = "serde", serde(rename = "Own"))]
    Custom {
        /// Its name in recipes.
        name: String,
        /// The number of its features.
        rows: usize,
    },
    /// As [`Inputs::Pieces`], with both kings in the own king's plane: 704 rows for each king bucket.
    MergedKings(KingBuckets),
    /// At most one row, by the half-move clock, for both perspectives.
    Clock(ClockBuckets),
    /// Threats, numbered as in [`Block::FullThreatsV16`] but with these victims.
    Threats(ThreatVictims),
    /// Pieces, threats or pawn pairs with the oriented board turned by 180 degrees, so that h8 is square 0. A map of
    /// king buckets still starts at a1.
    Rotated(Box<Inputs>),
}

impl Inputs {
    /// The number of rows in the table.
    pub fn rows(&self) -> usize {
        match self {
            Self::Pieces(buckets) => KingBuckets::ROWS * buckets.count(),
            Self::Block(block) => block.rows(),
            Self::Custom { rows, .. } => *rows,
            Self::MergedKings(buckets) => KingBuckets::MERGED_ROWS * buckets.count(),
            Self::Clock(buckets) => buckets.0.len(),
            Self::Threats(victims) => victims.count_rows(),
            Self::Rotated(inputs) => inputs.rows(),
        }
    }

    /// The name in a recipe's `inputs`.
    pub fn name(&self) -> &str {
        match self {
            Self::Pieces(_) => "768",
            Self::Block(block) => block.name(),
            Self::Custom { name, .. } => name,
            Self::MergedKings(_) => "704",
            Self::Clock(_) => "clock",
            Self::Threats(_) => "threats",
            Self::Rotated(inputs) => inputs.name(),
        }
    }

    /// What [`Inputs::Rotated`] holds, or else `self`.
    pub fn unrotated(&self) -> &Self {
        match self {
            Self::Rotated(inputs) => inputs,
            _ => self,
        }
    }

    /// Whether [`Inputs::Rotated`] can hold these inputs.
    pub fn is_rotatable(&self) -> bool {
        use Block::{FullThreatsV16, Pp3Wide};
        matches!(
            self,
            Self::Pieces(_) | Self::MergedKings(_) | Self::Threats(_) | Self::Block(FullThreatsV16 | Pp3Wide)
        )
    }

    /// The king buckets of [`Inputs::Pieces`] and [`Inputs::MergedKings`].
    pub fn king_buckets(&self) -> Option<&KingBuckets> {
        match self.unrotated() {
            Self::Pieces(buckets) | Self::MergedKings(buckets) => Some(buckets),
            _ => None,
        }
    }
}

impl fmt::Display for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Rotated(inputs) = self {
            return write!(f, "rotated({inputs})");
        }
        let name = self.name();
        let Some(buckets) = self.king_buckets() else {
            return f.pad(name);
        };
        let mirrored = if buckets.is_mirrored() { "hm" } else { "" };
        match buckets.count() {
            1 => write!(f, "{name}{mirrored}"),
            count => write!(f, "{name}x{count}{mirrored}"),
        }
    }
}

/// The bucket for each square of the own king, on a board with the own side at the bottom.
///
/// 64 entries run from a1 to h8. 32 entries are files a to d of each rank, and mean that the board
/// is mirrored whenever the king is on files e to h.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct KingBuckets(pub Vec<u8>);

impl KingBuckets {
    /// The rows of one bucket.
    pub const ROWS: usize = 768;

    /// The rows of one bucket if both kings share a plane.
    pub const MERGED_ROWS: usize = 704;

    /// One bucket, and no mirroring.
    pub fn none() -> Self {
        Self(vec![0; 64])
    }

    /// Whether the board is mirrored.
    pub fn is_mirrored(&self) -> bool {
        self.0.len() == 32
    }

    /// The number of buckets.
    pub fn count(&self) -> usize {
        self.0.iter().max().map_or(0, |&last| usize::from(last) + 1)
    }

    /// The bucket of a king on a square from 0 to 63.
    pub fn get_bucket(&self, king: usize) -> usize {
        let (rank, file) = (king / 8, king % 8);
        usize::from(match self.is_mirrored() {
            true => self.0[4 * rank + file.min(7 - file)],
            false => self.0[king],
        })
    }
}

/// The lowest half-move clock of each row, in ascending order. A clock below the first activates no row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ClockBuckets(pub Vec<u16>);

impl ClockBuckets {
    /// The active row, if there is one.
    #[inline]
    pub fn find_row(&self, halfmove_clock: u16) -> Option<usize> {
        self.0.partition_point(|&min_clock| min_clock <= halfmove_clock).checked_sub(1)
    }
}

/// Whether an attack is a feature, by the attacker's type and then the victim's, each from pawn to king.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ThreatVictims(pub [[bool; 6]; 6]);

impl ThreatVictims {
    const LETTERS: [char; 6] = ['P', 'N', 'B', 'R', 'Q', 'K'];
    /// Each type's attacks on an empty board, summed over the squares that it can stand on.
    const ATTACK_COUNTS: [usize; 6] = [84, 336, 560, 896, 1456, 420];

    /// Parses each attacker's victims, such as `PNR` or `-` for none. `None` unless there are six lists, each in
    /// the order `PNBRQK`.
    pub fn from_letters<'a>(lists: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let lists: [&str; 6] = Vec::from_iter(lists).try_into().ok()?;
        let victims = Self(lists.map(|list| Self::LETTERS.map(|letter| list.contains(letter))));
        (victims.to_letters() == lists).then_some(victims)
    }

    /// The inverse of [`Self::from_letters`].
    pub fn to_letters(&self) -> [String; 6] {
        self.0.map(|is_victim| {
            let letters: String =
                (0..6).filter(|&victim| is_victim[victim]).map(|victim| Self::LETTERS[victim]).collect();
            if letters.is_empty() { "-".to_owned() } else { letters }
        })
    }

    /// Attacker and victim have two colors each.
    fn count_rows(&self) -> usize {
        let victim_counts = self.0.map(|is_victim| is_victim.into_iter().map(usize::from).sum::<usize>());
        victim_counts.into_iter().zip(Self::ATTACK_COUNTS).map(|(victims, attacks)| 4 * victims * attacks).sum()
    }
}
