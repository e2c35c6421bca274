//! Conversions to and from `cozy_chess`, which generates legal moves and detects the end of a game.

use cozy_chess::{BitBoard, Board, BoardBuilder, BoardBuilderError, Color, Piece, Rank, Square};

use super::{Move, MoveKind, Position};

/// A position from which no game can be played, as when the side that just moved is in check.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the position cannot occur in a game: {0}")]
pub struct IllegalPosition(BoardBuilderError);

impl From<&Board> for Position {
    fn from(board: &Board) -> Self {
        let us = board.side_to_move();
        let colors = Color::ALL.map(|color| board.colors(color).0);
        let pieces = Piece::ALL.map(|piece| board.pieces(piece).0);
        let mut rooks = BitBoard::EMPTY;
        for color in Color::ALL {
            let rights = board.castle_rights(color);
            for file in rights.short.into_iter().chain(rights.long) {
                rooks |= Square::new(file, Rank::First.relative_to(color)).bitboard();
            }
        }
        let target = |file| Square::new(file, Rank::Sixth.relative_to(us));
        Self::from_bitboards(colors, pieces, us)
            .expect("a board obeys stricter rules than a position")
            .with_castling_rooks(rooks)
            .with_usable_en_passant(board.en_passant().map(target))
            .with_clocks(board.halfmove_clock().into(), board.fullmove_number())
    }
}

impl TryFrom<&Position> for Board {
    type Error = IllegalPosition;

    /// A half-move clock above 100 becomes 100, the maximum of a `Board`.
    fn try_from(position: &Position) -> Result<Self, Self::Error> {
        let mut builder = BoardBuilder::empty();
        for (square, color, piece) in position.iter() {
            *builder.square_mut(square) = Some((piece, color));
            if position.castling_rooks().has(square) {
                let rights = builder.castle_rights_mut(color);
                if square > position.king(color) {
                    rights.short = Some(square.file());
                } else {
                    rights.long = Some(square.file());
                }
            }
        }
        builder.side_to_move = position.side_to_move;
        builder.en_passant = position.en_passant;
        builder.halfmove_clock = position.halfmove_clock.min(100) as u8;
        builder.fullmove_number = position.fullmove_number.max(1);
        builder.build().map_err(IllegalPosition)
    }
}

impl Position {
    /// Translates a `cozy_chess` move that is played in this position.
    pub fn convert_move(&self, mv: cozy_chess::Move) -> Move {
        let kind = if self.colors(self.side_to_move).has(mv.to) {
            MoveKind::Castling
        } else {
            self.move_kind(mv.from, mv.to, mv.promotion.unwrap_or(Piece::Queen))
        };
        Move::new(mv.from, mv.to, kind)
    }

    /// Sets the en-passant square only if a pawn can capture there, as playing a move does.
    #[must_use]
    pub fn with_usable_en_passant(self, target: Option<Square>) -> Self {
        let usable = self.with_en_passant(target).can_capture_en_passant();
        self.with_en_passant(target.filter(|_| usable))
    }
}
