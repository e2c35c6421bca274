//! Reading and writing FEN.

use std::fmt::{self, Write};
use std::str::FromStr;

use cozy_chess::{BitBoard, Color, File, Piece, Rank, Square};

use super::{Position, PositionError, decode_piece};

/// Why a line is not a FEN.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FenError {
    /// A field is missing or malformed.
    #[error("expected {expected}, found {actual:?}")]
    Field {
        /// The expected content.
        expected: &'static str,
        /// The start of the actual content.
        actual: String,
    },
    /// The pieces do not make a position.
    #[error(transparent)]
    Position(#[from] PositionError),
}

fn new_field_error(expected: &'static str, actual: &str) -> FenError {
    let actual = actual.chars().take(80).collect();
    FenError::Field { expected, actual }
}

impl FromStr for Position {
    type Err = FenError;

    /// Reads a FEN or an EPD line: the board and the side to move, then as many further fields as
    /// are there. Castling rights may be `KQkq` or rook files.
    ///
    /// EPD operations, anything after `;`, `|` or `,`, a byte-order mark and surrounding quotes
    /// are ignored. So are castling rights and en-passant squares that cannot be used.
    fn from_str(line: &str) -> Result<Self, FenError> {
        let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}' || c == '"');
        let bytes = line.trim_end().as_bytes();
        if bytes.contains(&b'\r') || bytes.contains(&b'\n') {
            return Err(new_field_error("one position a line, and lines that end in LF or CRLF", line));
        }
        let (colors, pieces, rest) = parse_board(line)?;
        let rest = rest.split(FEN_TERMINATORS).next().unwrap_or(rest);
        let mut fields = rest.split_whitespace();
        let side_to_move = match fields.next().unwrap_or("") {
            "w" | "W" => Color::White,
            "b" | "B" => Color::Black,
            other => return Err(new_field_error("the side to move (w or b)", other)),
        };
        let position = Self::from_bitboards(colors, pieces, side_to_move)?;
        let rooks = parse_castling(&position, fields.next().unwrap_or("-"))?;
        let en_passant = match fields.next().unwrap_or("-") {
            "-" => None,
            name => Some(
                Square::from_str(&name.to_ascii_lowercase())
                    .map_err(|_| new_field_error("an en-passant square or -", name))?,
            ),
        };
        // An EPD operation starts with a letter, a clock never.
        let mut clocks = fields.take_while(|field| !field.starts_with(char::is_alphabetic));
        let mut clock = |expected, default| match clocks.next() {
            None | Some("-") => Ok(default),
            Some(field) => field.parse().map_err(|_| new_field_error(expected, field)),
        };
        let halfmove_clock = clock("a half-move clock from 0 to 65535", 0)?;
        let fullmove_number = clock("a move number from 0 to 65535", 1)?;
        Ok(position
            .with_castling_rooks(rooks)
            .with_usable_en_passant(en_passant)
            .with_clocks(halfmove_clock, fullmove_number))
    }
}

fn parse_color(letter: char) -> Color {
    if letter.is_ascii_uppercase() { Color::White } else { Color::Black }
}

fn apply_color_case(color: Color, letter: char) -> char {
    match color {
        Color::White => letter.to_ascii_uppercase(),
        Color::Black => letter,
    }
}

const FEN_TERMINATORS: [char; 4] = [';', '|', ',', '"'];
/// By piece code.
const LETTERS: [u8; 16] = *b"1PNBRQK??pnbrqk?";

/// For each byte of a board: the squares that it covers, 0 for any other byte, and its piece code.
static SYMBOLS: [(u8, u8); 256] = {
    let mut table = [(0, 0); 256];
    let mut index = 1;
    while index <= 8 {
        table[b'0' as usize + index] = (index as u8, 0);
        if index <= 6 {
            table[LETTERS[index] as usize] = (1, index as u8);
            table[LETTERS[index + 8] as usize] = (1, index as u8 + 8);
        }
        index += 1;
    }
    table
};

