//! Moves as training data records them.

use std::fmt;

use cozy_chess::{File, Piece, Square};

/// The special effect of a move, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MoveKind {
    /// A quiet move or a normal capture.
    Ordinary,
    /// A pawn becomes this piece: a knight, bishop, rook or queen.
    Promotion(Piece),
    /// Castling. The move's target is the rook's square.
    Castling,
    /// A capture en passant.
    EnPassant,
}

/// A move in 16 bits: `kind << 14 | from << 8 | to << 2 | promotion`.
///
/// It displays in UCI notation, with standard castling as the king's two-square move.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Move(u16);

impl Move {
    /// The placeholder for an unknown move.
    pub const NONE: Self = Self(0);

    /// Packs a move.
    #[inline]
    pub fn new(from: Square, to: Square, kind: MoveKind) -> Self {
        let kind = match kind {
            MoveKind::Ordinary => 0,
            MoveKind::Promotion(piece) => 1 << 14 | ((piece as u16).wrapping_sub(1) % 4),
            MoveKind::Castling => 2 << 14,
            MoveKind::EnPassant => 3 << 14,
        };
        Self(kind | (from as u16) << 8 | (to as u16) << 2)
    }

    /// The move with these 16 bits, whose layout is that of a binpack stem.
    #[inline]
    pub fn from_bits(bits: u16) -> Self {
        Self(bits)
    }

    /// The inverse of [`Move::from_bits`].
    #[inline]
    pub fn to_bits(self) -> u16 {
        self.0
    }

    /// The origin square.
    #[inline]
    pub fn from(self) -> Square {
        Square::index(usize::from(self.0 >> 8) % 64)
    }

    /// The target square; for castling, the rook's square.
    #[inline]
    pub fn to(self) -> Square {
        Square::index(usize::from(self.0 >> 2) % 64)
    }

    /// The kind of move.
    #[inline]
    pub fn kind(self) -> MoveKind {
        match self.0 >> 14 {
            0 => MoveKind::Ordinary,
            1 => MoveKind::Promotion(Piece::index(usize::from(self.0 % 4) + 1)),
            2 => MoveKind::Castling,
            _ => MoveKind::EnPassant,
        }
    }

    /// The destination squares of the king and the rook if this move castles.
    #[inline]
    pub(super) fn castled_squares(self) -> (Square, Square) {
        let (king, rook) = if self.to() > self.from() { (File::G, File::F) } else { (File::C, File::D) };
        let rank = self.from().rank();
        (Square::new(king, rank), Square::new(rook, rank))
    }

    /// Whether this move castles from the e file with a corner rook, as standard chess does.
    #[inline]
    pub fn is_standard_castling(self) -> bool {
        self.kind() == MoveKind::Castling
            && self.from().file() == File::E
            && matches!(self.to().file(), File::A | File::H)
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (self.from(), self.to());
        match self.kind() {
            _ if *self == Self::NONE => f.write_str("0000"),
            _ if self.is_standard_castling() => write!(f, "{from}{}", self.castled_squares().0),
            MoveKind::Promotion(piece) => write!(f, "{from}{to}{piece}"),
            _ => write!(f, "{from}{to}"),
        }
    }
}

impl fmt::Debug for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}
