//! Attacks and checks, for the data loader's inner loop.
//!
//! The moving piece type is unpredictable, so the code does not branch on it. Each move depends on
//! the previous one, so slider attacks are computed, which has lower latency than a magic table in
//! the L2 cache.

use std::hint::{cold_path, select_unpredictable};

use cozy_chess::{
    BitBoard, Piece, Square, get_bishop_rays, get_king_moves, get_knight_moves, get_line_rays, get_pawn_attacks,
    get_rook_rays,
};

use super::{Position, decode_piece};

/// The squares that each piece code attacks from each square of an empty board.
pub(crate) static EMPTY_BOARD_ATTACKS: [[BitBoard; 64]; 16] = {
    let mut table = [[BitBoard::EMPTY; 64]; 16];
    let mut index = 0;
    while index < 16 * 64 {
        let square = Square::index_const(index % 64);
        table[index / 64][index % 64] = match decode_piece(index / 64) {
            None => BitBoard::EMPTY,
            Some((color, Piece::Pawn)) => get_pawn_attacks(square, color),
            Some((_, Piece::Knight)) => get_knight_moves(square),
            Some((_, Piece::Bishop)) => get_bishop_rays(square),
            Some((_, Piece::Rook)) => get_rook_rays(square),
            Some((_, Piece::Queen)) => BitBoard(get_bishop_rays(square).0 | get_rook_rays(square).0),
            Some((_, Piece::King)) => get_king_moves(square),
        };
        index += 1;
    }
    table
};

/// A line through a square, split into the squares below it and above it.
#[derive(Clone, Copy)]
struct Line {
    below: u64,
    above: u64,
    all: u64,
}

/// By square: its two diagonals, then its rank and file.
static LINES: [[Line; 4]; 64] = {
    const STEPS: [(i8, i8); 4] = [(1, 1), (-1, 1), (1, 0), (0, 1)];
    let mut table = [[Line { below: 0, above: 0, all: 0 }; 4]; 64];
    let mut index = 0;
    while index < 64 * 4 {
        let (square, (files, ranks)) = (Square::index_const(index / 4), STEPS[index % 4]);
        let bit = square.bitboard().0;
        let all = match (square.try_offset(files, ranks), square.try_offset(-files, -ranks)) {
            (Some(next), _) | (_, Some(next)) => get_line_rays(square, next).0 & !bit,
            (None, None) => 0,
        };
        table[index / 4][index % 4] = Line { below: all & (bit - 1), above: all & !(bit - 1), all };
        index += 1;
    }
    table
};

/// The squares that a bishop and a rook on `square` attack.
#[inline(always)]
pub(crate) fn compute_slider_attacks(square: Square, blockers: BitBoard) -> (BitBoard, BitBoard) {
    let along = |line| compute_line_attacks(line, square, blockers);
    (along(0) | along(1), along(2) | along(3))
}

/// The squares that a slider on `square` attacks along one of its [`LINES`].
#[inline(always)]
pub(crate) fn compute_line_attacks(line: usize, square: Square, blockers: BitBoard) -> BitBoard {
    let Line { below, above, all } = LINES[square as usize][line];
    // Subtracting the nearest blocker below borrows up to the nearest one above.
    let nearest_below = (1 << 63) >> (blockers.0 & below | 1).leading_zeros();
    let above = blockers.0 & above;
    BitBoard((above ^ above.wrapping_sub(nearest_below)) & all)
}

impl Position {
    /// The pseudo-legal targets, castling aside, of a piece of the side to move.
    #[inline(always)]
    pub fn compute_targets(&self, square: Square) -> BitBoard {
        let us = self.side_to_move;
        let occupied = self.occupied();
        let (diagonal, straight) = compute_slider_attacks(square, occupied);
        // A piece attacks those squares of its empty-board attacks that a queen or a knight would attack.
        let empty_board_attacks = EMPTY_BOARD_ATTACKS[self.type_code(square)][square as usize] - self.stm_pieces;
        let piece_targets = empty_board_attacks & (diagonal | straight | get_knight_moves(square));

        let forward = 8 + 48 * us as u32;
        let third_rank = 0xFF_0000 << (24 * us as u32);
        let one_step = square.bitboard().0.rotate_left(forward) & !occupied.0;
        let two_steps = (one_step & third_rank).rotate_left(forward) & !occupied.0;
        let mut capture_targets = self.colors(!us);
        if let Some(target) = self.en_passant {
            cold_path();
            capture_targets |= target.bitboard();
        }
        let pawn_targets = get_pawn_attacks(square, us) & capture_targets | BitBoard(one_step | two_steps);
        select_unpredictable(self.pieces(Piece::Pawn).has(square), pawn_targets, piece_targets)
    }

    /// Whether the side to move is in check.
    #[inline(always)]
    pub fn in_check(&self) -> bool {
        let us = self.side_to_move;
        let king = self.king(us);
        let checkers = self.find_slider_attackers(king, self.occupied())
            | get_knight_moves(king) & self.pieces(Piece::Knight)
            | get_pawn_attacks(king, us) & self.pieces(Piece::Pawn);
        !checkers.is_subset(self.stm_pieces)
    }

    /// The bishops, rooks and queens of both sides that attack `square`, given these blockers.
    #[inline(always)]
    fn find_slider_attackers(&self, square: Square, blockers: BitBoard) -> BitBoard {
        let (diagonal, straight) = compute_slider_attacks(square, blockers);
        let queens = self.pieces(Piece::Queen);
        diagonal & (self.pieces(Piece::Bishop) | queens) | straight & (self.pieces(Piece::Rook) | queens)
    }

    /// Whether a pawn can capture en passant without exposing its king to a sliding piece.
    #[inline(always)]
    pub fn can_capture_en_passant(&self) -> bool {
        let Some(target) = self.en_passant else {
            return false;
        };
        let us = self.side_to_move;
        let after = self.occupied() ^ get_en_passant_victim(target).bitboard() | target.bitboard();
        for capturer in get_pawn_attacks(target, !us) & self.colored_pieces(us, Piece::Pawn) {
            if self.find_slider_attackers(self.king(us), after ^ capturer.bitboard()).is_subset(self.stm_pieces) {
                return true;
            }
        }
        false
    }
}

/// The square of the pawn that has passed over an en-passant square.
#[inline]
pub(super) fn get_en_passant_victim(target: Square) -> Square {
    Square::index(target as usize ^ 8)
}
