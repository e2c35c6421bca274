//! Moves in standard algebraic notation, with letters or figurines, or in UCI notation.

use nnue_features::{File, Move, MoveKind, Piece, Position, Rank, Square};

use crate::entry::is_legal;
use crate::formats::plain;

/// The one legal move that the text can mean.
pub(in crate::formats) fn parse_move(position: &Position, text: &[u8]) -> Option<Move> {
    if !text.is_ascii() {
        let letters: Vec<_> = String::from_utf8_lossy(text).chars().filter_map(to_ascii).collect();
        return parse_move(position, &letters);
    }
    // Checks and annotation glyphs follow the last letter or digit.
    let text = &text[..=text.iter().rposition(u8::is_ascii_alphanumeric)?];
    let text = text.strip_suffix(b"ep").unwrap_or(text);
    parse_san(position, text).or_else(|| parse_coordinates(position, text))
}

/// The letter of a figurine. A pawn and an annotation glyph have none.
fn to_ascii(symbol: char) -> Option<u8> {
    match symbol {
        '♔' | '♚' => Some(b'K'),
        '♕' | '♛' => Some(b'Q'),
        '♖' | '♜' => Some(b'R'),
        '♗' | '♝' => Some(b'B'),
        '♘' | '♞' => Some(b'N'),
        '–' => Some(b'-'),
        '×' => Some(b'x'),
        _ => symbol.is_ascii().then_some(symbol as u8),
    }
}

/// `g1f3`, `g1-f3` or `e1g1`, which name no piece.
fn parse_coordinates(position: &Position, text: &[u8]) -> Option<Move> {
    let uci: Vec<_> = text.iter().copied().filter(|byte| !b"x-=".contains(byte)).collect();
    let mv = plain::parse_uci_move(position, &uci)?;
    let names_promotion = matches!(mv.kind(), MoveKind::Promotion(_)) == (uci.len() == 5);
    (names_promotion && is_legal(position, mv)).then_some(mv)
}

fn parse_san(position: &Position, san: &[u8]) -> Option<Move> {
    let us = position.side_to_move();
    let castle = |has_side: fn(&Square, &Square) -> bool| {
        let (king, rooks) = (position.king(us), position.castling_rooks() & position.colors(us));
        let rook = rooks.iter().find(|rook| has_side(rook, &king))?;
        Some(Move::new(king, rook, MoveKind::Castling)).filter(|&mv| is_legal(position, mv))
    };
    let (rest, promotion) = match san {
        b"O-O" | b"0-0" | b"o-o" => return castle(Square::gt),
        b"O-O-O" | b"0-0-0" | b"o-o-o" => return castle(Square::lt),
        [rest @ .., b'=', letter] | [rest @ .., letter @ b'A'..=b'z'] => {
            let piece = parse_piece(letter.to_ascii_uppercase()).filter(|&piece| piece != Piece::King)?;
            (rest, Some(piece))
        }
        _ => (san, None),
    };
    let [origin @ .., to_file, to_rank] = rest else {
        return None;
    };
    let to = Square::new(parse_file(*to_file)?, parse_rank(*to_rank)?);
    let named = origin.first().and_then(|&letter| parse_piece(letter));
    let mut movers = position.colored_pieces(us, named.unwrap_or(Piece::Pawn));
    if origin.is_empty() {
        movers &= to.file().bitboard();
    }
    for &hint in &origin[usize::from(named.is_some())..] {
        match (parse_file(hint), parse_rank(hint)) {
            (Some(file), _) => movers &= file.bitboard(),
            (_, Some(rank)) => movers &= rank.bitboard(),
            _ if b"x-".contains(&hint) => {}
            _ => return None,
        }
    }
    let to_move = |from| {
        let kind = position.move_kind(from, to, promotion.unwrap_or(Piece::Queen));
        let mv = Move::new(from, to, kind);
        let promotes = matches!(kind, MoveKind::Promotion(_));
        (promotes == promotion.is_some() && is_legal(position, mv)).then_some(mv)
    };
    let mut moves = movers.iter().filter_map(to_move);
    moves.next().filter(|_| moves.next().is_none())
}

fn parse_piece(letter: u8) -> Option<Piece> {
    let index = b"NBRQK".iter().position(|&name| name == letter)?;
    Some(Piece::index(index + 1))
}

fn parse_file(letter: u8) -> Option<File> {
    File::try_index(letter.wrapping_sub(b'a').into())
}

fn parse_rank(digit: u8) -> Option<Rank> {
    Rank::try_index(digit.wrapping_sub(b'1').into())
}
