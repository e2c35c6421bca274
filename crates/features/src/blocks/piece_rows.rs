//! One row for each piece on the board, in the king bucket that the own king selects.

use cozy_chess::{BitBoard, Color, File, Piece, Square, get_king_moves};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32};

use super::lanes::{LANE_COUNT, list_squares, test_squares, write_rows};
use super::material_states::MaterialStates;
use super::squares::iter_squares;
use crate::position::{decode_piece, encode_piece};
use crate::{FeatureDescription, IndexTables, Owner, PieceTables, PlacedPiece, Position};

/// How the kings themselves appear as pieces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KingEncoding {
    Omitted,
    /// Both in plane 10, where the square tells them apart.
    Merged,
    Separate,
}

/// The first row and the board orientation for one king square.
#[derive(Clone, Copy)]
pub(super) struct KingMapping {
    pub(super) first_row: u32,
    pub(super) orientation: u32,
}

/// The look-up tables of `first_row + state_stride * state + 64 * plane + (square ^ orientation)`.
pub(super) struct PieceRows {
    kings: KingEncoding,
    states: MaterialStates,
    state_stride: u32,
    /// By perspective and king square.
    pub(super) king_mappings: [[KingMapping; 64]; 2],
    /// By perspective and piece code.
    plane_offsets: [[u32; 16]; 2],
    /// The same, divided by 64.
    planes: [[u8; 16]; 2],
    #[cfg(target_arch = "x86_64")]
    avx512: Option<fearless_simd::Avx512>,
}

impl PieceRows {
    pub(super) fn new(
        kings: KingEncoding,
        king_mapping: impl Fn(Color, Square) -> KingMapping,
        plane: impl Fn(Owner, Piece) -> u32,
    ) -> Self {
        let plane_offset = |perspective, code| {
            decode_piece(code).map_or(0, |(color, piece)| 64 * plane(Owner::of(color, perspective), piece))
        };
        let plane_offsets = Color::ALL.map(|perspective| std::array::from_fn(|code| plane_offset(perspective, code)));
        Self {
            kings,
            states: MaterialStates::Single,
            state_stride: 0,
            #[cfg(target_arch = "x86_64")]
            avx512: fearless_simd::Level::new().as_avx512(),
            king_mappings: Color::ALL.map(|perspective| Square::ALL.map(|king| king_mapping(perspective, king))),
            plane_offsets,
            planes: plane_offsets.map(|offsets| offsets.map(|offset| (offset / 64) as u8)),
        }
    }

    /// Gives each material state its own rows, `state_stride` rows after those of the state before.
    pub(super) fn with_states(self, states: MaterialStates, state_stride: u32) -> Self {
        Self { states, state_stride, ..self }
    }

    pub(super) fn to_index_tables(&self) -> IndexTables {
        let get_plane_offset = |offsets: &[u32; 16], color, piece| {
            (piece != Piece::King || self.kings != KingEncoding::Omitted).then_some(offsets[encode_piece(color, piece)])
        };
        let deciding_pieces = [Piece::Pawn, Piece::Rook, Piece::Queen];
        IndexTables::Pieces(Box::new(PieceTables {
            orientations: self.king_mappings.map(|mappings| mappings.map(|mapping| mapping.orientation as u8)),
            first_rows: self.king_mappings.map(|mappings| mappings.map(|mapping| mapping.first_row)),
            plane_offsets: self.plane_offsets.map(|offsets| {
                Color::ALL.map(|color| Piece::ALL.map(|piece| get_plane_offset(&offsets, color, piece)))
            }),
            material_offsets: deciding_pieces
                .map(|piece| self.state_stride * self.states.get_min_state(Owner::Enemy, piece)),
        }))
    }

    pub(super) fn describe_features(&self) -> Vec<(u32, FeatureDescription)> {
        let king_mapping = |king: Square| self.king_mappings[Color::White as usize][king as usize];
        let is_mirrored = king_mapping(Square::A1).orientation != king_mapping(Square::H1).orientation;
        let mut descriptions = Vec::new();
        for king in Square::ALL.into_iter().filter(|king| !is_mirrored || king.file() >= File::E) {
            let KingMapping { first_row, orientation } = king_mapping(king);
            for (color, piece) in Color::ALL.into_iter().flat_map(|color| Piece::ALL.map(|piece| (color, piece))) {
                let squares = match (piece, color) {
                    (Piece::King, _) if self.kings == KingEncoding::Omitted => BitBoard::EMPTY,
                    (Piece::King, Color::White) => king.bitboard(),
                    (Piece::King, Color::Black) => !king.bitboard() - get_king_moves(king),
                    _ => !king.bitboard(),
                };
                let plane = first_row + self.plane_offsets[Color::White as usize][encode_piece(color, piece)];
                let owner = Owner::of(color, Color::White);
                let placements = squares.iter().map(|square| PlacedPiece { owner, piece, square });
                for placed in placements.filter(|placed| placed.is_possible()) {
                    let row = plane + (placed.square as u32 ^ orientation);
                    let description = FeatureDescription::Piece { placed, king: Some(king) };
                    let states = self.states.get_min_state(owner, piece)..self.states.count();
                    descriptions.extend(states.map(|state| (row + self.state_stride * state, description)));
                }
            }
        }
        descriptions
    }

