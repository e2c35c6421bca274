//! Tables with a column of FENs. The columns are found once, from the start of the file.
//!
//! Results are decoded as they are stored. The file's description gives their point of view.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::emitter::ParsedEntry;
use super::score::TextScore;
use super::{lines, plain, text};
use crate::error::DecodeError;
use crate::{Entry, FormatError, Outcome, PointOfView, SourceDescription};

const DELIMITERS: [u8; 3] = *b",;\t";
/// Spreadsheets may have a title above the header.
const MAX_TITLE_ROWS: usize = 8;
const MAX_COLUMNS: usize = 256;

const FEN_NAMES: [&str; 3] = ["fen", "position", "epd"];
/// Kaggle's and Lichess's names, whose scores are White's.
const WHITE_SCORE_NAMES: [&str; 2] = ["evaluation", "cp"];
const OTHER_SCORE_NAMES: [&str; 2] = ["score", "eval"];
const RESULT_NAMES: [&str; 3] = ["result", "outcome", "wdl"];
const MOVE_NAMES: [&str; 3] = ["move", "bestmove", "best_move"];

/// How a loss, a draw and a win are written.
#[derive(Clone, Copy, Default, PartialEq)]
enum ResultCoding {
    /// 0, 1 and 2, for the side to move, as by c-chess-cli.
    #[default]
    HalfPoints,
    /// -1, 0 and 1, for the side to move, as by Stockfish.
    Signed,
    /// 0, 0.5 and 1 or as in PGN, for White.
    Points,
}

/// The indices of the columns, and how they are written.
#[derive(Clone, Default)]
pub(super) struct Layout {
    delimiter: u8,
    /// The offset before which the file has only titles and the header.
    first_row_offset: u64,
    fen: usize,
    score: Option<usize>,
    /// Moves to a mate, in the rows without a score.
    mate: Option<usize>,
    result: Option<usize>,
    best_move: Option<usize>,
    result_coding: ResultCoding,
    score_pov: Option<PointOfView>,
}

/// Splits one line at a time, so that an unclosed quote invalidates only its own row.
struct Splitter {
    reader: Reader,
    unquoted: Vec<u8>,
    ends: [usize; MAX_COLUMNS],
    field_count: usize,
}

impl Splitter {
    fn new(delimiter: u8) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            unquoted: Vec::new(),
            ends: [0; _],
            field_count: 0,
        }
    }

    fn split(&mut self, line: &[u8]) -> Result<(), FormatError> {
        self.reader.reset();
        self.unquoted.resize(line.len() + 1, 0);
        let (state, _, length, count) = self.reader.read_record(line, &mut self.unquoted, &mut self.ends);
        self.field_count = 0;
        if state != ReadRecordResult::InputEmpty || count == MAX_COLUMNS {
            let expected = "a row of at most 256 columns, ended by LF or CRLF";
            return Err(text::unexpected(expected, line));
        }
        // The reader waits for a line break to end the last field.
        (self.ends[count], self.field_count) = (length, count + 1);
        Ok(())
    }

    fn get_field(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.field_count].get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(text::trim(&self.unquoted[start..end]))
    }

    fn iter_fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.field_count).filter_map(|index| self.get_field(index))
    }

    fn find_column(&self, names: &[&str]) -> Option<usize> {
        let is_named = |field: &[u8]| names.iter().any(|name| field.eq_ignore_ascii_case(name.as_bytes()));
        self.iter_fields().position(is_named)
    }
}

