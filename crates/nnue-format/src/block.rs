//! The feature blocks that a transformer's rows come from.

use std::fmt;
use std::ops::RangeInclusive;

/// A group of input features with its own table of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Block {
    /// Own king square, piece and square, without kings (Stockfish 12 and 13).
    HalfKp,
    /// Own king square, piece and square, with a plane for each king.
    HalfKa,
    /// As [`Block::HalfKa`], with both kings on one plane (Stockfish 14).
    HalfKaV2,
    /// As [`Block::HalfKaV2`], mirrored so that the king is on files e to h (Stockfish 14.1 on).
    HalfKaV2Hm,
    /// Attacker, victim and their squares, as in Stockfish 18.
    FullThreatsV10,
    /// The smaller set of threats of Stockfish 19.
    FullThreatsV16,
    /// Pairs of pawns at most one file apart (Stockfish 19).
    Pp3Wide,
    /// As [`Block::HalfKaV2Hm`], with other rows if the enemy has a queen (SFNNv18).
    K32Q2,
    /// As [`Block::HalfKaV2Hm`], with other rows for each of three states of the rooks and queens (SFNNv19 on).
    K32H3,
    /// As [`Block::FullThreatsV16`], mirrored so that the king is on files e to h (SFNNv19 on).
    FullThreatsV19,
    /// As [`Block::Pp3Wide`], mirrored so that the king is on files e to h (SFNNv19 on).
    Pp3WideV19,
}

/// What the features of a block describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A piece on a square, in a bucket of the own king.
    Pieces,
    /// One piece that attacks or defends another.
    Threats,
    /// Two pawns.
    PawnPairs,
}

/// The integer type of a block's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// One byte a weight, never compressed.
    I8,
    /// Two bytes a weight, raw or LEB128.
    I16,
}

struct Descriptor {
    name: &'static str,
    rows: usize,
    hash: u32,
    max_active: usize,
    storage: Storage,
}

impl Block {
    /// Every block.
    pub const ALL: [Self; 11] = [
        Self::HalfKp,
        Self::HalfKa,
        Self::HalfKaV2,
        Self::HalfKaV2Hm,
        Self::FullThreatsV10,
        Self::FullThreatsV16,
        Self::Pp3Wide,
        Self::K32Q2,
        Self::K32H3,
        Self::FullThreatsV19,
        Self::Pp3WideV19,
    ];

    const fn descriptor(self) -> Descriptor {
        use Storage::{I8, I16};
        let (name, rows, hash, max_active, storage) = match self {
            Self::HalfKp => ("HalfKP", 41024, 0x5D69_D5B8, 30, I16),
            Self::HalfKa => ("HalfKA", 49216, 0x5F13_4CB8, 32, I16),
            Self::HalfKaV2 => ("HalfKAv2", 45056, 0x5F23_4CB8, 32, I16),
            Self::HalfKaV2Hm => ("HalfKAv2_hm", 22528, 0x7F23_4CB8, 32, I16),
            Self::FullThreatsV10 => ("Full_Threats_v10", 79856, 0x8F23_4CB8, 256, I8),
            Self::FullThreatsV16 => ("Full_Threats", 59808, 0x2E6B_9D04, 240, I8),
            Self::Pp3Wide => ("PP_3Wide", 4560, 0x86F2_B1DD, 96, I8),
            Self::K32Q2 => ("K32Q2", 45056, 0x32B5_E284, 32, I8),
            Self::K32H3 => ("K32H3", 67584, 0xAB00_5CEF, 32, I8),
            Self::FullThreatsV19 => ("Full_Threats_v19", 59808, 0x2C41_EAEA, 240, I8),
            Self::Pp3WideV19 => ("PP_3Wide_v19", 4560, 0x5C80_FA69, 96, I8),
        };
        Descriptor { name, rows, hash, max_active, storage }
    }

    /// The block's unique name.
    pub const fn name(self) -> &'static str {
        self.descriptor().name
    }

    /// The name with its version, if the block has several. It means this block in every list.
    pub const fn versioned_name(self) -> &'static str {
        match self {
            Self::FullThreatsV16 => "Full_Threats_v16",
            Self::Pp3Wide => "PP_3Wide_v16",
            _ => self.name(),
        }
    }

    /// The block whose name or versioned name is `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        let has_name =
            |block: &Self| [block.name(), block.versioned_name()].iter().any(|known| known.eq_ignore_ascii_case(name));
        Self::ALL.into_iter().find(has_name)
    }

    /// As [`from_name`](Self::from_name), for one of the `names` of a net's blocks. Beside `K32H3`,
    /// `Full_Threats` and `PP_3Wide` mean their versions of SFNNv19, as they do in nnue-pytorch.
    pub fn from_name_among(name: &str, names: &[impl AsRef<str>]) -> Option<Self> {
        let block = Self::from_name(name)?;
        let has_k32h3 = names.iter().any(|other| Self::from_name(other.as_ref()) == Some(Self::K32H3));
        let is_redefined = has_k32h3 && !name.eq_ignore_ascii_case(block.versioned_name());
        Some(match block {
            Self::FullThreatsV16 if is_redefined => Self::FullThreatsV19,
            Self::Pp3Wide if is_redefined => Self::Pp3WideV19,
            _ => block,
        })
    }

    /// The name that [`from_name_among`](Self::from_name_among) resolves to this block in a net of `blocks`.
    pub fn name_among(self, blocks: &[Self]) -> &'static str {
        if blocks.contains(&Self::K32H3) { self.versioned_name() } else { self.name() }
    }

    /// What the block's features describe.
    pub const fn kind(self) -> BlockKind {
        match self {
            Self::HalfKp | Self::HalfKa | Self::HalfKaV2 | Self::HalfKaV2Hm | Self::K32Q2 | Self::K32H3 => {
                BlockKind::Pieces
            }
            Self::FullThreatsV10 | Self::FullThreatsV16 | Self::FullThreatsV19 => BlockKind::Threats,
            Self::Pp3Wide | Self::Pp3WideV19 => BlockKind::PawnPairs,
        }
    }

    /// The number of features, and so of rows in the block's table.
    pub const fn rows(self) -> usize {
        self.descriptor().rows
    }

    /// The block's contribution to a file's hash words.
    pub const fn hash(self) -> u32 {
        self.descriptor().hash
    }

    /// A bound on the features active in one perspective, with at most 32 pieces and 16 pawns.
    pub const fn max_active(self) -> usize {
        self.descriptor().max_active
    }

    /// The integer type of the weights.
    pub const fn storage(self) -> Storage {
        self.descriptor().storage
    }

    /// The range of a quantized weight in training.
    pub const fn weight_limits(self) -> RangeInclusive<i32> {
        match (self, self.storage()) {
            // The official Stockfish 18 net uses -128.
            (Self::FullThreatsV10, _) => -128..=127,
            (_, Storage::I8) => -127..=127,
            (_, Storage::I16) => i16::MIN as i32..=i16::MAX as i32,
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