    #[inline(always)]
    fn get_king_mapping(&self, position: &Position, perspective: Color) -> KingMapping {
        let mut mapping = self.king_mappings[perspective as usize][position.king(perspective) as usize];
        mapping.first_row += self.state_stride * self.states.compute_state(position, perspective);
        mapping
    }

    #[inline(always)]
    fn filter_input_squares(&self, position: &Position, squares: BitBoard) -> BitBoard {
        match self.kings {
            KingEncoding::Omitted => squares - position.pieces(Piece::King),
            _ => squares,
        }
    }

    #[inline(always)]
    pub(super) fn write<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = self.avx512
            && out.iter().all(|out| out.len() >= 32)
        {
            return fearless_simd::Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    let input_squares = self.filter_input_squares(position, position.occupied());
                    for side in 0..PERSPECTIVES {
                        let (perspective, out) =
                            (perspectives[side], out[side].first_chunk_mut().expect("the length was tested"));
                        let offsets = &self.plane_offsets[perspective as usize];
                        let KingMapping { first_row, orientation } = self.get_king_mapping(position, perspective);
                        super::avx512::write_piece_rows(
                            simd,
                            position.code_planes(),
                            input_squares.0,
                            offsets,
                            first_row,
                            orientation,
                            out,
                        );
                    }
                    [input_squares.len() as usize; PERSPECTIVES]
                },
            );
        }
        dispatch!(Level::new(), simd => self.write_in_lanes(simd, position, perspectives, out))
    }

    #[inline(always)]
    fn write_in_lanes<S: Simd, const PERSPECTIVES: usize>(
        &self,
        simd: S,
        position: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        let input_squares = self.filter_input_squares(position, position.occupied());
        let count = input_squares.len() as usize;
        let (squares, mut codes) = (list_squares(simd, input_squares), u8x32::splat(simd, 0));
        for (bit, plane) in position.code_planes().into_iter().enumerate() {
            codes |= test_squares(simd, squares, plane, 1 << bit);
        }
        for side in 0..PERSPECTIVES {
            let KingMapping { first_row, orientation } = self.get_king_mapping(position, perspectives[side]);
            let planes = u8x32::block_splat(u8x16::load_array(simd, self.planes[perspectives[side] as usize]));
            let (planes, squares) =
                (planes.swizzle_dyn_within_blocks(codes).widen(), (squares ^ orientation as u8).widen());
            let offsets = [(planes.0 << 6) + squares.0, (planes.1 << 6) + squares.1];
            match out[side].first_chunk_mut() {
                Some(out) => write_rows(first_row, offsets, out),
                // A set without the kings has only 30 active rows.
                None => {
                    let mut rows = [0; LANE_COUNT];
                    write_rows(first_row, offsets, &mut rows);
                    out[side][..count].copy_from_slice(&rows[..count]);
                }
            }
        }
        [count; PERSPECTIVES]
    }

    #[inline(always)]
    pub(super) fn write_changed<const PERSPECTIVES: usize>(
        &self,
        position: &Position,
        other: &Position,
        perspectives: [Color; PERSPECTIVES],
        out: [&mut [u32]; PERSPECTIVES],
    ) -> [usize; PERSPECTIVES] {
        let squares = position.occupied() & position.changed_squares(other);
        let king_mappings = perspectives.map(
            #[inline(always)]
            |perspective| self.get_king_mapping(position, perspective),
        );
        let plane_offsets = perspectives.map(|perspective| &self.plane_offsets[perspective as usize]);
        let mut count = 0;
        for square in iter_squares(self.filter_input_squares(position, squares)) {
            let code = position.code(square) % 16;
            for side in 0..PERSPECTIVES {
                out[side][count] = king_mappings[side].first_row
                    + plane_offsets[side][code]
                    + (square as u32 ^ king_mappings[side].orientation);
            }
            count += 1;
        }
        [count; PERSPECTIVES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dispatched_and_portable_paths_match_the_index_formula() {
        let king_mapping = |perspective, king: Square| KingMapping {
            first_row: 769 * king as u32,
            orientation: super::super::squares::Mirroring::QUEENSIDE.compute_orientation(perspective, king),
        };
        let plane = |owner: Owner, piece: Piece| 2 * piece as u32 + owner as u32;
        for kings in [KingEncoding::Omitted, KingEncoding::Separate] {
            let paths = [
                PieceRows::new(kings, king_mapping, plane),
                #[cfg(target_arch = "x86_64")]
                PieceRows { avx512: None, ..PieceRows::new(kings, king_mapping, plane) },
            ];
            for line in include_str!("../../tests/fixtures/positions.fen").lines() {
                let position: Position = line.parse().unwrap();
                let expected = Color::ALL.map(|perspective| -> Vec<u32> {
                    let KingMapping { first_row, orientation } = king_mapping(perspective, position.king(perspective));
                    let has_row = |piece| piece != Piece::King || !matches!(kings, KingEncoding::Omitted);
                    let compute_row = |(square, color, piece): (Square, Color, Piece)| {
                        first_row + 64 * plane(Owner::of(color, perspective), piece) + (square as u32 ^ orientation)
                    };
                    position.iter().filter(|&(_, _, piece)| has_row(piece)).map(compute_row).collect()
                });
                for rows in &paths {
                    let mut out = [[0; 32]; 2];
                    let counts = rows.write(&position, Color::ALL, out.each_mut().map(|out| &mut out[..]));
                    assert_eq!([0, 1].map(|side| out[side][..counts[side]].to_vec()), expected, "{line}");
                }
            }
        }
    }
}
