//! The trait that turns a position into input rows.

use cozy_chess::{Color, Piece, Square};

use crate::{Factors, FeatureDescription, IndexTables, Owner, Position, VirtualTable};

/// A set of binary inputs. Each is one *real* row of the feature transformer.
///
/// A set may also have *virtual* rows, which exist only in training: a real row acts as the sum
/// of itself and its [factors](FeatureSet::factors), so that similar inputs learn together.
/// Positions activate real rows only.
///
/// ```
/// use nnue_features::{Color, FeatureSet, Owner, Position};
///
/// /// One input for each piece on each square.
/// struct PieceSquare;
///
/// impl FeatureSet for PieceSquare {
///     fn dimensions(&self) -> usize {
///         768
///     }
///
///     fn max_active(&self) -> usize {
///         32
///     }
///
///     fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize {
///         for (row, (square, color, piece)) in out.iter_mut().zip(position.iter()) {
///             let plane = 6 * Owner::of(color, perspective) as u32 + piece as u32;
///             *row = 64 * plane + square.relative_to(perspective) as u32;
///         }
///         position.piece_count() as usize
///     }
/// }
///
/// assert_eq!(PieceSquare.active(&Position::START, Color::Black)[0], 8);
/// ```
pub trait FeatureSet: Send + Sync {
    /// The number of real rows.
    fn dimensions(&self) -> usize;

    /// The maximum number of active rows for one perspective.
    fn max_active(&self) -> usize;

    /// Writes the active rows of one perspective to the start of `out`, in any order, and returns
    /// their count. `out` must have capacity for [`max_active`](FeatureSet::max_active) rows, and
    /// any of it may be overwritten.
    fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize;

    /// As [`write_active`](FeatureSet::write_active), for the side to move and then the other
    /// side. Override it where the two share work.
    fn write_both(&self, position: &Position, out: [&mut [u32]; 2]) -> [usize; 2] {
        let us = position.side_to_move();
        let [stm, nstm] = out;
        [self.write_active(position, us, stm), self.write_active(position, !us, nstm)]
    }

    /// The active rows of one perspective, sorted. This allocates, so keep it out of hot loops.
    fn active(&self, position: &Position, perspective: Color) -> Vec<u32> {
        let mut rows = vec![0; self.max_active()];
        let count = self.write_active(position, perspective, &mut rows);
        rows.truncate(count);
        rows.sort_unstable();
        rows
    }

    /// A key below [`refresh_key_count`](FeatureSet::refresh_key_count); by default the square of
    /// the perspective's king. While it stays the same, an evaluator updates the set's rows by
    /// [`write_difference`](FeatureSet::write_difference).
    fn refresh_key(&self, position: &Position, perspective: Color) -> usize {
        position.king(perspective) as usize
    }

    /// The number of refresh keys, at most 256. An evaluator caches an accumulator for each.
    fn refresh_key_count(&self) -> usize {
        Square::NUM
    }

    /// Whether the refresh key depends on the perspective's king square alone. If so, an evaluator
    /// compares keys only after king moves. The default, `false`, is correct for every set.
    fn is_refresh_key_king_only(&self) -> bool {
        false
    }

    /// Writes the rows that are active in `position` but not in `other`, which has the same
    /// [refresh key](FeatureSet::refresh_key). It may add rows active in both, if it also does when
    /// the two are swapped; so the default, which writes all, is correct but slow.
    fn write_difference(&self, position: &Position, _other: &Position, perspective: Color, out: &mut [u32]) -> usize {
        self.write_active(position, perspective, out)
    }

    /// As [`write_difference`](FeatureSet::write_difference), for White and then Black.
    fn write_differences(&self, position: &Position, other: &Position, out: [&mut [u32]; 2]) -> [usize; 2] {
        let [white, black] = out;
        [
            self.write_difference(position, other, Color::White, white),
            self.write_difference(position, other, Color::Black, black),
        ]
    }

    /// The number of virtual rows.
    fn virtual_rows(&self) -> usize {
        0
    }

    /// The virtual rows, numbered from 0, that are added to a real row, in summation order.
    fn factors(&self, _row: u32) -> Vec<u32> {
        Vec::new()
    }

    /// The virtual rows as named tables, in order. The default is one table, `virtual`, of all of them.
    fn virtual_tables(&self) -> Vec<VirtualTable> {
        let row_count = self.virtual_rows();
        VirtualTable::concatenate((row_count > 0).then_some(("virtual", row_count, Factors::On)))
    }

    /// The number of rows per king bucket, if the rows form equal buckets of which a perspective
    /// uses one. Kernels group positions by bucket to keep rows in cache.
    fn rows_per_king_bucket(&self) -> Option<usize> {
        None
    }

    /// The numbering of a built-in block's rows, for generated code and for diagnosing an engine.
    fn index_tables(&self) -> Option<IndexTables> {
        None
    }

    /// The piece whose material value a real row represents. PSQT weights start from it.
    fn material(&self, _row: u32) -> Option<(Owner, Piece)> {
        None
    }

    /// The real rows that can be active, each with its description, so that weights can be drawn on
    /// boards. A row that several king squares share is listed once for each.
    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        Vec::new()
    }
}

/// Implements the writing methods of [`FeatureSet`] through the inherent methods
/// `write<const PERSPECTIVES: usize>(position, perspectives, out) -> counts` and
/// `write_changed<const PERSPECTIVES: usize>(position, other, perspectives, out) -> counts`,
/// of the set itself or of one of its fields.
macro_rules! impl_write_methods {
    ($($field:ident)?) => {
        fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize {
            self$(.$field)?.write(position, [perspective], [out])[0]
        }

        fn write_both(&self, position: &Position, out: [&mut [u32]; 2]) -> [usize; 2] {
            let us = position.side_to_move();
            self$(.$field)?.write(position, [us, !us], out)
        }

        fn write_difference(
            &self,
            position: &Position,
            other: &Position,
            perspective: Color,
            out: &mut [u32],
        ) -> usize {
            self$(.$field)?.write_changed(position, other, [perspective], [out])[0]
        }

        fn write_differences(
            &self,
            position: &Position,
            other: &Position,
            out: [&mut [u32]; 2],
        ) -> [usize; 2] {
            self$(.$field)?.write_changed(position, other, Color::ALL, out)
        }
    };
}
pub(crate) use impl_write_methods;