impl Layout {
    /// From the first chunk of a file.
    pub(super) fn infer(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut splitters = DELIMITERS.map(|delimiter| (delimiter, Splitter::new(delimiter)));
        let layout = split_rows(bytes).take(MAX_TITLE_ROWS + 1).find_map(|(start, line)| {
            let candidates = splitters.iter_mut().filter_map(|(delimiter, row)| {
                row.split(line).ok()?;
                let layout = Self::from_header(row, start).or_else(|| Self::from_first_row(row, start))?;
                Some((row.field_count, Self { delimiter: *delimiter, ..layout }))
            });
            candidates.max_by_key(|(field_count, _)| *field_count)
        });
        let Some((_, mut layout)) = layout else {
            let (start, line) = split_rows(bytes).next().unwrap_or_default();
            let expected = match line.contains(&b'\r') {
                true => "lines that end in LF or CRLF",
                false => "a header with a column `fen`, or rows of `FEN,score,result`",
            };
            return Err(DecodeError(start, text::unexpected(expected, line)));
        };
        // A line with a board is a row, however malformed, and never a title.
        let has_board = |line: &[u8]| memchr::memchr_iter(b'/', line).count() >= 7;
        if let Some((start, _)) = split_rows(bytes).find(|(_, line)| has_board(line)) {
            layout.first_row_offset = layout.first_row_offset.min(start as u64);
        }
        if let Some(column) = layout.result {
            layout.result_coding = layout.infer_result_coding(bytes, column);
            // Both labels of one writer have the same point of view.
            layout.score_pov = layout.score_pov.or(Some(layout.result_pov()));
        }
        Ok(layout)
    }

    fn from_header(row: &Splitter, start: usize) -> Option<Self> {
        let white_score = row.find_column(&WHITE_SCORE_NAMES);
        Some(Self {
            first_row_offset: start as u64 + 1,
            fen: row.find_column(&FEN_NAMES)?,
            score: white_score.or(row.find_column(&OTHER_SCORE_NAMES)),
            mate: row.find_column(&["mate"]),
            result: row.find_column(&RESULT_NAMES),
            best_move: row.find_column(&MOVE_NAMES),
            score_pov: white_score.map(|_| PointOfView::White),
            ..Self::default()
        })
    }

    fn from_first_row(row: &Splitter, start: usize) -> Option<Self> {
        let fen = row.iter_fields().position(|field| text::parse_fen(field).is_ok())?;
        TextScore::parse_centipawns(row.get_field(fen + 1)?)?;
        let result = row.get_field(fen + 2).filter(|field| !field.is_empty());
        Some(Self {
            first_row_offset: start as u64,
            fen,
            score: Some(fen + 1),
            result: result.map(|_| fen + 2),
            ..Self::default()
        })
    }

    /// By the first value that only one coding has.
    fn infer_result_coding(&self, bytes: &[u8], column: usize) -> ResultCoding {
        let (mut row, mut has_decimals) = (Splitter::new(self.delimiter), false);
        let coding = split_rows(bytes).find_map(|(_, line)| {
            row.split(line).ok()?;
            let field = row.get_field(column)?;
            has_decimals |= matches!(field, b"0.0" | b"1.0");
            match text::parse_integer::<i8>(field) {
                Some(2) => Some(ResultCoding::HalfPoints),
                Some(-1) => Some(ResultCoding::Signed),
                Some(_) => None,
                None => text::parse_points(field).map(|_| ResultCoding::Points),
            }
        });
        coding.unwrap_or(match has_decimals {
            true => ResultCoding::Points,
            false => ResultCoding::HalfPoints,
        })
    }

    fn result_pov(&self) -> PointOfView {
        match self.result_coding {
            ResultCoding::Points => PointOfView::White,
            ResultCoding::HalfPoints | ResultCoding::Signed => PointOfView::SideToMove,
        }
    }

    pub(super) fn lacks_score_pov(&self) -> bool {
        self.score.is_some() && self.score_pov.is_none()
    }

    pub(super) fn describe(&self, description: &mut SourceDescription) {
        description.has_scores = self.score.is_some();
        description.has_results = self.result.is_some();
        description.has_moves = self.best_move.is_some();
        description.score_pov = self.score_pov;
        description.result_pov = self.result_pov();
    }

