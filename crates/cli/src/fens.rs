//! Lists of positions: text with one FEN or EPD a line, or any other data file.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use nnue_data::{Dataset, Format, OpenOptions, open_text, parse_epd, strip_source_settings};
use nnue_features::Position;
use nnue_games::{Book, Opening};

use crate::progress::print_diagnostic;

const MAX_LINE_BYTES: usize = 1 << 16;
const BUFFER_BYTES: usize = 1 << 20;

/// A batch of lines, not yet parsed.
#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    /// Each line's number, start and end.
    spans: Vec<(u64, usize, usize)>,
}

/// A line that is neither blank nor a comment.
pub(crate) struct Line<'a> {
    name: &'a str,
    number: u64,
    text: &'a [u8],
}

impl Line<'_> {
    pub(crate) fn parse(&self) -> anyhow::Result<Position> {
        let entry = parse_epd(self.text).map_err(|error| anyhow!("{}: {error}", self.format_location()))?;
        Ok(entry.position)
    }

    fn format_location(&self) -> String {
        format!("{}, line {}", self.name, self.number)
    }
}

/// Prints what reading has skipped since the last call.
pub(crate) fn print_data_warnings(dataset: &Dataset) {
    for warning in dataset.take_warnings() {
        print_diagnostic(format!("warning: {warning}"));
    }
}

/// Opens `path` for one pass over its positions, or returns `None` if it is for a [`FenReader`].
pub(crate) fn open_as_dataset(path: &Path, options: OpenOptions) -> anyhow::Result<Option<Dataset>> {
    // A .txt may hold bare FENs or bullet's text, and the FEN reader takes both.
    let is_list = matches!(Format::from_path(path), None | Some(Format::Fens | Format::BulletText));
    if is_list && !path.is_dir() && strip_source_settings(path) == path {
        return Ok(None);
    }
    open_dataset(path, options).map(Some)
}

/// Opens a data file for one pass over its positions, whose labels may have any point of view.
pub(crate) fn open_dataset(path: &Path, options: OpenOptions) -> anyhow::Result<Dataset> {
    let options = OpenOptions { single_pass: true, allow_unverified_labels: true, ..options };
    Ok(Dataset::open_with([path], &options)?)
}

/// Calls `visit` with the first `max_count` positions of `dataset`, or else of the list at `path`, and with their
/// locations for messages.
pub(crate) fn for_each_position(
    path: &Path,
    dataset: Option<Dataset>,
    max_count: usize,
    mut visit: impl FnMut(Position, &dyn Fn() -> String) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if let Some(dataset) = dataset {
        for (number, entry) in (1u64..).zip(dataset.entries().take(max_count)) {
            visit(entry?.position, &|| format!("{}, position {number}", path.display()))?;
        }
        print_data_warnings(&dataset);
        return Ok(());
    }
    let (mut reader, mut remaining) = (FenReader::open(path)?, max_count);
    while remaining > 0
        && let lines @ [_, ..] = &reader.next_batch(remaining)?[..]
    {
        remaining -= lines.len();
        lines.iter().try_for_each(|line| visit(line.parse()?, &|| line.format_location()))?;
    }
    Ok(())
}

/// Reads an opening book, and shuffles it by `seed`. A PGN game stands for its final position.
pub(crate) fn read_book(path: &Path, seed: u64) -> anyhow::Result<Book> {
    let options = OpenOptions { final_positions_only: true, ..OpenOptions::default() };
    let mut openings = Vec::new();
    for_each_position(path, open_as_dataset(path, options)?, usize::MAX, |position, format_location| {
        openings.push(Opening::new(position).with_context(format_location)?);
        Ok(())
    })?;
    Book::new(openings, seed).with_context(|| format!("{} has no positions", path.display()))
}

/// Reads a list in batches, so that memory does not grow with it.
pub(crate) struct FenReader {
    name: String,
    input: BufReader<Box<dyn Read>>,
    line_number: u64,
    batch: Lines,
}

impl FenReader {
    /// `-` is standard input, and a FEN instead of a path is a list with one position.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let name = match path == "-" {
            true => "standard input".to_owned(),
            false => path.display().to_string(),
        };
        let input: Box<dyn Read> = match open_text(path) {
            Ok(input) => input,
            Err(_) if name.parse::<Position>().is_ok() => Box::new(Cursor::new(name.clone())),
            Err(error) => return Err(error.into()),
        };
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        Ok(Self { name, input, line_number: 0, batch: Lines::default() })
    }

    /// Reads up to `max_lines` lines, or none at the end of the input. It does not block once it has a line,
    /// so a program can use it interactively through a pipe.
    pub(crate) fn next_batch(&mut self, max_lines: usize) -> anyhow::Result<Vec<Line<'_>>> {
        self.batch.text.clear();
        self.batch.spans.clear();
        while self.read_line()? {
            let Lines { text, spans } = &self.batch;
            let is_full = spans.len() >= max_lines || text.len() >= 4 * BUFFER_BYTES;
            if !spans.is_empty() && (is_full || self.input.buffer().is_empty()) {
                break;
            }
        }
        let Lines { text, spans } = &self.batch;
        let line = |&(number, start, end)| Line { name: &self.name, number, text: &text[start..end] };
        Ok(spans.iter().map(line).collect())
    }

    /// Adds the next line to the batch, if it has a position; false at the end.
    fn read_line(&mut self) -> anyhow::Result<bool> {
        let Lines { text, spans } = &mut self.batch;
        let start = text.len();
        let mut limited = self.input.by_ref().take(MAX_LINE_BYTES as u64);
        let len = limited.read_until(b'\n', text).with_context(|| self.name.clone())?;
        self.line_number += 1;
        let line = &text[start..];
        let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii();
        // Lines that end in a bare CR would otherwise be parsed as one position with trailing text.
        if len == MAX_LINE_BYTES || line.contains(&b'\r') {
            bail!(
                "{}, line {}: expected one FEN, under {MAX_LINE_BYTES} bytes and ended by LF or CRLF",
                self.name,
                self.line_number
            );
        }
        if line.is_empty() || line.starts_with(b"#") {
            text.truncate(start);
        } else {
            spans.push((self.line_number, start, text.len()));
        }
        Ok(len > 0)
    }
}
