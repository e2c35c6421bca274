//! Packed positions, and the look-up tables from which a backend computes their features and buckets.
//!
//! The tables are plain data. The functions here that interpret them are the reference of `kernels/unpack.cu`.

mod classifier;
mod pair_rows;
mod piece_rows;
mod position;

use fearless_simd::{Level, dispatch};

pub use self::classifier::{Classifier, PieceCounter};
pub use self::pair_rows::{PairRow, PairRows};
pub use self::piece_rows::PieceRows;
pub use self::position::PackedPosition;
use self::position::{Board, TYPE_COUNT};
use crate::{Error, Label, Topology};

/// By a perspective's color and the square of its king.
pub type KingTable<T> = [[T; 64]; 2];

/// The tables of one feature block. Rows are numbered over all blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlockRows {
    /// A row for each piece.
    Pieces(Box<PieceRows>),
    /// A row for some pairs of pieces.
    Pairs(Box<PairRows>),
    /// At most one row, by [`PackedPosition::clock`]. The last entry also applies to all higher values.
    Clock(Vec<Option<u32>>),
}

/// All that turns a [`PackedPosition`] into its active rows, its stack and its PSQT bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeatureTables {
    /// The code of the own piece whose square indexes each [`KingTable`]; below 8. Without one, the index is 0.
    pub king_code: u8,
    /// The feature blocks.
    pub blocks: Vec<BlockRows>,
    /// [`Label::stack`], from the perspective of the side to move.
    pub stacks: Classifier,
    /// [`Label::psqt_bucket`], likewise.
    pub psqt_buckets: Classifier,
}

impl FeatureTables {
    /// Checks that no position can give a row, a stack or a PSQT bucket that `topology` lacks.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] if one can, or if a code or an orientation is out of range.
    pub fn validate(&self, topology: &Topology) -> Result<(), Error> {
        Error::check_below("king code", self.king_code.into(), TYPE_COUNT)?;
        for block in &self.blocks {
            let (max_row, orientations) = match block {
                BlockRows::Pieces(rows) => (rows.compute_max_row(), rows.orientations.as_flattened()),
                BlockRows::Pairs(rows) => (rows.max_row as usize, rows.orientations.as_flattened()),
                BlockRows::Clock(rows) => (rows.iter().flatten().copied().fold(0, u32::max) as usize, &[][..]),
            };
            Error::check_below("feature", max_row, topology.transformer.rows())?;
            Error::check_below("orientation", orientations.iter().copied().fold(0, u8::max).into(), 64)?;
        }
        Error::check_below("stack", self.stacks.find_max_value(), topology.stack.buckets)?;
        match topology.transformer.psqt_buckets {
            0 => Ok(()),
            buckets => Error::check_below("PSQT bucket", self.psqt_buckets.find_max_value(), buckets),
        }
    }

    /// An upper bound on the active rows of either perspective. It takes only piece counts, so the host can reserve
    /// each list's memory without computing the list.
    #[inline]
    pub fn bound_active_rows(&self, position: &PackedPosition) -> u32 {
        // Dispatched for the population count instruction.
        dispatch!(Level::new(), _ => {
            let type_counts = position.count_types();
            let mut bound = 0;
            for block in &self.blocks {
                bound += match block {
                    BlockRows::Pieces(_) => type_counts.iter().sum(),
                    BlockRows::Pairs(rows) => rows.bound_active_rows(&type_counts),
                    BlockRows::Clock(_) => 1,
                };
            }
            bound
        })
    }

    /// The active rows of the side to move and of the other side.
    pub(crate) fn list_active_rows(&self, position: &PackedPosition) -> [Vec<u32>; 2] {
        [position.side_to_move, !position.side_to_move].map(|color| {
            let (board, mut active) = (Board::new(position, color), Vec::new());
            let king = board.select(1 << self.king_code).trailing_zeros() as usize % 64;
            for block in &self.blocks {
                match block {
                    BlockRows::Pieces(rows) => rows.append_active_rows(&board, color.into(), king, &mut active),
                    BlockRows::Pairs(rows) => rows.append_active_rows(&board, color.into(), king, &mut active),
                    BlockRows::Clock(rows) => {
                        active.extend(rows.get(usize::from(position.clock)).or(rows.last()).copied().flatten());
                    }
                }
            }
            active
        })
    }

    /// `label` with the stack and the PSQT bucket of `position`.
    pub(crate) fn complete_label(&self, position: &PackedPosition, label: Label) -> Label {
        let board = Board::new(position, position.side_to_move);
        let [stack, psqt_bucket] = [&self.stacks, &self.psqt_buckets].map(|table| table.classify(&board) as u8);
        Label { stack, psqt_bucket, ..label }
    }
}