    /// `bytes` start at `offset` of the file.
    pub(super) fn parse_rows(
        &self,
        bytes: &[u8],
        offset: u64,
        explicit_pov: Option<PointOfView>,
    ) -> impl Iterator<Item = ParsedEntry> {
        let score_pov = explicit_pov.or(self.score_pov).unwrap_or(PointOfView::SideToMove);
        let mut row = Splitter::new(self.delimiter);
        split_rows(bytes).filter(move |&(start, _)| offset + start as u64 >= self.first_row_offset).filter_map(
            move |(start, line)| {
                let entry = row.split(line).and_then(|()| self.parse_row(&row, bytes, line, score_pov));
                let entry = entry.map_err(|damage| DecodeError(start, damage)).transpose()?;
                Some(entry.map(|entry| (start, entry)))
            },
        )
    }

    /// `None` for an empty row, and for the header of a file that was appended.
    fn parse_row(
        &self,
        row: &Splitter,
        bytes: &[u8],
        line: &[u8],
        score_pov: PointOfView,
    ) -> Result<Option<Entry>, FormatError> {
        let get_field = |column| {
            let expected = "as many columns as in the first row";
            row.get_field(column).ok_or_else(|| text::unexpected(expected, line))
        };
        let position = match get_field(self.fen).and_then(text::parse_fen) {
            Ok(position) => position,
            Err(_) if row.iter_fields().all(<[u8]>::is_empty) => return Ok(None),
            Err(_) if row.find_column(&FEN_NAMES) == Some(self.fen) => return Ok(None),
            Err(damage) => return Err(damage),
        };
        let get_value = |column: Option<usize>| {
            let field = column.map(get_field).transpose()?;
            Ok::<_, FormatError>(field.filter(|field| !is_missing_value(field)))
        };
        let mut entry = Entry::unlabelled(position);
        let score = match (get_value(self.score)?, get_value(self.mate)?) {
            (Some(field), _) => Some(
                TextScore::parse_centipawns(field)
                    .ok_or_else(|| text::unexpected("whole centipawns, or a mate such as #+3", field))?,
            ),
            (None, Some(field)) => Some(TextScore::from_mate_moves(
                text::parse_integer(field).ok_or_else(|| text::unexpected("moves to a mate", field))?,
            )),
            (None, None) => None,
        };
        if let Some(score) = score {
            entry.score = score.to_entry_score(score_pov, position.side_to_move());
        }
        if let Some(field) = get_value(self.result)? {
            if self.result_coding == ResultCoding::Points {
                lines::check_result_is_complete(bytes, line, field)?;
            }
            entry.result = self.result_coding.parse(field)?;
        }
        if let Some(field) = get_value(self.best_move)? {
            entry.mv = plain::parse_uci_move(&position, field)
                .or_else(|| super::pgn::parse_move(&position, field))
                .ok_or_else(|| text::unexpected("a move such as g1f3 or Nf3", field))?;
        }
        Ok(Some(entry))
    }
}

/// The lines that are neither blank nor comments. A row may start with a mate, such as `#-4,`.
fn split_rows(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    text::split_nonblank_lines(bytes).filter(|(_, line)| {
        let mut fields = line.split(|byte| DELIMITERS.contains(byte));
        !line.starts_with(b"#") || fields.next().and_then(TextScore::parse_centipawns).is_some()
    })
}

fn is_missing_value(field: &[u8]) -> bool {
    let marks: [&[u8]; 7] = [b"", b"*", b"na", b"n/a", b"nan", b"null", b"none"];
    marks.iter().any(|mark| field.eq_ignore_ascii_case(mark))
}

impl ResultCoding {
    fn parse(self, field: &[u8]) -> Result<Outcome, FormatError> {
        let from_integer = |loss_value: i8| {
            let half_points = text::parse_integer::<i8>(field)?.checked_sub(loss_value)?;
            Outcome::from_half_points(half_points as u8).ok()
        };
        let (result, expected) = match self {
            Self::HalfPoints => (from_integer(0), "a result of 0, 1 or 2, as in the first rows"),
            Self::Signed => (from_integer(-1), "a result of -1, 0 or 1, as in the first rows"),
            Self::Points => (text::parse_points(field), "a result of 0, 0.5 or 1, as in the first rows"),
        };
        result.ok_or_else(|| text::unexpected(expected, field))
    }
}