/// Returns the colors, the pieces and the rest of the line. Text data sets have billions of boards,
/// so it does not branch on the kind of symbol.
fn parse_board(line: &str) -> Result<([u64; 2], [u64; 6], &str), FenError> {
    let (mut by_code, mut offset) = ([0u64; 16], 0);
    let (mut square, mut slashes, mut misplaced) = (0u64, 0, false);
    for &byte in line.as_bytes() {
        let ((width, code), slash) = (SYMBOLS[usize::from(byte)], byte == b'/');
        if (width == 0) & !slash {
            break;
        }
        by_code[usize::from(code % 16)] |= 1 << (square % 64);
        (square, slashes, offset) = (square + u64::from(width), slashes + u64::from(slash), offset + 1);
        misplaced |= slash & (square != 8 * slashes);
    }
    let rest = &line[offset..];
    if misplaced || (square, slashes) != (64, 7) || rest.starts_with(|c| !is_board_terminator(c)) {
        return Err(diagnose_board_error(line));
    }
    let (mut colors, mut pieces) = ([0; 2], [0; 6]);
    for (code, squares) in by_code.into_iter().enumerate() {
        if let Some((color, piece)) = decode_piece(code) {
            colors[color as usize] |= squares.swap_bytes();
            pieces[piece as usize] |= squares.swap_bytes();
        }
    }
    Ok((colors, pieces, rest))
}

fn is_board_terminator(letter: char) -> bool {
    letter.is_whitespace() || FEN_TERMINATORS.contains(&letter)
}

#[cold]
fn diagnose_board_error(line: &str) -> FenError {
    let board = line.split(is_board_terminator).next().unwrap_or(line);
    let is_valid_rank = |row: &str| {
        let mut widths = row.bytes().map(|byte| usize::from(SYMBOLS[usize::from(byte)].0));
        widths.clone().sum::<usize>() == 8 && widths.all(|width| width > 0)
    };
    match board.rsplit('/').find(|row| !is_valid_rank(row)) {
        Some(row) if board.split('/').count() == 8 => {
            new_field_error("a rank of 8 squares in piece letters and digits", row)
        }
        _ => new_field_error("a board of 8 ranks separated by /", board),
    }
}

/// The rook that `k` or `q` stands for: the outermost one on that side of the king.
fn find_outer_rook(position: &Position, color: Color, castling_side: char) -> Option<Square> {
    let home_rank = Rank::First.relative_to(color).bitboard();
    let mut rooks = (position.colored_pieces(color, Piece::Rook) & home_rank).into_iter();
    let king = position.king(color);
    match castling_side {
        'k' => rooks.last().filter(|&rook| rook > king),
        _ => rooks.next().filter(|&rook| rook < king),
    }
}

fn parse_castling(position: &Position, rights: &str) -> Result<BitBoard, FenError> {
    let mut rooks = BitBoard::EMPTY;
    for letter in rights.chars().filter(|&letter| letter != '-') {
        let color = parse_color(letter);
        let rook = match letter.to_ascii_lowercase() {
            castling_side @ ('k' | 'q') => find_outer_rook(position, color, castling_side),
            file => {
                let file = File::try_from(file)
                    .map_err(|_| new_field_error("castling rights (KQkq, rook files or -)", rights))?;
                Some(Square::new(file, Rank::First.relative_to(color)))
            }
        };
        rooks |= rook.map_or(BitBoard::EMPTY, Square::bitboard);
    }
    Ok(rooks)
}

/// The six-field FEN. A castling rook that is not the outermost is named by its file (X-FEN).
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An empty square after another adds to its digit.
        let (mut text, mut length) = ([0; 75], 0);
        for rank in Rank::ALL.into_iter().rev() {
            let mut gap = 0;
            for file in File::ALL {
                let code = self.code(Square::new(file, rank));
                gap = (gap + 1) * u8::from(code == 0);
                length -= usize::from(gap > 1);
                text[length] = LETTERS[code] + gap.saturating_sub(1);
                length += 1;
            }
            text[length] = b'/';
            length += 1;
        }
        text[length - 1..length + 2].copy_from_slice([b" w ", b" b "][self.side_to_move as usize]);
        f.write_str(str::from_utf8(&text[..length + 2]).map_err(|_| fmt::Error)?)?;
        if self.castling == 0 {
            f.write_char('-')?;
        }
        for color in Color::ALL {
            for rook in (self.castling_rooks() & self.colors(color)).flip_files() {
                let rook = rook.flip_file();
                let castling_side = ['k', 'q']
                    .into_iter()
                    .find(|&castling_side| find_outer_rook(self, color, castling_side) == Some(rook));
                f.write_char(apply_color_case(color, castling_side.unwrap_or(rook.file().into())))?;
            }
        }
        match self.en_passant {
            Some(target) => write!(f, " {target}")?,
            None => f.write_str(" -")?,
        }
        write!(f, " {} {}", self.halfmove_clock, self.fullmove_number)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
