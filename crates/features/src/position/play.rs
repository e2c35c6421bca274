//! Playing moves. This dominates the data loader's time, so the common cases have no branches.

use std::hint::{cold_path, select_unpredictable};

use cozy_chess::{Color, Piece, Square, get_between_rays};

use super::attacks::get_en_passant_victim;
use super::{BACK_RANKS, Move, MoveKind, Position, encode_piece, pack_back_ranks};

impl Position {
    /// The kind of a move other than castling; `promotion` is what a promoting pawn becomes.
    #[inline]
    pub fn move_kind(&self, from: Square, to: Square, promotion: Piece) -> MoveKind {
        if !self.pieces(Piece::Pawn).has(from) {
            MoveKind::Ordinary
        } else if BACK_RANKS.has(to) {
            MoveKind::Promotion(promotion)
        } else if self.en_passant == Some(to) {
            MoveKind::EnPassant
        } else {
            MoveKind::Ordinary
        }
    }

    /// Whether a move obeys the rules, those about check aside, and captures no king.
    #[inline]
    pub fn is_pseudo_legal(&self, mv: Move) -> bool {
        let (from, to) = (mv.from(), mv.to());
        let us = self.side_to_move;
        let promotion = match mv.kind() {
            MoveKind::Castling => {
                let (king, rook) = mv.castled_squares();
                let others = self.occupied() ^ from.bitboard() ^ to.bitboard();
                return from == self.king(us)
                    && (self.castling_rooks() & self.colors(us)).has(to)
                    && !others.has(king)
                    && !others.has(rook)
                    && others.is_disjoint(get_between_rays(from, to));
            }
            MoveKind::Promotion(piece) => piece,
            _ => Piece::Queen,
        };
        self.colors(us).has(from)
            && (self.compute_targets(from) - self.pieces(Piece::King)).has(to)
            && mv.kind() == self.move_kind(from, to, promotion)
    }

    /// The position after a move, or `None` if it is not [pseudo-legal](Position::is_pseudo_legal).
    #[must_use]
    pub fn try_play(mut self, mv: Move) -> Option<Self> {
        self.is_pseudo_legal(mv).then(|| {
            self.play_unchecked(mv);
            self
        })
    }

    /// Plays a [pseudo-legal](Position::is_pseudo_legal) move. Any other move leaves a meaningless
    /// position, on which feature sets may panic.
    ///
    /// A double pawn push sets the en-passant square only if the pawn can be captured.
    #[inline(always)]
    pub fn play_unchecked(&mut self, mv: Move) {
        let to = mv.to();
        self.play_ordinary_unchecked(mv.from(), to);
        match mv.kind() {
            MoveKind::Ordinary => {}
            MoveKind::Promotion(piece) => self.set_square(to, Some(piece)),
            MoveKind::EnPassant => self.set_square(get_en_passant_victim(to), None),
            MoveKind::Castling => {
                let (king, rook) = mv.castled_squares();
                self.set_square(to, None);
                self.set_square(king, Some(Piece::King));
                self.set_square(rook, Some(Piece::Rook));
            }
        }
    }

    /// As [`Position::play_unchecked`], for a move that is known to be [`MoveKind::Ordinary`].
    #[inline(always)]
    pub fn play_ordinary_unchecked(&mut self, from: Square, to: Square) {
        let us = self.side_to_move;
        let touched = from.bitboard() | to.bitboard();
        let (pawns, nstm_pieces) = (self.pieces(Piece::Pawn), self.colors(!us));
        if self.castling != 0 {
            let king_move = self.pieces(Piece::King).has(from);
            let home_rank = select_unpredictable(king_move, 0xFF00 >> (8 * us as u32), 0);
            self.castling &= !(pack_back_ranks(touched) | home_rank);
        }
        self.move_piece_unchecked(from, to);

        // A single, rarely taken branch: a double push that ends beside an enemy pawn.
        let pushed = (pawns & from.bitboard()).0.rotate_left(16 + 32 * us as u32) & to.bitboard().0;
        if (pushed << 1 | pushed >> 1) & (pawns & nstm_pieces).0 != 0 {
            cold_path();
            self.en_passant = Some(get_en_passant_victim(to));
            if !self.can_capture_en_passant() {
                self.en_passant = None;
            }
        }
    }

    /// As [`Position::play_ordinary_unchecked`], for a move that neither changes the castling rights nor allows a
    /// capture en passant.
    #[inline(always)]
    pub fn move_piece_unchecked(&mut self, from: Square, to: Square) {
        let us = self.side_to_move;
        let touched = from.bitboard() | to.bitboard();
        let nstm_pieces = self.colors(!us);
        let reversible = (self.pieces(Piece::Pawn) | nstm_pieces).is_disjoint(touched);
        self.halfmove_clock = select_unpredictable(reversible, self.halfmove_clock.wrapping_add(1), 0);
        self.fullmove_number = self.fullmove_number.wrapping_add(us as u16);
        self.side_to_move = !us;
        self.en_passant = None;
        self.stm_pieces = nstm_pieces - to.bitboard();
        for plane in &mut self.planes {
            *plane = (*plane & !touched.0) | ((*plane >> from as u32) & 1) << to as u32;
        }
    }

    /// Clears `square`, or sets it to `piece` of the side that has just moved.
    #[inline(always)]
    fn set_square(&mut self, square: Square, piece: Option<Piece>) {
        let code = piece.map_or(0, |piece| encode_piece(Color::White, piece) as u64);
        self.stm_pieces -= square.bitboard();
        for (bit, plane) in self.planes.iter_mut().enumerate() {
            *plane = (*plane & !square.bitboard().0) | ((code >> bit) & 1) << square as u32;
        }
    }
}
